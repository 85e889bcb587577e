"""Reads a reply, and checks what both tasks demand of it: each output, with a row a sample."""

import json
from collections.abc import Callable
from itertools import pairwise
from typing import Any, TypeVar

import msgspec

from runner_tasks.serving.fault import Fault
from runner_tasks.serving.scheme import Model, Outputs

T = TypeVar("T")


def load_json(decoder: msgspec.json.Decoder[T], body: bytes) -> T:
    """Decodes JSON into the decoder's type, and accepts what Python servers write."""
    try:
        return decoder.decode(body)
    except msgspec.DecodeError:
        # NaN is not JSON, but Flask sends it, and a check must be able to say so.
        reply: T = msgspec.convert(json.loads(body), decoder.type, strict=False)
        return reply


def read_reply(decode: Callable[[bytes], Outputs], body: bytes, rows: int, model: Model) -> Outputs:
    """Returns the fetched outputs, or all if none is named, with `rows` rows. Raises Fault."""
    try:
        outputs = decode(body)
        names = model.fetch or outputs
        if not outputs or len(outputs) != len(names):
            return _regrouped(outputs, rows, model)
        for name in names:
            value = outputs.get(name)
            if value is None or type(value) is str or len(value) != rows or name.endswith(".lod"):
                return _regrouped(outputs, rows, model)
        return outputs
    except Fault:
        raise
    except Exception as error:  # Whatever a decoder trips over, a plugin's too, is in the reply.
        raise Fault("malformed", f"unreadable reply ({error}): {body[:120]!r}") from error


def _regrouped(outputs: Outputs, rows: int, model: Model) -> Outputs:
    """Does the same more slowly, for sequences, plain text, extra outputs and wrong replies."""
    names = list(model.fetch)
    if model.fetch_all or not names:
        names += [name for name in outputs if name not in model.fetch and not name.endswith(".lod")]
    if not names:
        raise Fault("missing_output", "the reply has no outputs")
    found = {}
    for name in names:
        value = outputs.get(name)
        if value is None:
            others = ", ".join(other for other in outputs if other != name) or "none"
            raise Fault("missing_output", f"output {name!r} is missing; the reply has {others}")
        if isinstance(value, str):
            value = value.split(model.batch_separator) if rows > 1 else [value]
        elif f"{name}.lod" in outputs:
            value = split_sequences(value, outputs[f"{name}.lod"])
        if len(value) != rows:
            sent = "1 row" if rows == 1 else f"{rows} rows"
            raise Fault("wrong_rows", f"output {name!r}: {sent} sent, {len(value)} returned")
        found[name] = value
    return found


def split_sequences(steps: Any, offsets: Any) -> list[Any]:
    """Cuts sequences that lie end to end at a lod's offsets."""
    bounds = [int(offset) for offset in offsets]
    if bounds[:1] != [0] or bounds[-1] != len(steps) or bounds != sorted(bounds):
        raise ValueError(f"the lod {bounds[:8]} doesn't fit {len(steps)} steps")
    return [steps[start:end] for start, end in pairwise(bounds)]
