"""From samples to the typed arrays of a batch."""

from base64 import b64encode
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import accumulate
from math import prod
from typing import Any

import msgspec
import numpy as np
from numpy.typing import NDArray

from runner_tasks.serving.imdb import Review
from runner_tasks.serving.scheme import Sample, Variable


@dataclass(frozen=True)
class Tensor:
    """One input of a batch."""

    variable: Variable
    array: NDArray[Any]
    lod: tuple[int, ...] = ()


def infer_inputs(samples: Sequence[Sample]) -> dict[str, Variable]:
    """Returns each input's type as the whole data set suggests it, so that all batches agree."""
    return {name: _inferred(name, samples) for name in samples[0] if not name.endswith(".lod")}


def _inferred(name: str, samples: Sequence[Sample]) -> Variable:
    if isinstance(first := samples[0][name], Review):
        return Variable(name, name, "int64", (1,), lod=True)
    lod = f"{name}.lod" in samples[0]
    if isinstance(first, np.ndarray):
        return Variable(name, name, first.dtype.name)
    dtype = "bool"
    for sample in samples:
        kinds = _leaf_types(sample[name])
        if kinds & {str, bytes, float}:
            return Variable(name, name, "str" if kinds & {str, bytes} else "float32", lod=lod)
        if kinds != {bool}:
            dtype = "int64"
    return Variable(name, name, dtype, lod=lod)


def _leaf_types(value: Any) -> set[type]:
    if isinstance(value, np.ndarray):
        value = value.tolist()
    if not isinstance(value, list):
        return {type(value)}
    kinds = set(map(type, value))
    return set().union(*map(_leaf_types, value)) if list in kinds else kinds


def stack(variable: Variable, batch: Sequence[Sample]) -> Tensor:
    """Stacks the samples on a new first axis, or joins them with a lod. Raises ValueError."""
    name = variable.alias
    if any(len(sample.get(f"{name}.lod", (0, 0))) != 2 for sample in batch):
        raise ValueError(f"{name}.lod must be [0, length]: a line is one sample")
    arrays = [_typed(variable, sample[name]) for sample in batch]
    step = variable.shape if min(variable.shape, default=0) > 0 else None
    if variable.lod or isinstance(batch[0][name], Review):
        arrays = [array if array.ndim > 1 else array.reshape(-1, *step or (1,)) for array in arrays]
        return Tensor(variable, np.concatenate(arrays), (0, *accumulate(map(len, arrays))))
    if step:
        arrays = [array.reshape(step) if array.size == prod(step) else array for array in arrays]
    if len(shapes := {array.shape for array in arrays}) > 1:
        raise ValueError(
            f"samples of {name!r} differ in shape, {' and '.join(map(str, sorted(shapes)[:2]))}; "
            "pad them, or declare a lod tensor in client_conf"
        )
    return Tensor(variable, np.stack(arrays))


def stack_all(inputs: Mapping[str, Variable], batch: Sequence[Sample]) -> list[Tensor]:
    return [stack(variable, batch) for variable in inputs.values()]


def without_batch_axis(tensor: Tensor) -> NDArray[Any]:
    """Returns a batch's only sample, with as many axes as its variable declares."""
    shape = tensor.array.shape[1:]
    return tensor.array.reshape((1,) * (len(tensor.variable.shape) - len(shape)) + shape)


def takes_batches(inputs: Sequence[Variable], sample: Sample) -> bool:
    """Says whether inputs, declared with all their axes, have a free first one for the samples."""
    for one in inputs:
        value = sample.get(one.alias, next(iter(sample.values())))
        given, step = np.shape(np.array(value, dtype=object)), one.shape[1:]
        is_row = len(given) < len(one.shape) or (step and prod(given) == prod(step))
        if one.shape[:1] != (-1,) or not is_row:
            return False
    return True


def _typed(variable: Variable, value: Any) -> NDArray[Any]:
    name, dtype = variable.alias, variable.dtype
    if isinstance(value, Review):
        return np.array(value.line, dtype=object) if dtype == "str" else np.array(value.ids, dtype)
    if isinstance(value, bytes) and dtype == "uint8":  # An encoded image, as DALI takes it.
        return np.frombuffer(value, dtype)
    if isinstance(value, bytes) and dtype != "str":
        advice = "give arrays, such as a cv_augment run"
        raise ValueError(f"{name!r} is a {dtype} tensor, but the sample is a file; {advice}")
    try:
        if dtype == "str":
            if _leaf_types(value) - {str, bytes}:
                raise ValueError("it holds more than text")
            return np.array(value, dtype=object)
        if isinstance(value, str):  # A pipeline's text row, such as "0.1, 0.2", for the model.
            value = [float(word) for word in value.replace(",", " ").split()]
        given = np.asarray(value)
        if given.dtype.kind not in "biuf":
            raise ValueError("it holds more than numbers")
    except ValueError as error:
        raise ValueError(f"{name!r} is no {dtype} tensor: {error}") from error
    with np.errstate(all="ignore"):
        array = given.astype("float32" if dtype == "bfloat16" else dtype, copy=False)
    kept = np.isfinite(array) == np.isfinite(given) if array.dtype.kind == "f" else array == given
    if not kept.all():
        raise ValueError(f"{name!r} holds a value that {dtype} can't represent")
    return array


def to_bfloat16(array: NDArray[np.float32]) -> NDArray[np.uint16]:
    """Returns the bits of the nearest bfloat16 values, ties going to the even one."""
    bits = np.ascontiguousarray(array).view(np.uint32)
    rounded = (bits + 0x7FFF + (bits >> 16 & 1)) >> 16
    return np.where(np.isnan(array), 0x7FC0, rounded).astype(np.uint16)


def from_bfloat16(bits: NDArray[Any]) -> NDArray[np.float32]:
    return (bits.astype(np.uint32) << 16).view(np.float32)


def as_text(value: str | bytes) -> str:
    """Returns text as it is, and bytes as base64."""
    return value if isinstance(value, str) else b64encode(value).decode()


def text_or_base64(content: bytes) -> str:
    """Returns UTF-8 as its text, and other bytes as base64."""
    try:
        return content.decode()
    except UnicodeDecodeError:
        return as_text(content)


def dump_json(value: Any) -> bytes:
    """Encodes JSON, with bytes as base64 and arrays as lists."""
    return msgspec.json.encode(value, enc_hook=lambda array: array.tolist())
