"""The axes of a chart: where a value lies between the ends, and which ticks to label."""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

_LARGEST = 1e300
_MOST_NAMES = 12


@dataclass(frozen=True)
class Axis:
    place: Callable[[Any], float]
    """Takes a value to between 0 and 1."""
    ticks: Sequence[tuple[float, str]]
    """The place and the text of each."""


def is_numeric(values: Iterable[object]) -> bool:
    return all(type(value) in (int, float) for value in values)


def axis_of(values: Sequence[Any], margin: float = 0.05, log: bool = False) -> Axis:
    """Returns an axis that fits these numbers or names, with a margin as a share of their range."""
    if not is_numeric(values):
        return name_axis(values)
    low, high = _bounded(min(values)), _bounded(max(values))
    if log and 0 < low < high / 6:
        place = _fit(math.log10(low), math.log10(high), margin)
        ticks = _log_ticks(low, high)
        axis = _ticked(lambda value: place(math.log10(_bounded(value))), ticks)
    else:
        if high - low <= max(abs(high) * 1e-10, 1 / _LARGEST):
            room = abs(high) / 10 if abs(high) > 1 / _LARGEST else 1
            low, high = low - room, high + room
        place, room = _fit(low, high, margin), (high - low) * margin
        ticks = _round_ticks(low - room, high + room, all(type(each) is int for each in values))
        axis = _ticked(lambda value: place(_bounded(value)), ticks)
    return axis


def swept_axis(values: Sequence[Any], margin: float = 0.05, log: bool = False) -> Axis:
    """Returns an axis with its ticks on the values themselves, if those are few and far apart."""
    axis = axis_of(values, margin, log)
    distinct = sorted(set(values)) if is_numeric(values) else []
    if 0 < len(distinct) <= 7 and all(abs(each) < _LARGEST for each in distinct):
        own = _ticked(axis.place, distinct)
        if all(b[0] - a[0] > 0.014 * len(a[1] + b[1]) for a, b in pairwise(own.ticks)):
            return own
    return axis


def name_axis(values: Sequence[Any]) -> Axis:
    names = list(dict.fromkeys(values))
    places = {name: (index + 0.5) / len(names) for index, name in enumerate(names)}
    shown = names[:: math.ceil(len(names) / _MOST_NAMES)]
    return Axis(places.__getitem__, [(places[name], str(name)) for name in shown])


def _fit(low: float, high: float, margin: float) -> Callable[[float], float]:
    return lambda value: ((value - low) / (high - low) + margin) / (1 + 2 * margin)


def _bounded(value: float) -> float:
    """Keeps the difference of two values from overflowing."""
    return max(-_LARGEST, min(_LARGEST, value))


def _round_ticks(low: float, high: float, whole: bool) -> list[float]:
    """Returns two to seven multiples of 1, 2 or 5 times a power of ten."""
    power = 10.0 ** math.floor(math.log10((high - low) / 6))
    step = next(each * power for each in (1, 2, 5, 10) if each * power * 6 >= high - low)
    step = max(step, 1) if whole else step
    return [n * step for n in range(math.ceil(low / step), math.floor(high / step) + 1)]


def _log_ticks(low: float, high: float) -> list[float]:
    powers = range(math.floor(math.log10(low)), math.ceil(math.log10(high)) + 1)
    ticks = [each * 10.0**power for power in powers for each in (1, 2, 5)]
    return ticks if high < 100 * low else ticks[:: 3 * math.ceil(len(powers) / 8)]


def _ticked(place: Callable[[Any], float], ticks: Sequence[float]) -> Axis:
    inside = [tick for tick in ticks if -1e-9 <= place(tick) <= 1 + 1e-9]
    return Axis(place, [(place(tick), _tick_text(tick)) for tick in inside])


def _tick_text(value: float) -> str:
    """Returns all the digits of a round number, without the noise of binary fractions."""
    full = f"{value + 0.0:,.13g}"
    for size, suffix in ((1e9, "G"), (1e6, "M"), (1e3, "k")):
        if max(size, 1e5) <= abs(value) < 1e12:
            return min(full, f"{value / size:.13g}{suffix}", key=len)
    return full
