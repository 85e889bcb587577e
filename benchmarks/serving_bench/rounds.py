"""Runs clients in turns, and prints their figures side by side."""

import json
from collections.abc import Callable, Mapping
from pathlib import Path
from statistics import median

from benchmarks.timing import Timing, measure
from tests.support import RUNNER


def bench(
    folder: Path, *keys: str, before: tuple[str, ...] = (RUNNER,)
) -> tuple[dict[str, float], Timing]:
    """Runs serving_bench, and returns its metrics and what it cost."""
    timing = measure([*before, "task=serving_bench", f"outputs={folder / 'outputs'}", *keys])
    return json.loads(Path(timing.stdout.strip(), "run.json").read_text())["metrics"], timing


def compare(
    title: str, contenders: Mapping[str, Callable[[], float]], count: int, digits: int = 0
) -> None:
    """Prints medians over the rounds. Ratios are to the first contender within the same round."""
    rounds = [[figure() for figure in contenders.values()] for _ in range(count)]
    print(f"\n{title}")
    for index, name in enumerate(contenders):
        ratios = [figures[index] / figures[0] for figures in rounds]
        middle = median(figures[index] for figures in rounds)
        spread = f"({min(ratios):.2f} to {max(ratios):.2f})"
        print(f"{name:32}{middle:10,.{digits}f}  {median(ratios):6.2f}× {spread}", flush=True)
