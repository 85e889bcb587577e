"""Parses arrays as numpy prints them, by `str` or `repr`. Nothing is ever evaluated."""

import re
from typing import Any

import msgspec

from runner_tasks.serving.fault import Fault

MAX_DEPTH = 64

_NUMBER = r"[-+]?(?:(?:\d+(?:\.\d*)?|\.\d+)(?:[eE][-+]?\d+)?|nan|inf)"
_CALL = r"(?:array|np\.\w+)\("
_LOOKS_PRINTED = re.compile(rf"\s*(?:\[|{_CALL}|{_NUMBER}\s*$)")
_TOKEN = re.compile(
    rf"""(?P<skip>[\s,]+|dtype=(?:'[^']*'|[\w<>|]+)|shape=\([\d, ]*\))
    |(?P<elided>\.\.\.)
    |(?P<number>{_NUMBER}(?![^\s,\])]))
    |(?P<open>[\[(]|{_CALL})
    |(?P<close>[\])])
    |(?P<constant>True|False|None)
    |(?P<text>'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*")
    |(?P<other>.)""",
    re.VERBOSE | re.DOTALL,
)
_CONSTANTS = {"True": True, "False": False, "None": None}
_json_list = msgspec.json.Decoder(list).decode


def parse_value(text: str) -> list[Any] | str:
    """Returns a printed array as nested lists, a number as one row, and any other text as it is."""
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
            if len(opened) == MAX_DEPTH:
                raise ValueError(f"an array nested more than {MAX_DEPTH} deep")
            opened.append((token, items))
            items = []
        elif kind == "close":
            if not opened or (opened[-1][0] == "[") != (token == "]"):
                raise ValueError(f"unmatched {token!r} at {match.start()}")
            opener, outer = opened.pop()
            outer.append(items if opener in "[(" else _only(items))
            items = outer
        elif kind != "skip":
            items.append(_scalar(match))
    if opened:
        raise ValueError("an array is cut short")
    return _only(items)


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
            return _CONSTANTS[token]
        case "text":
            return token[1:-1].encode("latin-1", "backslashreplace").decode("unicode_escape")
        case "elided":
            raise Fault(
                "too_large",
                "the server left values out of an array ('...'), as numpy does above 1,000; "
                "use a smaller batch, or numpy.set_printoptions(threshold=sys.maxsize) there",
            )
    raise ValueError(f"unexpected {token!r} at {match.start()}")
