"""Why a request brought no usable answer."""

import re
from typing import Literal

Kind = Literal[
    "connect",  # no connection could be made
    "lost",  # the connection broke before the reply was complete
    "timeout",
    "status",  # an HTTP, gRPC or brpc error status
    "server",  # an error inside a reply whose status was fine
    "malformed",
    "too_large",
    "missing_output",
    "wrong_rows",
    "not_sent",  # an open loop had no connection free in time
]

MAX_REPLY_BYTES = 256 * 2**20
MAX_MESSAGE_LENGTH = 500

# Terminals obey these, and XML forbids them.
_UNPRINTABLE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff\ufffe\uffff]")


class Fault(Exception):
    """A failed request: a kind to count it under, and a line for people."""

    def __init__(self, kind: Kind, message: str) -> None:
        super().__init__(kind, message)
        self.kind = kind
        line = printable(" ".join(message[: 4 * MAX_MESSAGE_LENGTH].split()))
        self.message = line[:MAX_MESSAGE_LENGTH]

    def __str__(self) -> str:
        return self.message


def too_large() -> Fault:
    return Fault("too_large", f"the reply exceeds the limit of {MAX_REPLY_BYTES >> 20} MiB")


def printable(text: str) -> str:
    """Returns a server's text without their control characters."""
    return _UNPRINTABLE.sub("\N{REPLACEMENT CHARACTER}", text)
