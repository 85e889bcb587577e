"""Tables of URLs, against a server on loopback."""

import hashlib
import itertools
import json
import threading
import time

import numpy as np
import pytest

from runner import Input, Refused
from runner_tasks.cv_augment import Loader
from runner_tasks.datasets import downloads
from runner_tasks.datasets.download_rules import Limits
from runner_tasks.datasets.layouts import open_dataset
from tests.support.datasets import json_lines, write_parquet
from tests.support.pictures import jpeg
from tests.support.resized_shards import log, rejected, rows, shards, stored
from tests.support.web_server import serving

PHOTO = jpeg(90, 70)
LOCAL = Limits(private=True)


@pytest.fixture
def server(monkeypatch):
    monkeypatch.setattr(downloads, "PAUSES_S", (0, 0))
    with serving() as server:
        server.socket.listen(128)
        yield server


def fetched(server, *names, limits=LOCAL):
    urls = [name if ":" in name else server.url(name) for name in names]
    return [getattr(body, "reason", body) for body in downloads.download(urls, limits)]


def asked(server):
    names, server.gets[:] = sorted(name for name, _ in server.gets), []
    return names


@pytest.mark.parametrize(
    ("text", "captions"),
    [
        ('"so\t{0}\n# it, is"\t{1}\n', ['"so', '# it, is"']),
        ("{0}\tone\r\n{1}\ttwo\r\n", ["one", "two"]),
        ('\ufeffURL,TEXT,nsfw\n"{0}",one,0\n"{1}",two,0\n', ["one", "two"]),
        ("Pets\ncaption\turl\none\t{0}\ntwo\t{1}\n", ["one", "two"]),
        ('{{"url": "{0}", "text": "one"}}\n{{"url": "{1}", "text": "two"}}', ["one", "two"]),
        ("one\t{0}\t\ntwo\t{1}\t\n", ["one", "two"]),
        ("{0}\n\n{1}\n", [None, None]),
        ("url\n{0}\n{1}\n", [None, None]),
    ],
)
def test_a_table_of_urls_is_read_and_opens_no_connection(server, tmp_path, text, captions):
    urls = [server.url("w_9,h_9/a?x=1"), server.url("b.jpg")]
    (path := tmp_path / "list.txt").write_bytes(text.format(*urls).encode())
    with pytest.raises(Refused, match=r"URLs; data\.download=true"):
        open_dataset(Input(path))
    [block] = open_dataset(Input(path), download=LOCAL).blocks
    assert [(link.url, link.caption) for link in block.links] == [*zip(urls, captions, strict=True)]
    assert not server.gets


@pytest.mark.parametrize("text", ["{0} 7\n{0} 3\n", "url,label\n{0},7\n{0},3", "7\t{0}\n3\t{0}"])
def test_numbers_beside_urls_are_labels(server, tmp_path, text):
    (path := tmp_path / "list.txt").write_text(text.format(server.url("a")))
    [block] = open_dataset(Input(path), download=LOCAL).blocks
    assert [link.tag.label for link in block.links] == [7, 3]


def test_a_title_above_urls_without_a_header_is_named(server, tmp_path):
    (path := tmp_path / "list.tsv").write_text(f"My pets\na cat\t{server.url('a.jpg')}\n")
    with pytest.raises(Refused, match="line 1, 'My pets', is no row or header"):
        open_dataset(Input(path), download=LOCAL)


def test_each_fault_has_its_reason_and_only_a_passing_one_is_tried_again(server):
    names = ["good", "flaky", "cut", "slow", "busy", "large", "noai", "other"]
    server.objects = dict.fromkeys(names, b"image") | {"large": bytes(2000)}
    server.script.update(flaky=[503, ("cut", 2)], cut=[("cut", 2)] * 3, busy=[500] * 3)
    server.script["slow"] = [("hold", done := threading.Event())] * 3
    server.redirects = {"moved": iter(["good"]), "loop": itertools.repeat("loop")}
    robots = {"noai": "max-snippet: 5, NoAI", "other": "otherbot: noai"}
    server.headers = lambda reply: {"X-Robots-Tag": robots.get(reply.name, "all")}
    expected = {
        **dict.fromkeys(["good", "flaky", "moved", "other"], b"image"),
        "cut": "download cut short",
        "slow": "timed out",
        "busy": "host busy",
        "large": "too large",
        "noai": "opted out",
        "gone": "HTTP 404",
        "loop": "too many redirects",
        "file:///a.jpg": "bad URL",
        "pipe:true": "bad URL",
    }
    found = fetched(server, *expected, limits=Limits(True, timeout=1, max_mb=0.001))
    done.set()
    assert dict(zip(expected, found, strict=True)) == expected
    assert [*map(asked(server).count, ["gone", "large", "noai", "busy"])] == [1, 1, 1, 3]
    server.lengths = False
    assert fetched(server, "large", limits=Limits(True, max_mb=0.001)) == ["too large"]


def test_a_host_gets_the_pause_that_it_asks_for_and_few_requests_at_once(server):
    server.objects, times = {"a": b"image"}, []
    server.script["a"] = [429]
    server.headers = lambda _: times.append(time.monotonic()) or {"Retry-After": "1"}
    assert fetched(server, "a") == [b"image"] and times[-1] - times[0] >= 1
    server.script["a"], server.headers = [429] * 40, lambda _: {"Retry-After": "3600"}
    asked(server)
    assert fetched(server, *"a" * 40) == ["host busy"] * 40
    assert len(asked(server)) <= downloads.PER_HOST


def test_an_address_that_is_not_public_is_never_asked_even_after_a_redirect(server, monkeypatch):
    server.objects, server.redirects = {"a": b"image"}, {"moved": iter("aa")}
    by_name = server.url("a").replace("127.0.0.1", "localhost")
    assert fetched(server, "a", by_name, limits=Limits()) == ["private address"] * 2
    assert not asked(server)
    verdicts = iter([True, False])  # the server closes each connection
    monkeypatch.setattr(downloads, "is_public", lambda _: next(verdicts))
    assert fetched(server, "moved", limits=Limits()) == ["private address"]
    server.headers = lambda _: {"Location": "file:///a.jpg"}
    assert fetched(server, "moved") == ["bad URL"] and asked(server) == ["moved", "moved"]


def test_which_addresses_are_public():
    private = ["10.1.2.3", "100.64.0.1", "224.0.0.1", "::1", "fe80::1", "fd00::1"]
    private += ["::ffff:10.1.2.3", "64:ff9b::10.1.2.3", "2002:a01:203::", "::10.1.2.3"]
    assert not any(map(downloads.is_public, private))
    assert all(map(downloads.is_public, ["11.1.2.3", "2600::1", "64:ff9b::11.1.2.3"]))


@pytest.mark.slow
def test_a_run_lists_dead_links_and_a_retry_asks_only_for_what_may_pass(server, run_task, tmp_path):
    server.objects = dict.fromkeys(["a", "late", "later", "changed"], PHOTO) | {"page": b"<html>"}
    server.script.update(late=[503], later=[503, 503])
    server.headers = lambda _: {"Retry-After": "3600"}
    names = ["a", "page", "gone", "changed", "late", "later"]
    table = [
        {"url": server.url(n), "text": n, "md5": hashlib.md5(server.objects.get(n, b"")).digest()}
        for n in names
    ]
    table[3]["md5"] = bytes(16)
    keys = {"data.in": write_parquet(tmp_path / "t.parquet", table), "shards.max_samples": 1}
    keys |= {"data.download": True, "data.private": True, "workers": 1}

    def captions(record):
        return [sample["txt"].decode() for sample in stored(*shards(record)).values()]

    first = run_task("wds_resize", keys)
    reasons = ["not an image", "HTTP 404", "wrong checksum", "host busy", "host busy"]
    assert [(r["source"], r["reason"]) for r in rejected(first)] == [
        *zip(map(server.url, names[1:]), reasons, strict=True)
    ]
    assert rows(first, "hosts.jsonl")[0] == {
        "host": "127.0.0.1",
        "reason": "host busy",
        "samples": 2,
    }
    assert "2 links failed for a passing cause; data.retry=true" in log(first)
    assert json.loads(stored(*shards(first))["000000000"]["json"])["url"] == server.url("a")
    assert asked(server) == sorted(names)
    assert captions(run_task("wds_resize", keys)) == ["a"] and not asked(server)
    keys["data.retry"] = True
    assert captions(run_task("wds_resize", keys)) == ["a", "late"]
    assert asked(server) == ["late", "later"]
    last = run_task("wds_resize", keys)
    assert (captions(last), asked(server)) == (["a", "late", "later"], ["later"])
    assert (last.metrics["read"], len(rejected(last))) == (6, 3)


@pytest.mark.slow
def test_cv_augment_and_the_loader_download_the_same_samples(server, run_task, tmp_path):
    server.objects = {"0": PHOTO, "1": jpeg(90, 70, 1), "2": jpeg(90, 70, 2)}
    server.script["1"] = [503] * 3
    table = json_lines({"url": server.url(n), "label": int(n)} for n in server.objects)
    (path := tmp_path / "t.jsonl").write_bytes(table)
    keys = {"data.in": path, "data.download": True, "data.private": True, "workers": 1}
    assert run_task("cv_augment", keys).metrics["written"] == 2
    asked(server)
    record = run_task("cv_augment", keys | {"data.retry": True})
    assert asked(server) == ["1"]
    with Loader(path, download=True, private=True, workers=1) as loader:
        [(images, labels)] = list(loader)
        assert labels.tolist() == [0, 1, 2]
        assert np.array_equal(images, np.load(record.path / "batches/images-00000.npy"))


def test_a_short_outage_costs_no_link_and_a_long_one_ends_the_asking(server, monkeypatch):
    names = [str(number) for number in range(120)]
    server.objects.update(dict.fromkeys(names, b"x"))
    server.script.update({name: [503] for name in names[:60]})
    assert fetched(server, *names) == [b"x"] * 120

    monkeypatch.setattr(downloads, "PATIENCE_S", 0)
    server.script.update({name: [503] * 3 for name in names})
    asked(server)
    assert fetched(server, *names) == ["host busy"] * 120
    assert 50 <= len(asked(server)) < 50 + downloads.PER_HOST
