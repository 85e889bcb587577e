"""Gives each run, or each group of seeds, its words and its colour for all of a view's charts."""

import zlib
from collections.abc import Sequence
from dataclasses import dataclass

from runner.reports.comparison import Comparison
from runner.storage.ranking import is_seed
from runner.storage.record import Record

# Each stands out on white and on near-black.
_COLOURS = ("#3b82f6", "#f97316", "#10b981", "#a855f7", "#ca9a04", "#06b6d4", "#ec4899", "#6aa80f")


@dataclass(frozen=True)
class LegendEntry:
    runs: list[Record]
    label: str
    colour: str


def compared(runs: Sequence[Record]) -> Comparison:
    """Leaves out the words of one script's command line where its settings say the same."""
    comparison = Comparison.of(runs)
    scripts = {run.program and "options" in run.program and run.program["words"][0] for run in runs}
    if comparison.settings and len(scripts) == 1 and all(scripts):
        comparison.code.pop("program", None)
    return comparison


def legend_of(runs: Sequence[Record], bands: bool = False) -> list[LegendEntry]:
    """With `bands`, runs that differ in nothing but their seeds share an entry."""
    if not runs:
        return []
    runs = sorted(runs, key=lambda run: (run.started.timestamp(), run.name))
    comparison = compared(runs)
    for seed in list(filter(is_seed, comparison.settings)) if bands else ():
        del comparison.settings[seed]
    groups: dict[object, list[int]] = {}
    for place, run in enumerate(runs):
        marks = run.task, *(row[place] for row in comparison.telling.values())
        groups.setdefault(marks if bands else place, []).append(place)
    colours = _colours_of([runs[first] for first, *_ in groups.values()])
    return [
        LegendEntry(
            [runs[place] for place in places],
            comparison.label(places[0], f"{len(places)} runs" if places[1:] else ""),
            colour,
        )
        for places, colour in zip(groups.values(), colours, strict=True)
    ]


def _colours_of(runs: Sequence[Record]) -> list[str]:
    """A run's colour follows from its name, unless one before it has taken that."""
    taken: list[str] = []
    for run in runs:
        own = zlib.crc32(run.task.encode(errors="replace")) + int(run.path.name[1:])
        palette = (_COLOURS[(own + n) % len(_COLOURS)] for n in range(len(_COLOURS)))
        # Past the palette, the golden angle keeps neighbours apart.
        other = f"hsl({len(taken) * 137.5 % 360:.0f}, 55%, 55%)"
        taken.append(next((each for each in palette if each not in taken), other))
    return taken
