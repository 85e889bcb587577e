"""Parses a body of server-sent events (`text/event-stream`)."""

from codecs import BOM_UTF8
from collections.abc import Iterator


def parse_events(body: bytes) -> Iterator[tuple[bytes, bytes, int]]:
    """Yields each event's type, its data, and the offset at which its last field ends.

    A last event counts even if no blank line follows it.
    """
    # Most streams have one line of data for each event, which needs no walk through the lines.
    blocks = body.split(b"\n\n")
    count = len(blocks) - 1
    one_line_each = body.count(b"\n") == 2 * count and b"\r" not in body and not blocks.pop()
    if one_line_each and body.startswith(b"data: ") and body.count(b"\ndata: ") == count - 1:
        end = -2
        for block in blocks:
            yield b"", block[6:], (end := end + len(block) + 2)
        return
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
