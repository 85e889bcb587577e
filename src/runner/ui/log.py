"""A screenful of a log of any size."""

import re
from dataclasses import dataclass
from pathlib import Path

from runner.terminal import printable

WINDOW_BYTES = 64_000
_ESCAPE = re.compile(r"\x1b(\[[0-?]*[ -/]*[@-~]|\][^\x07\x1b]*(\x07|\x1b\\))")


@dataclass(frozen=True)
class Excerpt:
    name: str
    lines: dict[int, str]
    """By their offsets, which stay as the log grows."""
    start: int
    end: int
    size: int


def excerpt_of(file: Path, end: int = 0, length: int = WINDOW_BYTES) -> Excerpt:
    """Returns the lines before an offset, or else the last, as a terminal would have left them."""
    with file.open("rb") as stream:
        size = stream.seek(0, 2)
        end = min(end or size, size)
        start = stream.seek(max(end - length, 0))
        data = stream.read(end - start)
    if start and 0 < (cut := data.find(b"\n") + 1) < len(data):
        start, data = start + cut, data[cut:]
    lines, offset = {}, start
    for line in data.removesuffix(b"\n").split(b"\n") if data else ():
        text = _ESCAPE.sub("", line.decode(errors="replace")).rstrip("\r").rpartition("\r")[2]
        lines[offset], offset = printable(text), offset + len(line) + 1
    return Excerpt(file.name, lines, start, end, size)
