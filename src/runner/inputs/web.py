"""Objects at http:// and https:// URLs."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache
from http.client import responses

import requests
import urllib3

from runner.errors import Failed
from runner.inputs.replies import Changed, Flaky, Reply, Unreachable, Version

TIMEOUTS_S = (10, 30)
"""For connecting, and for each wait for data."""

_CHUNK = 256 << 10
_CONNECTIONS = 32
_BUSY = (408, 429, 500, 502, 503, 504)
_DENIED = "check the credentials, or whether the link has expired"
_FIXES = {401: _DENIED, 403: _DENIED, 404: "check the URL"}


def look_up(url: str) -> Version:
    with _request("HEAD", url, {}) as response:
        if response.ok or response.status_code in _BUSY:
            version = _version(_checked(response))
            # Servers that make the content on demand give a length of 0 here.
            return Version(version.size or None, version.etag, version.modified)
    # A signed URL is valid for GET alone, and some servers have no HEAD.
    with _request("GET", url, {"Range": "bytes=0-0"}) as response:
        return Version(0) if response.status_code == 416 else _version(_checked(response))


@contextmanager
def fetch(url: str, offset: int) -> Iterator[Reply]:
    with _request("GET", url, {"Range": f"bytes={offset}-"} if offset else {}) as response:
        if response.status_code == 416:
            raise Changed
        version = _version(_checked(response))
        first_byte = response.headers.get("Content-Range", "")[len("bytes ") :].partition("-")[0]
        start = (_number(first_byte) or 0) if response.status_code == 206 else 0
        yield Reply(
            version, start, _chunks(response), version.size is not None or response.raw.chunked
        )


@cache
def _session() -> requests.Session:
    session = requests.Session()
    # Offsets and checksums are of the stored bytes.
    session.headers["Accept-Encoding"] = "identity"
    for scheme in ("http://", "https://"):
        session.mount(scheme, requests.adapters.HTTPAdapter(pool_maxsize=_CONNECTIONS))
    return session


def _request(method: str, url: str, headers: dict[str, str]) -> requests.Response:
    # The library's own messages quote the URL, signature and all, so none is passed on.
    try:
        response = _session().request(method, url, headers=headers, stream=True, timeout=TIMEOUTS_S)
    except requests.exceptions.SSLError as error:
        raise Failed(f"no secure connection ({_cause(error)})") from None
    except (requests.ConnectionError, requests.Timeout) as error:
        raise Unreachable(f"no answer from the server ({_cause(error)})") from None
    except (requests.RequestException, ValueError) as error:
        raise Failed(f"the URL leads nowhere ({type(error).__name__}); check it") from None
    if method == "HEAD":
        with suppress(requests.RequestException):
            _ = response.content  # only a reply that has been read leaves its connection open
    return response


def _checked(response: requests.Response) -> requests.Response:
    status = response.status_code
    if status in (200, 203, 206):
        return response
    answer = f"the server answered {status} {responses.get(status, '')}".strip()
    if status in _BUSY:
        raise Flaky(answer, _number(response.headers.get("Retry-After")) or 0)
    raise Failed(f"{answer}; {_FIXES[status]}" if status in _FIXES else answer)


def _version(response: requests.Response) -> Version:
    headers = response.headers
    if response.status_code == 206:
        size = _number(headers.get("Content-Range", "").rpartition("/")[2])
    else:
        size = _number(headers.get("Content-Length"))
    etag = headers.get("ETag", "").removeprefix("W/").strip('"')
    return Version(size, etag or None, headers.get("Last-Modified"))


def _chunks(response: requests.Response) -> Iterator[bytes]:
    try:
        yield from response.raw.stream(_CHUNK, decode_content=False)
    except (urllib3.exceptions.HTTPError, OSError) as error:
        raise Flaky(f"the connection dropped ({_cause(error)})") from None


def _number(text: str | None) -> int | None:
    return int(text) if text and text.isdecimal() and len(text) < 20 else None


def _cause(error: BaseException) -> str:
    while deeper := error.__cause__ or error.__context__:
        error = deeper
    return getattr(error, "strerror", None) or type(error).__name__
