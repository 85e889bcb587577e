"""Reads a JSON array item by item, since ShareGPT's is too large to parse at once."""

import json
import re
from collections.abc import Iterator
from typing import IO

_SEPARATORS = re.compile(r"[\s,]*")
_READ_CHARACTERS = 2**20
_LONGEST_ITEM = 64 * 2**20


def array_items(text: IO[str], line: int) -> Iterator[tuple[int, str]]:
    """Yields each item's first line and its text, after the `[` on line `line` has been read.

    Raises ValueError, whose message begins with the line at fault.
    """
    decode, held, start = json.JSONDecoder().raw_decode, "", 0
    while True:
        gap = _SEPARATORS.match(held, start)
        assert gap
        line, start = line + gap[0].count("\n"), gap.end()
        if held.startswith("]", start):
            if (held[start + 1 :] + text.read(_READ_CHARACTERS)).strip():
                raise ValueError(f"line {line}: text follows the list; each line must be an object")
            return
        try:
            _, end = decode(held, start)
        except json.JSONDecodeError as error:
            size = len(held) - start
            if size > _LONGEST_ITEM or not (more := text.read(max(size, _READ_CHARACTERS))):
                line += held.count("\n", start, error.pos)
                problem = error.msg.removesuffix(" at") if size else "the list is cut short"
                raise ValueError(f"line {line}: this is not JSON: {problem}") from None
            held, start = held[start:] + more, 0
        except RecursionError:
            raise ValueError(f"line {line}: it is nested too deep") from None
        else:
            yield line, held[start:end]
            line, start = line + held.count("\n", start, end), end
