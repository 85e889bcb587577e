"""Typed JSON decoding that accepts what Python servers write."""

import json
from typing import TypeVar

import msgspec

T = TypeVar("T")


def load(decoder: msgspec.json.Decoder[T], body: bytes) -> T:
    try:
        return decoder.decode(body)
    except msgspec.DecodeError:
        # NaN is not JSON, but Flask sends it, and a check must be able to say so.
        reply: T = msgspec.convert(json.loads(body), decoder.type, strict=False)
        return reply
