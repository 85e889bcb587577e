"""Holds one row of an answer against the truth."""

from contextlib import suppress
from typing import Any

import numpy as np
from numpy.typing import NDArray


class Mismatch(Exception):
    """Why a row is wrong, and by how much where that is a number."""

    def __init__(self, message: str, error: float | None = None) -> None:
        super().__init__(message)
        self.error = error


def values_of(row: Any) -> NDArray[Any]:
    """Finite numbers or text, without axes of length one, so that 2.5 and [2.5] are the same."""
    try:
        array = np.squeeze(np.array(row))
    except ValueError:
        raise Mismatch("is not a rectangular array") from None
    if array.dtype.kind in "OU":
        array = np.squeeze(np.array(row, dtype=object))
        if all(isinstance(value, str) for value in array.flat):
            return array
        if any(value is None for value in array.flat):
            raise Mismatch("holds null, which is how JSON writes nan")
        odd = [value for value in array.flat if not isinstance(value, int | float)]
        raise Mismatch(f"holds {odd[0]!r:.60} among numbers" if odd else "holds a huge integer")
    if array.dtype.kind not in "biuf":
        raise Mismatch(f"has the unsupported type {array.dtype}")
    if not (finite := np.isfinite(array)).all():
        raise Mismatch(f"is not finite: it holds {array[~finite].flat[0]}")
    return array


def check_form(row: Any) -> None:
    """For a row that has no truth. Raises Mismatch."""
    _as_numbers(values_of(row))


def _as_numbers(array: NDArray[Any]) -> NDArray[Any]:
    """A pipeline's batch may come as `2.5;nan`, which only the truth can tell from text."""
    if array.dtype == object:
        with suppress(ValueError):
            return values_of(array.astype(float))
    return array


def error_of(row: Any, truth: Any, tolerance: float) -> float:
    """The largest absolute difference. Nothing is broadcast. Raises Mismatch."""
    got, wanted = values_of(row), values_of(truth)
    if wanted.dtype != object:
        got = _as_numbers(got)
    if got.shape != wanted.shape:
        raise Mismatch(f"has the shape {got.shape or (1,)}, but the truth {wanted.shape or (1,)}")
    got, wanted = got.ravel(), wanted.ravel()
    if not got.size:
        return 0.0
    if object in (got.dtype, wanted.dtype):
        for value, true in zip(got.tolist(), wanted.tolist(), strict=True):
            # A pipeline's lone `1` is read as a number, though it may be a label.
            if true not in (value, str(value)):
                raise Mismatch(f"is {value!r:.80}, but the truth is {true!r:.80}")
        return 0.0
    # Floats would round large integers together, and unsigned ones would wrap.
    exact = float if "f" in (got.dtype.kind, wanted.dtype.kind) else object
    with np.errstate(over="ignore"):
        errors = np.abs(got.astype(exact) - wanted.astype(exact))
    worst = int(errors.argmax())
    if (error := float(errors[worst])) > tolerance:
        where = f" at index {worst}" if got.size > 1 else ""
        raise Mismatch(
            f"is {got[worst]}{where}, but the truth is {wanted[worst]}: "
            f"off by {error:.3g}, over tolerance={tolerance:g}",
            error,
        )
    return error
