"""Objects at http:// and https:// URLs."""

import gzip
import io
import re
import ssl
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime
from functools import cache, partial
from http.client import responses
from urllib.parse import urlsplit

import requests
import urllib3
import xxhash

from runner.errors import Failed
from runner.inputs.stores import ObjectChanged, Reply, TransientError, Unreachable, Version

TIMEOUTS_S = (10, 30)
"""For connecting, and for each wait for data."""

_CHUNK = 256 << 10
_CONNECTIONS = 32
_BUSY = (408, 429, 500, 502, 503, 504)
_CUT = (ssl.SSLEOFError, ssl.SSLZeroReturnError, ssl.SSLSyscallError, ConnectionError)
_GZIP_MAGIC = b"\x1f\x8b"
_DENIED = "check the credentials, or whether the link has expired"
_FIXES = {401: _DENIED, 403: _DENIED, 404: "check the URL"}


def look_up(url: str) -> Version:
    with _request("HEAD", url, {}) as response:
        if response.ok or response.status_code in _BUSY:
            version = _version(_checked(response))
            # Servers that make the content on demand give a length of 0 here.
            return replace(version, size=version.size or None)
    # A signed URL is valid for GET alone, and some servers have no HEAD.
    with _request("GET", url, {"Range": "bytes=0-0"}) as response:
        return Version(0) if response.status_code == 416 else _version(_checked(response))


@contextmanager
def fetch(url: str, offset: int, validator: str | None) -> Iterator[Reply]:
    rest = {"Range": f"bytes={offset}-", "If-Range": validator} if offset and validator else {}
    with _request("GET", url, rest) as response:
        if response.status_code == 416:
            raise ObjectChanged
        version = _version(_checked(response))
        first_byte = response.headers.get("Content-Range", "")[len("bytes ") :].partition("-")[0]
        start = (_number(first_byte) or 0) if response.status_code == 206 else 0
        shows_cuts = "Content-Length" in response.headers or response.raw.chunked
        yield Reply(version, start, _chunks(response, url), shows_cuts)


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
        if isinstance(_root(error), _CUT):
            raise Unreachable("the connection ended during the TLS handshake") from None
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
        raise TransientError(answer, _asked_wait(response))
    raise Failed(f"{answer}; {_FIXES[status]}" if status in _FIXES else answer)


def _asked_wait(response: requests.Response) -> float:
    """Returns the seconds to wait, from `Retry-After` or else from a rate limit that is used up."""
    headers = response.headers
    if (seconds := _number(headers.get("Retry-After"))) is not None:
        return seconds
    if until := _date(headers.get("Retry-After")):
        # By the server's clock, as ours may differ.
        return max(0, (until - (_date(headers.get("Date")) or datetime.now(UTC))).total_seconds())
    # RateLimit: "resolvers";r=0;t=55
    limits = [
        dict(re.findall(r"; *(\w+)=(\d{1,9})", one))
        for one in headers.get("RateLimit", "").split(",")
    ]
    return max((int(one.get("t", 0)) for one in limits if one.get("r") == "0"), default=0)


def _version(response: requests.Response) -> Version:
    headers, encoding = response.headers, _encoding(response)
    if response.status_code == 206:
        size = _number(headers.get("Content-Range", "").rpartition("/")[2])
    else:
        size = _number(headers.get("Content-Length"))
    # A redirect's query is left out, as it may be signed anew each time.
    target = response.url.partition("?")[0] if response.history else ""
    return Version(
        size=None if encoding else size,
        etag=headers.get("ETag", "").removeprefix("W/").strip('"') or None,
        modified=headers.get("Last-Modified"),
        validator=None if encoding else _strong_validator(response),
        variant=encoding + (target and xxhash.xxh3_64_hexdigest(target.encode())),
    )


def _strong_validator(response: requests.Response) -> str | None:
    """Returns what RFC 9110 lets `If-Range` carry: a strong ETag or, with no ETag, a past date."""
    headers = response.headers
    if etag := headers.get("ETag"):
        return None if etag.startswith("W/") else etag
    modified, sent = _date(headers.get("Last-Modified")), _date(headers.get("Date"))
    return headers["Last-Modified"] if modified and sent and modified < sent else None


def _encoding(response: requests.Response) -> str:
    """Returns the compression that a server applied though it was asked not to, or ""."""
    encoding = response.headers.get("Content-Encoding", "").lower().removeprefix("x-")
    return encoding if encoding in ("gzip", "deflate", "br", "zstd") else ""


def _chunks(response: requests.Response, url: str) -> Iterator[bytes]:
    encoding = _encoding(response)
    try:
        if encoding == "gzip":
            yield from _gunzipped(response, url)
        elif encoding and encoding not in response.raw.CONTENT_DECODERS:
            raise Failed(
                f"the server sent it compressed with {encoding}; read it with 'pipe:COMMAND'"
            )
        else:
            yield from response.raw.stream(_CHUNK, decode_content=bool(encoding))
    except (gzip.BadGzipFile, zlib.error, urllib3.exceptions.DecodeError):
        raise Failed(f"the server sent damaged {encoding} data") from None
    except (urllib3.exceptions.HTTPError, OSError, EOFError) as error:
        raise TransientError(f"the connection dropped ({_cause(error)})") from None


def _gunzipped(response: requests.Response, url: str) -> Iterator[bytes]:
    response.raw.auto_close = False
    stream: io.BufferedIOBase = (sent := io.BufferedReader(response.raw, _CHUNK))
    # Many servers label a stored .gz file as encoded. It really is only if it holds another.
    is_archive = urlsplit(url).path.lower().endswith((".gz", ".tgz"))
    if not is_archive or zlib.decompressobj(31).decompress(sent.peek(), 2) == _GZIP_MAGIC:
        stream = gzip.GzipFile(fileobj=sent)
    return iter(partial(stream.read1, _CHUNK), b"")


def _date(text: str | None) -> datetime | None:
    try:
        date = parsedate_to_datetime(text or "")
    except (ValueError, OverflowError):
        return None
    return date if date.tzinfo else date.replace(tzinfo=UTC)


def _number(text: str | None) -> int | None:
    return int(text) if text and text.isdecimal() and len(text) < 20 else None


def _cause(error: BaseException) -> str:
    return getattr(root := _root(error), "strerror", None) or type(root).__name__


def _root(error: BaseException) -> BaseException:
    while deeper := error.__cause__ or error.__context__:
        error = deeper
    return error
