"""When an open loop's requests are due."""

import random
from collections.abc import Iterator

from runner_tasks.serving_bench.generator.orders import Open, Place


def due_times(load: Open, place: Place) -> Iterator[float]:
    """One stream's share of the load, in seconds from the start."""
    if load.arrival == "constant":
        return (number / load.rate for number in range(place.index, load.requests, place.among))
    generator = random.Random(f"{load.seed} {place.index}")
    return _poisson(place.share(load.requests), load.duration, generator)


def _poisson(count: int, duration: float, generator: random.Random) -> Iterator[float]:
    """A Poisson process given its count, so that even a short run has the rate it was asked for.

    Those are `count` uniform times in order: each is the least of the ones still to come.
    """
    remaining = duration
    for left in range(count, 0, -1):
        remaining *= generator.random() ** (1 / left)
        yield duration - remaining
