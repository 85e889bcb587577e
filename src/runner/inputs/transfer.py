"""One remote object's bytes from start to end, over as many connections as that takes."""

import io
from collections.abc import Generator, Iterator
from contextlib import AbstractContextManager, closing, contextmanager
from dataclasses import replace
from importlib import import_module
from typing import IO, Any, Protocol

import xxhash

from runner.inputs.stamps import note_unsure_read
from runner.inputs.stores import ObjectChanged, Reply, TransientError, Version, back_off, retry


class ObjectStore(Protocol):
    def look_up(self, url: str) -> Version: ...

    def fetch(self, url: str, offset: int, validator: str | None) -> AbstractContextManager[Reply]:
        """Reads from `offset` if the object still has that validator, and else from its start."""


def store_of(url: str) -> ObjectStore:
    return import_module(f"runner.inputs.{'web' if url.startswith('http') else 'buckets'}")


class Transfer:
    """Reads an object from `offset` on. It raises `ObjectChanged`, never joining two versions."""

    def __init__(self, url: str, expected: Version, offset: int = 0) -> None:
        self.version = expected
        self.offset = offset
        self.shows_cuts = True
        self._url = url
        self._expected_etag = expected.etag
        self._delivered = xxhash.xxh3_128()

    def chunks(self) -> Generator[bytes, None, None]:
        failures = 0
        while not self.offset or self.offset != self.version.size:
            before = self.offset
            try:
                yield from self._one_connection()
                return
            except TransientError as error:
                failures = 1 if self.offset > before else failures + 1
                back_off(error, failures)

    def _one_connection(self) -> Iterator[bytes]:
        # Without a validator, only reading it again shows that the start is still the same.
        known = self.version
        start = self.offset if known.validator else 0
        with store_of(self._url).fetch(self._url, start, known.validator) as reply:
            now = reply.version
            if known.contradicts(now) or reply.start > self.offset:
                raise ObjectChanged
            if reply.start and (now.variant, now.etag) != (known.variant, known.etag):
                self.version = replace(known, validator=None)
                raise TransientError("another server answered")
            self._check_variant(now)
            size = known.size if now.size is None else now.size
            # Its validator vouches for what was delivered only once the two have been compared.
            self.version = replace(now, size=size, validator=now.validator if reply.start else None)
            self.shows_cuts = reply.shows_cuts or size is not None
            for chunk in self._unseen(reply):
                self.version = replace(now, size=size)
                self.offset += len(chunk)
                self._delivered.update(chunk)
                yield chunk
        if self.offset < (size or 0):
            raise TransientError("the connection dropped")

    def _check_variant(self, now: Version) -> None:
        """Asks again where a redirect or an encoding hides whether the object has changed."""
        if now.variant and self._expected_etag not in (None, now.etag):
            again = retry(store_of(self._url).look_up, self._url)
            if again.etag != self._expected_etag:
                if not again.variant:
                    raise ObjectChanged
                note_unsure_read("a mirror has another ETag")

    def _unseen(self, reply: Reply) -> Iterator[bytes]:
        """Yields the bytes after `offset`. Those from the start must be the ones delivered."""
        behind, again = self.offset - reply.start, xxhash.xxh3_128()
        for chunk in reply.chunks:
            if behind:
                seen, chunk = chunk[:behind], chunk[behind:]
                again.update(seen)
                behind -= len(seen)
                if not (behind or reply.start) and again.digest() != self._delivered.digest():
                    raise ObjectChanged
            if chunk:
                yield chunk
        if behind:
            raise TransientError("the connection dropped")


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
            note_unsure_read(str(error))
            raise
        count = min(len(buffer), len(self._rest))
        buffer[:count], self._rest = self._rest[:count], self._rest[count:]
        return count
