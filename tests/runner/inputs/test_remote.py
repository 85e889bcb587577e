import random
import sys
import tracemalloc

import pytest

from runner import Failed, Input, Refused
from tests.support.watching import all_text, loud

CONTENT = random.Random(0).randbytes(700_000)


@pytest.fixture
def three(server):
    server.objects = {"t/1.txt": b"one", "t/2.txt": b"two", "t/10.txt": b"ten"}
    return server.url("t/{1,2,10}.txt")


def one(server, content=CONTENT):
    server.objects["a.tar"] = content
    return Input(server.url("a.tar")).files()[0]


@pytest.mark.parametrize("heads", [True, False])
def test_braces_give_files_with_names_and_sizes(server, three, heads):
    server.heads = heads
    server.objects["t/2.txt"] = b""
    files = Input(three).files()
    assert [(f.name, f.size or 0, f.path) for f in files] == [
        ("1.txt", 3, None),
        ("2.txt", 0, None),
        ("10.txt", 3, None),
    ]
    assert [file.read_bytes() for file in files] == [b"one", b"", b"ten"]


@pytest.mark.slow
def test_an_object_is_streamed_in_little_memory(server):
    file = one(server, bytes(60 << 20))
    tracemalloc.start()
    with file.open() as stream:
        size = sum(map(len, iter(lambda: stream.read(1 << 16), b"")))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert size == 60 << 20
    assert peak < 4 << 20


@pytest.mark.parametrize("etags", [True, False])
@pytest.mark.parametrize("ranges", [True, False])
@pytest.mark.parametrize("seed", range(3))
def test_any_mix_of_cuts_and_busy_replies_gives_the_same_bytes(server, etags, ranges, seed):
    server.etags, server.ranges = etags, ranges
    rng = random.Random(seed)
    server.script["a.tar"] = [
        rng.choice([429, 503, *[("cut", rng.randrange(400_000))] * 4]) for _ in range(5)
    ]
    assert one(server).read_bytes() == CONTENT


def test_retries_are_bounded_but_progress_renews_them(server):
    server.script["a.tar"] = [("cut", 10)] * 20
    assert one(server).read_bytes() == CONTENT
    server.script["a.tar"] = [500] * 20
    with pytest.raises(Failed, match="500 Internal Server Error, in 6 tries"):
        one(server).read_bytes()


@pytest.mark.parametrize("etags", [True, False])
def test_an_object_that_changes_midway_fails(server, etags):
    server.etags = etags
    server.script["a.tar"] = [("replace", 1000, CONTENT[::-1])]
    with one(server).open() as stream:
        for _ in range(2):
            with pytest.raises(Failed, match="changed while"):
                stream.read()


def test_an_object_that_changes_after_it_was_looked_up_fails(server):
    file = one(server)
    server.objects["a.tar"] = CONTENT[::-1]
    with pytest.raises(Failed, match="changed while"):
        file.read_bytes()


@pytest.mark.parametrize("status", [403, 404])
@pytest.mark.slow
def test_a_denied_or_missing_object_fails_alone_and_is_all_that_is_fetched_later(
    server, three, run_task, status
):
    if status == 403:
        server.denied.add("t/2.txt")
    else:
        del server.objects["t/2.txt"]
    first = run_task("shout", {"data.in": three})
    assert first.units == {"computed": 2, "reused": 0, "failed": 1}
    assert f"t/2.txt: the server answered {status}" in first.error

    server.denied.clear()
    server.gets.clear()
    server.objects["t/2.txt"] = b"two"
    assert loud(run_task("shout", {"data.in": three}).path) == ["ONE", "TWO", "TEN"]
    assert server.gets == [("t/2.txt", 0)]


@pytest.mark.slow
def test_a_new_etag_is_computed_afresh_and_no_etag_is_never_reused(server, three, run_task):
    run_task("shout", {"data.in": three})
    server.objects["t/1.txt"] = b"uno"
    second = run_task("shout", {"data.in": three})
    assert (second.units["reused"], loud(second.path)) == (2, ["UNO", "TWO", "TEN"])
    server.etags = False
    assert [run_task("shout", {"data.in": three}).units["reused"] for _ in "ab"] == [0, 0]


def test_signatures_are_kept_nowhere_and_a_new_one_reuses_the_work(server, three, cli, tmp_path):
    server.heads = False
    server.denied.add("t/2.txt")
    signed = (
        three.replace("://", "://me:s3cr3t-{0}@") + "?X-Amz-Date={0}&X-Amz-Signature=s3cr3t-{0}"
    )
    results = [cli("task=shout", f"data.in={signed.replace('{0}', n)}") for n in "12"]
    assert "2 reused, 1 failed" in results[1].stderr
    said = "".join(result.stdout + result.stderr for result in results)
    assert "s3cr3t" not in said + all_text(tmp_path / "outputs")


def test_an_input_of_which_nothing_can_be_read_is_refused(server, dead_url):
    with pytest.raises(Refused, match=r"0\.tar: the server answered 404"):
        Input(server.url("{0..3}.tar")).files()
    with pytest.raises(Refused, match="Connection refused"):
        Input(f"{dead_url}/{{0..99999}}.tar").files()


@pytest.mark.parametrize(
    ("spec", "complaint"),
    [
        ("{server}*.tar", "can't be listed; use braces"),
        ("{server}a.tar#sha256=00", "streamed"),
        ("ftp://127.0.0.1/a.tar", "pipe:"),
        ("s3://bucket/a.tar", r"pip install 'hydra-task-runner\[s3\]'"),
        ("GS://bucket/*.tar", r"pip install 'hydra-task-runner\[gs\]'"),
        ("s3://id:secret@bucket/a.tar", "in the environment"),
    ],
)
def test_a_url_that_cannot_work_is_refused_with_the_fix(server, monkeypatch, spec, complaint):
    monkeypatch.setitem(sys.modules, "fsspec", None)
    with pytest.raises(Refused, match=complaint):
        Input(spec.format(server=server.url(""))).files()
