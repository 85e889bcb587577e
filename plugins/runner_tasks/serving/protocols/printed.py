"""Parses lists and arrays as Python and numpy print them. Nothing is ever evaluated."""

import re
from typing import Any

import msgspec

from runner_tasks.serving.fault import MAX_REPLY_DEPTH, Fault

_NUMBER = r"[-+]?(?:(?:\d+(?:\.\d*)?|\.\d+)(?:[eE][-+]?\d+)?|nan|inf)"
_CALL = r"(?:array|np\.\w+)\("
_LOOKS_PRINTED = re.compile(rf"\s*(?:\[|{_CALL}|{_NUMBER}\s*$)")
_TOKEN = re.compile(
    rf"""(?P<skip>[\s,]+|dtype=(?:'[^']*'|[\w<>|]+)|shape=\([\d, ]*\))
    |(?P<elided>\.\.\.)
    |(?P<number>(?:{_NUMBER}|NaN|-?Infinity)(?![^\s,:\])}}]))
    |(?P<colon>:)
    |(?P<open>[\[({{]|{_CALL})
    |(?P<close>[\])}}])
    |(?P<constant>True|False|None|true|false|null)
    |(?P<text>[bu]?(?:'(?:[^'\\]|\\.)*+'|"(?:[^"\\]|\\.)*+"))
    |(?P<other>.)""",
    re.VERBOSE | re.DOTALL,
)
_CONSTANTS = {"true": True, "false": False, "none": None, "null": None}
_CLOSERS = {"[": "]", "{": "}"}
_COLON = object()
_json_list = msgspec.json.Decoder(list).decode


def parse_value(text: str) -> list[Any] | str:
    """Returns a printed list or array as lists, a number as one row, and other text as it is."""
    if '"' not in text:
        # Most arrays of numbers are JSON but for their commas, and C reads those far faster.
        candidate = text
        if " " in text and "," not in text:
            candidate = ",".join(text.split()).replace("[,", "[").replace(",]", "]")
        try:
            return _json_list(candidate)
        except (msgspec.DecodeError, RecursionError):
            pass
    if not _LOOKS_PRINTED.match(text):
        return text
    value = _parse(text)
    return value if isinstance(value, list) else [value]


def _parse(text: str) -> Any:
    opened: list[tuple[str, list[Any]]] = []
    items: list[Any] = []
    for match in _TOKEN.finditer(text):
        kind, token = match.lastgroup, match[0]
        if kind == "open":
            if len(opened) == MAX_REPLY_DEPTH:
                raise ValueError(f"an array nested more than {MAX_REPLY_DEPTH} deep")
            opened.append((token, items))
            items = []
        elif kind == "close":
            if not opened or token != _CLOSERS.get(opened[-1][0], ")"):
                raise ValueError(f"unmatched {token!r} at {match.start()}")
            opener, outer = opened.pop()
            outer.append(_closed(opener, items))
            items = outer
        elif kind == "colon" and opened and opened[-1][0] == "{":
            items.append(_COLON)
        elif kind != "skip":
            items.append(_scalar(match))
    if opened:
        raise ValueError("an array is cut short")
    return _only(items)


def _closed(opener: str, items: list[Any]) -> Any:
    """Returns what a pair of brackets holds. A dict's keys become text, as they would in JSON."""
    if opener != "{":
        return items if opener in "[(" else _only(items)
    colons = [index for index, item in enumerate(items) if item is _COLON]
    if len(items) % 3 or colons != list(range(1, len(items), 3)):
        raise ValueError("a dict is not made of `key: value` pairs")
    return dict(zip(map(str, items[::3]), items[2::3], strict=True))


def _only(items: list[Any]) -> Any:
    if len(items) != 1:
        raise ValueError(f"expected one array, found {len(items)} values")
    return items[0]


def _scalar(match: re.Match[str]) -> Any:
    token = match[0]
    match match.lastgroup:
        case "number":
            return int(token) if token.lstrip("+-").isdigit() else float(token)
        case "constant":
            return _CONSTANTS[token.lower()]
        case "text":
            escaped = token.lstrip("bu")[1:-1].encode("latin-1", "backslashreplace")
            # JSON writes a character above U+FFFF as two escapes, which UTF-16 joins.
            halves = escaped.decode("unicode_escape").encode("utf-16", "surrogatepass")
            return halves.decode("utf-16", "replace")
        case "elided":
            raise Fault(
                "too_large",
                "the server left values out of an array ('...'), as numpy does above 1,000; "
                "use a smaller batch, or numpy.set_printoptions(threshold=sys.maxsize) there",
            )
    raise ValueError(f"unexpected {token!r} at {match.start()}")
