"""Names the curves in a run's logs, and picks for each the one source that has the most of it."""

import math
import os
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from runner.curves.log_file import LogFile
from runner.curves.reader import Point
from runner.storage.curves import Number


@dataclass(eq=False)
class LogSeries:
    """The files that continue each other's curves, oldest first."""

    kind: type
    series: Path
    files: list[LogFile] = field(default_factory=list)
    names: dict[str, str] = field(default_factory=dict)
    """The run's name for each name in the files."""

    @cached_property
    def steps(self) -> Counter[str]:
        """How many steps each name has. A file of predictions has many points, but at one step."""
        steps, last = Counter[str](), dict[str, Number]()
        for block in (block for file in self.files for block in file.points()):
            for name, step, _ in block:
                steps[name] += last.get(name) != step
                last[name] = step
        return steps

    def points(self, wanted: Collection[str]) -> Iterator[list[Point]]:
        """Yields these curves, without the points that a resumed training logged again."""
        ends: list[dict[str, Number]] = []
        later: dict[str, Number] = {}
        for file in reversed(self.files):
            # One that starts from the beginning again is another training, and replaces nothing.
            ends.append({n: later[n] for n, s in file.first_steps.items() if later.get(n, s) > s})
            later |= file.first_steps
        for file, end in zip(self.files, reversed(ends), strict=True):
            for block in file.points() if any(name in wanted for name in file.counts) else ():
                yield [
                    (self.names[name], step, value)
                    for name, step, value in block
                    if name in wanted and step < end.get(name, math.inf)
                ]


def sources_of(files: Iterable[LogFile], own_folder: Path) -> list[LogSeries]:
    """Groups the files that have points, and names their curves."""
    grouped: dict[tuple[type, Path], LogSeries] = {}
    for file in files:
        if file.counts:
            key = type(file.reader), file.reader.series
            source = grouped.setdefault(key, LogSeries(*key))
            source.files.append(file)
            if file.reader.is_snapshot:
                source.files = [max(source.files, key=lambda each: each.modified_ns)]
    sources = list(grouped.values())
    for kind in {source.kind for source in sources}:
        _name([source for source in sources if source.kind is kind], own_folder)
    usual = {
        other: name
        for source in sources
        for name in source.names.values()
        for other in source.files[0].reader.other_names(name)
    }
    for source in sources:
        source.names = {own: usual.get(name, name) for own, name in source.names.items()}
    return sources


def fullest(sources: Sequence[LogSeries]) -> dict[str, tuple[LogSeries, str]]:
    """Returns each curve's source and its name there. Of two that are as full, the first wins."""
    chosen: dict[str, tuple[LogSeries, str]] = {}
    for source in sources:
        for own, name in source.names.items():
            if name not in chosen or source.steps[own] > chosen[name][0].steps[chosen[name][1]]:
                chosen[name] = source, own
    return chosen


def _name(sources: list[LogSeries], own_folder: Path) -> None:
    """Puts in front of names what tells apart the sources of one format."""
    names = [dict.fromkeys(n for file in each.files for n in file.counts) for each in sources]
    having = Counter(name for each in names for name in each)
    by_folder = sources[0].files[0].reader.names_by_folder
    # The working folder has another name in each run.
    paths = [Path(str(each.series).replace(str(own_folder), "/files", 1)) for each in sources]
    if not by_folder:
        has_one_name = len({path.name for path in paths}) == 1
        paths = [path.parent if has_one_name else path.with_suffix("") for path in paths]
    top = os.path.commonpath(paths)
    for source, own, path in zip(sources, names, paths, strict=True):
        prefix = "".join(f"{part}/" for part in path.relative_to(top).parts)
        source.names = {name: prefix * (by_folder or having[name] > 1) + name for name in own}
