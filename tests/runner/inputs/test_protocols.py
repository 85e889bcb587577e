"""What HTTP's specification allows servers to do, and what the stores' libraries raise."""

import gzip
import itertools
import random
import socketserver
import sys
import threading
import time
from types import SimpleNamespace

import pytest

from runner import Download, Failed, Input, Refused

CONTENT = random.Random(0).randbytes(700_000)
NOON = "Sat, 01 Jun 2024 12:00:00 GMT"


def one(server, name="a.tar", content=CONTENT):
    server.objects.setdefault(name, content)
    return Input(server.url(name)).files()[0]


def starts(server):
    return [start for name, start in server.gets if name not in server.redirects]


@pytest.mark.parametrize(("reply", "tries"), [(b"", 6), (b"HTTP/1.1 400 Bad Request\r\n\r\n", 1)])
def test_a_cut_tls_handshake_is_retried_and_a_wrong_one_is_not(reply, tries):
    hellos = []

    def answer(connection, *_):
        hellos.append(connection.recv(1 << 16))
        connection.sendall(reply)

    with socketserver.TCPServer(("127.0.0.1", 0), answer) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        with pytest.raises(Refused, match="TLS handshake" if tries > 1 else "no secure connection"):
            Input(f"https://127.0.0.1:{server.server_address[1]}/a.tar").files()
        server.shutdown()
    assert len(hellos) == tries


@pytest.mark.parametrize(
    ("headers", "seconds"),
    [
        ({"Retry-After": "7"}, 7),
        ({"Retry-After": "Sat, 01 Jun 2024 12:00:09 GMT", "Date": NOON}, 9),
        ({"Retry-After": "Sat Jun  1 12:00:09 2024", "Date": NOON}, 9),
        ({"Retry-After": NOON}, 0),
        ({"Retry-After": "soon"}, 0),
        ({"RateLimit": '"resolvers";r=0;t=255'}, 255),
        ({"RateLimit": '"day";r=90;t=5000, "burst";r=0;t=3'}, 3),
    ],
)
def test_a_busy_server_is_waited_for_as_it_asks(server, monkeypatch, headers, seconds):
    file, waits = one(server), []
    monkeypatch.setattr(time, "sleep", waits.append)
    server.script["a.tar"], server.headers = [429], lambda _: headers
    assert file.read_bytes() == CONTENT
    assert waits == [pytest.approx(seconds, abs=0.01)]


def test_a_wait_of_hours_fails_at_once(server):
    server.script["a.tar"], server.headers = [429], lambda _: {"Retry-After": "7200"}
    with pytest.raises(Failed, match=r"429 .* asks to wait 2 h 0 min"):
        one(server).read_bytes()


@pytest.mark.parametrize("methods", [["GET"], ["HEAD", "GET"]])
@pytest.mark.parametrize("name", ["a.tar", "a.tar.gz"])
def test_a_reply_compressed_on_the_fly_is_read_whole_and_never_resumed(server, methods, name):
    content = gzip.compress(CONTENT) if name.endswith(".gz") else CONTENT
    server.compress, server.script[name] = methods, [("cut", 400_000)]
    server.headers = lambda request: {"ETag": '"1-gzip"' if request.command in methods else '"1"'}
    assert one(server, name, content).read_bytes() == content
    assert starts(server) == [0, 0]


def test_a_stored_archive_that_is_labelled_as_encoded_stays_packed(server):
    server.headers = lambda _: {"Content-Encoding": "gzip"}
    assert gzip.decompress(one(server, "a.tgz", gzip.compress(CONTENT)).read_bytes()) == CONTENT


@pytest.mark.parametrize(
    ("headers", "validator"),
    [
        ({"ETag": '"1"'}, '"1"'),
        ({"ETag": 'W/"1"', "Last-Modified": NOON}, None),
        ({"Last-Modified": NOON}, NOON),
        ({"Last-Modified": NOON, "Date": NOON}, None),
    ],
)
def test_only_a_strong_validator_lets_a_read_resume(server, headers, validator):
    asked = set()
    server.etags, server.script["a.tar"] = False, [("cut", 1000)]
    server.headers = lambda request: asked.add(request.headers["If-Range"]) or headers
    assert one(server).read_bytes() == CONTENT
    assert (starts(server), asked) == ([0, 1000 if validator else 0], {None, validator})


def test_other_bytes_under_one_weak_etag_are_never_joined(server):
    server.headers = lambda _: {"ETag": 'W/"1"'}
    server.script["a.tar"] = [("replace", 1000, CONTENT[::-1])]
    with pytest.raises(Failed, match="changed while"):
        one(server).read_bytes()


@pytest.fixture
def mirrors(server):
    """`a.tar` leads east, then west, which drops the connection, then east again."""
    server.objects = dict.fromkeys(["east", "west"], CONTENT)
    server.redirects["a.tar"] = itertools.chain(["east", "west"], itertools.repeat("east"))
    server.headers = lambda request: {"ETag": f'"{request.name}"'}
    server.script["west"] = [("cut", 1000)]


def test_mirrors_with_their_own_etags_give_the_whole_object(server, mirrors):
    assert one(server).read_bytes() == CONTENT


def test_mirrors_that_differ_are_never_joined(server, mirrors):
    server.objects["east"] = CONTENT[::-1]
    with pytest.raises(Failed, match="changed while"):
        one(server).read_bytes()


def test_a_download_from_such_mirrors_is_whole(server, mirrors, tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    monkeypatch.setenv("HOME", str(tmp_path))
    server.script["east"] = [("cut", 500)]
    assert Download(server.url("a.tar")).files()[0].read_bytes() == CONTENT


@pytest.mark.slow
def test_a_redirect_that_moves_on_is_not_journalled_as_its_old_target(server, run_task):
    server.objects = {"old": b"old", "new": b"new"}
    for targets, expected in [(["old", "new", "new"], "NEW"), (["old", "old"], "OLD")]:
        server.redirects["a.txt"] = iter(targets)
        run = run_task("shout", {"data.in": server.url("a.txt")}).path
        assert (run / "loud/000.txt").read_text() == expected


def s3_error(code, message):
    from botocore.exceptions import ClientError
    from s3fs.errors import translate_boto_error

    return translate_boto_error(ClientError({"Error": {"Code": code, "Message": message}}, "Get"))


def expiries():
    from botocore import exceptions as boto
    from gcsfs.retry import HttpError
    from google.auth.exceptions import RefreshError

    yield s3_error("400", "Bad Request")
    yield s3_error("ExpiredToken", "The provided token has expired.")
    yield s3_error("TokenRefreshRequired", "The provided token must be refreshed.")
    yield boto.UnauthorizedSSOTokenError()
    yield boto.TokenRetrievalError(provider="sso", error_msg="refresh failed")
    yield RuntimeError(
        "Credentials were refreshed, but the refreshed credentials are still expired."
    )
    yield RefreshError("Reauthentication is needed.")
    yield HttpError({"code": 401, "message": "Request had invalid authentication credentials."})


@pytest.mark.slow
def test_expired_credentials_fail_at_once_and_say_so(monkeypatch):
    def info(url):
        asked.append(url)
        raise error

    store = SimpleNamespace(info=info)
    for error in [*expiries(), s3_error("SlowDown", "Please reduce your request rate.")]:
        monkeypatch.setitem(
            sys.modules, "fsspec", SimpleNamespace(filesystem=lambda *_, **__: store)
        )
        asked, is_expiry = [], "request rate" not in str(error)
        with pytest.raises(Refused, match="credentials.* have expired" if is_expiry else "6 tries"):
            Input("s3://bucket/a.tar").files()
        assert len(asked) == (1 if is_expiry else 6)
