import gzip
import hashlib
import random
import subprocess
import sys
import threading
from functools import partial

import pytest

from runner import Download, Refused
from runner.inputs import web
from tests.support.watching import wait_until

ARCHIVE = gzip.compress(random.Random(0).randbytes(600_000))
OTHER = gzip.compress(random.Random(1).randbytes(600_000))
SHA256 = hashlib.sha256(ARCHIVE).hexdigest()


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    monkeypatch.setenv("HOME", str(tmp_path / "cache"))
    return tmp_path / "cache"


@pytest.fixture
def url(server):
    server.objects["a.tar.gz"] = ARCHIVE
    return server.url("a.tar.gz")


def fetched(url):
    (file,) = Download(url).files()
    return file


def test_a_url_is_fetched_once_into_the_cache(server, url, cache):
    first, second = fetched(url), fetched(url)
    assert first == second
    assert first.path.is_relative_to(cache)
    assert (first.name, first.read_bytes()) == ("a.tar.gz", ARCHIVE)
    assert server.gets == [("a.tar.gz", 0)]


def test_a_local_path_is_read_where_it_lies(texts, cache):
    assert [file.name for file in Download(texts).files()] == ["1.txt", "2.txt", "10.txt"]
    assert not cache.exists()


@pytest.mark.slow
def test_two_processes_at_once_download_once(server, url):
    server.script["a.tar.gz"] = [("hold", release := threading.Event())]
    program = f"import runner; print(runner.Download({url!r}).files()[0].size)"
    start = partial(subprocess.Popen, [sys.executable, "-c", program], stdout=subprocess.PIPE)
    first = start()
    wait_until(lambda: server.gets)
    second = start(stderr=subprocess.PIPE)
    said = second.stderr.readline()
    release.set()
    assert said.startswith(b"waiting for another run")
    assert [int(process.communicate()[0]) for process in (first, second)] == [len(ARCHIVE)] * 2
    assert len(server.gets) == 1


def test_a_cut_download_resumes_where_it_stopped(server, url):
    server.script["a.tar.gz"] = [("cut", 1000), 503, ("cut", 300_000)]
    assert fetched(url).read_bytes() == ARCHIVE
    assert [start for _, start in server.gets] == [0, 1000, 1000, 301_000]


@pytest.mark.slow
def test_a_stalled_download_times_out_and_goes_on(server, url, monkeypatch):
    monkeypatch.setattr(web, "TIMEOUTS_S", (5, 0.3))
    server.script["a.tar.gz"] = [("stall", 0)]
    assert fetched(url).read_bytes() == ARCHIVE
    assert len(server.gets) > 1


@pytest.mark.parametrize(
    ("now", "starts"), [(ARCHIVE, [5000]), (OTHER, [5000, 0])], ids=["", "new"]
)
def test_a_later_run_resumes_unless_the_file_has_changed(server, url, cache, now, starts):
    server.script["a.tar.gz"] = [("cut", 5000), *[503] * 5]
    with pytest.raises(Refused, match="503"):
        fetched(url)
    assert not list(cache.rglob("a.tar.gz"))
    server.gets.clear()
    server.objects["a.tar.gz"] = now
    assert fetched(url).read_bytes() == now
    assert [start for _, start in server.gets] == starts


@pytest.mark.parametrize(
    ("content", "complaint"),
    [
        (b"\n<!DOCTYPE html><title>Log in</title>", "web page"),
        (b'<?xml version="1.0"?><Error/>', "web page"),
        (b'{"error": "quota"}', "not a .gz file"),
        (b"", "empty"),
    ],
)
def test_an_error_page_sent_as_a_success_is_not_cached(server, url, content, complaint):
    server.objects["a.tar.gz"] = content
    with pytest.raises(Refused, match=complaint):
        fetched(url)
    server.objects["a.tar.gz"] = ARCHIVE
    assert fetched(url).read_bytes() == ARCHIVE


def test_a_cut_is_found_even_when_the_server_gives_no_length(server, url):
    server.lengths = False
    server.script["a.tar.gz"] = [("cut", 5000)]
    with pytest.raises(Refused, match="cut short"):
        fetched(url)
    assert fetched(url).read_bytes() == ARCHIVE


def test_a_404_is_not_tried_again(server):
    with pytest.raises(Refused, match="404 Not Found"):
        fetched(server.url("gone.zip"))
    assert len(server.gets) == 1


def test_the_checksum_must_match(server, url):
    with pytest.raises(Refused, match=f"its SHA-256 is {SHA256}"):
        fetched(f"{url}#sha256={'0' * 64}")
    with pytest.raises(Refused, match="64 hexadecimal"):
        fetched(f"{url}#md5=12")
    assert fetched(f"{url}#sha256={SHA256.upper()}").read_bytes() == ARCHIVE


def test_a_newly_signed_link_with_the_same_checksum_finds_the_copy(server, url):
    assert fetched(f"{url}?sig=one#sha256={SHA256}") == fetched(f"{url}?sig=two#sha256={SHA256}")
    assert len(server.gets) == 1


def test_urls_that_differ_only_in_their_query_are_different_files(server, url):
    first = fetched(f"{url}?key=1")
    server.objects["a.tar.gz"] = OTHER
    assert (first.read_bytes(), fetched(f"{url}?key=2").read_bytes()) == (ARCHIVE, OTHER)


def test_a_name_in_a_url_cannot_leave_the_cache(server, cache):
    server.objects["..%2F..%2F..%2F..%2Fx"] = b"content"
    assert fetched(server.url("..%2F..%2F..%2F..%2Fx")).path.resolve().is_relative_to(cache)


def test_without_a_network_the_error_says_to_give_a_local_copy(dead_url):
    with pytest.raises(Refused, match=r"(?s)no answer.*local copy.*data.in=PATH") as refusal:
        fetched(f"{dead_url}/a.zip?X-Amz-Signature=hunter22")
    assert "hunter22" not in str(refusal.value)
