"""From samples to the typed arrays of a batch."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import accumulate
from math import prod
from typing import Any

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
    if isinstance(samples[0][name], Review):
        return Variable(name, name, "int64", (1,), lod=True)
    lod = f"{name}.lod" in samples[0]
    dtype = "bool"
    for sample in samples:
        kinds = _leaf_types(sample[name])
        if str in kinds or float in kinds:
            return Variable(name, name, "str" if str in kinds else "float32", lod=lod)
        if kinds != {bool}:
            dtype = "int64"
    return Variable(name, name, dtype, lod=lod)


def _leaf_types(value: Any) -> set[type]:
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


def _typed(variable: Variable, value: Any) -> NDArray[Any]:
    name, dtype = variable.alias, variable.dtype
    if isinstance(value, Review):
        return np.array(value.line, dtype=object) if dtype == "str" else np.array(value.ids, dtype)
    try:
        if dtype == "str":
            if _leaf_types(value) - {str}:
                raise ValueError("it holds more than text")
            return np.array(value, dtype=object)
        if isinstance(value, str):  # A pipeline's text row, such as "0.1, 0.2", for the model.
            value = [float(word) for word in value.replace(",", " ").split()]
        given = np.array(value)
        if given.dtype.kind not in "biuf":
            raise ValueError("it holds more than numbers")
    except ValueError as error:
        raise ValueError(f"{name!r} is no {dtype} tensor: {error}") from error
    with np.errstate(all="ignore"):
        array = given.astype(dtype)
    if not (np.isfinite(array).all() if array.dtype.kind == "f" else (array == given).all()):
        raise ValueError(f"{name!r} holds a value that {dtype} can't represent")
    return array
