"""Reads a reply, and checks what both tasks demand of it: each output, with a row a sample."""

import json
import re
from collections import Counter
from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import Any, TypeVar

import msgspec
import numpy as np

from runner_tasks.serving.fault import Fault
from runner_tasks.serving.paths import at_path
from runner_tasks.serving.scheme import Model, Outputs, OutputsWithUsage, PlainText, SoundOutputs

T = TypeVar("T")

NOT_FINITE = frozenset(("nan", "NaN", "inf", "-inf", "Infinity", "-Infinity"))
"""How servers write such numbers as text."""
_ORDINAL = re.compile(r"#\d+$")


def load_json(decoder: msgspec.json.Decoder[T], body: bytes) -> T:
    """Decodes JSON into the decoder's type, and accepts what Python servers write."""
    try:
        return decoder.decode(body)
    except msgspec.DecodeError:
        pass
    try:
        value = json.loads(body)  # NaN is not JSON, but Flask sends it, and a check must say so.
    except ValueError:
        raise ValueError("it is not JSON") from None
    reply: T = msgspec.convert(value, decoder.type, strict=False)
    return reply


def named_apart(pairs: Sequence[tuple[str, Any]]) -> Outputs:
    """Returns the outputs by name. Those that share one, as in an ensemble, are `y#1` and `y#2`."""
    outputs = dict(pairs)
    if len(outputs) == len(pairs):
        return outputs
    totals, seen, outputs = Counter(name for name, _ in pairs), Counter[str](), {}
    for name, value in pairs:
        stem = name.removesuffix(".lod")
        seen[stem] += stem == name
        outputs[f"{stem}#{seen[stem]}{name[len(stem) :]}" if totals[stem] > 1 else name] = value
    return outputs


def served_name(name: str) -> str:
    """Returns an output's name without the number that `named_apart` may have added."""
    return _ORDINAL.sub("", name) if "#" in name else name


def read_reply(
    decode: Callable[[bytes], Outputs], body: bytes, rows: int, model: Model, advice: str = ""
) -> Outputs:
    """Returns the fetched outputs, or all if none is named, with `rows` rows. Raises Fault.

    `advice` is added to the message if several rows come back as one.
    """
    try:
        outputs = decode(body)
        if model.expected:
            _check_expected(outputs, model, body)
        if type(outputs) is SoundOutputs and not model.fetch:
            return outputs
        if type(outputs) is PlainText and not outputs.keys() <= {*model.fetch}:
            raise ValueError(f"it is not JSON; if text is the answer, set fetch={min(outputs)}")
        if not model.batch_axis:
            outputs = {name: [value] for name, value in outputs.items()}
        names = model.fetch or outputs
        if not outputs or len(outputs) != len(names):
            return _regrouped(outputs, rows, model, advice)
        for name in names:
            value = outputs.get(name)
            if value is None or type(value) is str or len(value) != rows or name.endswith(".lod"):
                return _regrouped(outputs, rows, model, advice)
        return outputs
    except Fault:
        raise
    except Exception as error:  # Whatever a decoder trips over, a plugin's too, is in the reply.
        raise Fault("malformed", f"unreadable reply ({error}): {body[:120]!r}") from error


def _check_expected(outputs: Outputs, model: Model, body: bytes) -> None:
    first = {
        name: rows if isinstance(rows, str) or not model.batch_axis else rows[0]
        for name, rows in outputs.items()
        if rows is not None and len(rows)
    }
    for path, wanted in model.expected.items():
        try:
            found = at_path(first, path)
        except LookupError:
            problem = "is missing"
        else:
            found = found.squeeze().tolist() if isinstance(found, np.ndarray) else found
            if found == wanted and isinstance(found, bool) == isinstance(wanted, bool):
                continue
            problem = f"is {found!r:.80}"
        reply = body[:300].decode(errors="replace")
        raise Fault("server", f"{path} {problem}, but expect.reply has {wanted!r}: {reply}")


def _regrouped(outputs: Outputs, rows: int, model: Model, advice: str) -> Outputs:
    """Does the same more slowly, for sequences, text, paths, extra outputs and wrong replies."""
    present = [name for name, value in outputs.items() if value is not None]
    found: Outputs = {}
    for name in model.fetch:
        if name not in present and name not in map(served_name, present):
            found[name] = _rows_at(name, outputs, present, rows, model)
    for name in present:
        counts = model.fetch_all or not model.fetch or {name, served_name(name)} & {*model.fetch}
        if counts and not name.endswith(".lod"):
            found[name] = _rows_of(outputs, name, rows, model)
    for name, value in found.items():
        if len(value) != rows:
            sent = "1 row" if rows == 1 else f"{rows} rows"
            message = f"output {name!r}: {sent} sent, {len(value)} returned"
            raise Fault("wrong_rows", message + advice * (len(value) == 1))
    if not found:
        raise Fault("missing_output", "the reply has no outputs")
    return OutputsWithUsage.of(found, outputs.usage) if type(outputs) is OutputsWithUsage else found


def _rows_at(path: str, outputs: Outputs, present: Sequence[str], rows: int, model: Model) -> Any:
    name = max((name for name in present if path.startswith(f"{name}.")), key=len, default=None)
    try:
        if name is None:
            raise LookupError(f"the reply has {', '.join(present) or 'none'}")
        return [at_path({name: row}, path) for row in _rows_of(outputs, name, rows, model)]
    except LookupError as error:
        raise Fault("missing_output", f"output {path!r} is missing; {error}") from None


def _rows_of(outputs: Outputs, name: str, rows: int, model: Model) -> Any:
    value = outputs[name]
    if isinstance(value, str):
        return value.split(model.batch_separator) if rows > 1 else [value]
    if f"{name}.lod" in outputs and model.batch_axis:
        return split_sequences(value, outputs[f"{name}.lod"])
    if rows == 1 != len(value) and isinstance(value, list) and {*map(type, value)} == {dict}:
        return [value]  # Paddle's detectors print one image's boxes with no list around them.
    return value


def split_sequences(steps: Any, offsets: Any) -> list[Any]:
    """Cuts sequences that lie end to end at a lod's offsets."""
    bounds = [int(offset) for offset in np.ravel(offsets)]
    total = bounds[-1] if bounds else 0
    # Paddle may shape the steps as a row for each sample, when their number happens to allow it.
    if total and len(bounds) - 1 == len(steps) != total and np.size(steps) % total == 0:
        steps = np.reshape(steps, (total, -1))
    if bounds[:1] != [0] or total != len(steps) or bounds != sorted(bounds):
        raise ValueError(f"the lod {bounds[:8]} doesn't fit {len(steps)} steps")
    return [steps[start:end] for start, end in pairwise(bounds)]
