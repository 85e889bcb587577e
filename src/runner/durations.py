"""Lengths of time, as they are typed."""

import re
from datetime import timedelta

_SECONDS = {"s": 1, "min": 60, "h": 3600, "d": 86400, "w": 7 * 86400}


def duration_of(text: str) -> timedelta | None:
    """Reads a length such as 90min, 12h, 30d or 8w."""
    match = re.fullmatch(r"([0-9]{1,6}(?:\.[0-9]+)?) ?(s|min|h|d|w)", text.lower())
    return timedelta(seconds=float(match[1]) * _SECONDS[match[2]]) if match else None
