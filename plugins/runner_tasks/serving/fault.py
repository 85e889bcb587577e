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
    "not_finite",
    "wrong_value",
    "not_sent",  # an open loop had no connection free in time
]

MAX_REPLY_BYTES = 256 * 2**20
MAX_MESSAGE_LENGTH = 500
MAX_REPLY_DEPTH = 64
_BUSY = re.compile(r"HTTP (429|503)|gRPC (RESOURCE_EXHAUSTED|UNAVAILABLE)|brpc error (1011|2004)\b")

# Terminals obey these, and XML forbids them.
_CONTROLS = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff\ufffe\uffff]")


class Fault(Exception):
    """A failed request: a kind to count it under, and a line for people."""

    def __init__(self, kind: Kind, message: str) -> None:
        super().__init__(kind, message)
        self.kind = kind
        line = without_controls(" ".join(message[: 4 * MAX_MESSAGE_LENGTH].split()))
        self.message = line[:MAX_MESSAGE_LENGTH]

    def __str__(self) -> str:
        return self.message

    @property
    def is_busy(self) -> bool:
        """Whether the server turned the request away for having too many."""
        return self.kind == "status" and bool(_BUSY.match(self.message))


def too_large() -> Fault:
    return Fault("too_large", f"the reply exceeds the limit of {MAX_REPLY_BYTES >> 20} MiB")


def timed_out(seconds: float, generates: bool) -> Fault:
    if generates:
        advice = "raise timeout, or lower parameters.max_tokens"
        return Fault("timeout", f"the reply did not end within {seconds:g} s; {advice}")
    return Fault("timeout", f"no reply within {seconds:g} s")


def without_controls(text: str) -> str:
    """Replaces the control characters in a server's text, which XML and terminals can't take."""
    return _CONTROLS.sub("\N{REPLACEMENT CHARACTER}", text)
