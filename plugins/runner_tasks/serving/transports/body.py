"""The body of a reply: when its pieces came, and its content if it is compressed."""

import zlib
from bisect import bisect_left
from collections.abc import Sequence
from typing import Self

from runner_tasks.serving.fault import MAX_REPLY_BYTES, Fault, too_large

_GZIP_OR_ZLIB = 32 + zlib.MAX_WBITS


class TimedBody(bytes):
    """A body that came in pieces, or some time ago. Times are those of `time.monotonic`."""

    ends: Sequence[int]
    times: Sequence[float]

    @classmethod
    def of(cls, body: bytes, ends: Sequence[int], times: Sequence[float]) -> Self:
        """Returns the body, with each piece's end in it and time of arrival."""
        timed = cls(body)
        timed.ends, timed.times = ends, times
        return timed

    def time_of(self, size: int) -> float:
        """Returns when the first `size` bytes had all come."""
        return self.times[bisect_left(self.ends, size)]


def inflate(compressed: bytes) -> bytes:
    """Returns the content of gzip or zlib data, or raises Fault. It stops at the size limit."""
    parts, room = [], MAX_REPLY_BYTES + 1
    # A server that flushes as it writes may send several gzip members.
    for _ in range(1000):
        inflater = zlib.decompressobj(_GZIP_OR_ZLIB)
        try:
            parts.append(inflater.decompress(compressed, room))
        except zlib.error as error:
            raise Fault("malformed", f"the reply can't be decompressed: {error}") from None
        if not (room := room - len(parts[-1])):
            raise too_large()
        if not inflater.eof:
            break
        if not (compressed := inflater.unused_data):
            return b"".join(parts)
    raise Fault("malformed", "the reply can't be decompressed: it is cut short")
