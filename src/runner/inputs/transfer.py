"""One remote object's bytes from start to end, over as many connections as that takes."""

import io
from collections.abc import Generator, Iterator
from contextlib import AbstractContextManager, closing, contextmanager
from importlib import import_module
from typing import IO, Any, Protocol

import xxhash

from runner.errors import Refused
from runner.inputs.replies import Changed, Flaky, Reply, Version, back_off

_STORES = {"http": "web", "https": "web", "s3": "buckets", "gs": "buckets"}


class UnitCache(Protocol):
    def look_up(self, url: str) -> Version: ...

    def fetch(self, url: str, offset: int) -> AbstractContextManager[Reply]: ...


def store_of(url: str) -> UnitCache:
    scheme = url.partition("://")[0]
    if scheme not in _STORES:
        raise Refused(
            f"{scheme}:// is not one of {', '.join(f'{known}://' for known in _STORES)}; "
            "read it with 'pipe:COMMAND'"
        )
    return import_module(f"runner.inputs.{_STORES[scheme]}")


class Transfer:
    """Never joins bytes of two versions: it raises `Changed` instead."""

    def __init__(self, url: str, expected: Version, offset: int = 0) -> None:
        self.version = expected
        self.offset = offset
        self.shows_cuts = True
        self._url = url
        self._delivered = xxhash.xxh3_128()

    def chunks(self) -> Generator[bytes, None, None]:
        failures = 0
        while not self.offset or self.offset != self.version.size:
            before = self.offset
            try:
                yield from self._one_connection()
                return
            except Flaky as error:
                failures = 1 if self.offset > before else failures + 1
                back_off(error, failures)

    def _one_connection(self) -> Iterator[bytes]:
        # Without a tag, only reading it again shows that the start is still the same.
        start = self.offset if self.version.is_tagged else 0
        with store_of(self._url).fetch(self._url, start) as reply:
            if self.version.contradicts(reply.version) or reply.start > self.offset:
                raise Changed
            size = self.version.size if reply.version.size is None else reply.version.size
            self.version = Version(size, reply.version.etag, reply.version.modified)
            self.shows_cuts = reply.shows_cuts or size is not None
            for chunk in self._unseen(reply):
                self.offset += len(chunk)
                self._delivered.update(chunk)
                yield chunk
        if self.offset < (size or 0):
            raise Flaky("the connection dropped")

    def _unseen(self, reply: Reply) -> Iterator[bytes]:
        behind, again = self.offset - reply.start, xxhash.xxh3_128()
        for chunk in reply.chunks:
            if behind:
                seen, chunk = chunk[:behind], chunk[behind:]
                again.update(seen)
                behind -= len(seen)
                differs = not behind and again.digest() != self._delivered.digest()
                if differs and not self.version.is_tagged:
                    raise Changed
            if chunk:
                yield chunk
        if behind:
            raise Flaky("the connection dropped")


@contextmanager
def open_url(url: str, expected: Version) -> Iterator[IO[bytes]]:
    with closing(Transfer(url, expected).chunks()) as chunks:
        yield io.BufferedReader(_Stream(chunks), 64 << 10)


class _Stream(io.RawIOBase):
    def __init__(self, chunks: Iterator[bytes]) -> None:
        self._chunks = chunks
        self._rest = memoryview(b"")
        self._error: Exception | None = None

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        # A reader that swallows an error and reads on must not find a clean end.
        if self._error:
            raise self._error
        try:
            self._rest = self._rest or memoryview(next(self._chunks, b""))
        except Exception as error:
            self._error = error
            raise
        count = min(len(buffer), len(self._rest))
        buffer[:count], self._rest = self._rest[:count], self._rest[count:]
        return count
