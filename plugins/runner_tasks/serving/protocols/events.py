"""Parses a body of server-sent events (`text/event-stream`)."""

from codecs import BOM_UTF8
from collections.abc import Iterator

Event = tuple[bytes, bytes, int]
"""Its type, its data, and the offset at which its last field ends."""


def parse_events(body: bytes) -> list[Event]:
    """Returns the events. A last one counts even if no blank line follows it."""
    # Most streams have one line of data for each event, which needs no walk through the lines.
    if body.startswith(b"data: ") and body.endswith(b"\n\n") and b"\r" not in body:
        lines = body[:-2].split(b"\n")
        if len(lines) % 2 and not any(lines[1::2]):
            end, firsts = -2, lines[::2]
            events = [(b"", x[6:], end := end + len(x) + 2) for x in firsts if x[:6] == b"data: "]
            if len(events) == len(firsts):
                return events
    return list(_walk(body))


def _walk(body: bytes) -> Iterator[Event]:
    text = body.removeprefix(BOM_UTF8)
    kind, data = b"", list[bytes]()
    offset = end = len(body) - len(text)
    for line in text.splitlines(keepends=True):
        field = line.rstrip(b"\r\n")
        if field:
            name, _, value = field.partition(b":")
            if name == b"data":
                data.append(value.removeprefix(b" "))
                end = offset + len(field)
            elif name == b"event":
                kind = value.removeprefix(b" ")
            elif name == b"error":  # Not in the standard, but older llama.cpp sends it.
                kind, data, end = name, [value.strip()], offset + len(field)
        else:
            if data:
                yield kind, b"\n".join(data), end
            kind, data = b"", []
        offset += len(line)
    if data:
        yield kind, b"\n".join(data), end
