"""Which rate to try next in the search for the highest that holds a bound."""

from collections.abc import Mapping
from math import sqrt

from runner_tasks.serving_bench.settings import MAX_RATE

PRECISION = 1.05
FEWEST_REQUESTS = 10
_BOUNDS_IN_A_STEP = 20


def step_seconds(duration: float, bound_ms: float) -> float:
    """Returns a time in which the queue of a rate that is 5% too high will break the bound."""
    return max(duration, _BOUNDS_IN_A_STEP * bound_ms / 1000)


def next_rate(held: Mapping[float, bool], lowest: float) -> float | None:
    """Doubles until a rate fails, or quarters until one holds, then bisects. None at the end."""
    good = max((rate for rate in held if held[rate]), default=None)
    bad = min((rate for rate in held if not held[rate]), default=None)
    if good and bad:
        return _tidy(sqrt(good * bad)) if bad > PRECISION * good else None
    if good:
        return _tidy(2 * good) if 2 * good <= MAX_RATE else None
    assert bad
    return first_rate(bad / 4, lowest) if bad > _tidy(lowest) else None


def first_rate(guess: float, lowest: float) -> float:
    return _tidy(min(max(guess, lowest), MAX_RATE))


def _tidy(rate: float) -> float:
    return float(f"{rate:.3g}")
