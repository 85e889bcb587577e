"""The one way to find runs. Every answer is read from the run directories, or checked by them."""

import math
import os
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import repeat
from pathlib import Path
from typing import Any, Self

from runner.errors import Refused, nearest
from runner.storage import catalog
from runner.storage.catalog import Block, StepBlock, TaskFolder
from runner.storage.columns import LastValues
from runner.storage.directory import VERSION, default_outputs, point_link, tagged_version
from runner.storage.extremes import split_extreme
from runner.storage.found import as_metrics
from runner.storage.index import Index
from runner.storage.query import MISSING, Query, RunColumns
from runner.storage.record import LIVE, Record
from runner.storage.rows import Runs
from runner.storage.stats import Stat, has_changed, is_settled, stat_of
from runner.storage.sweep import Sweep
from runner.task.outputs import NOT_TASKS
from runner.terminal import warn


class Store:
    """The runs and sweeps under one outputs root."""

    def __init__(self, outputs: str | os.PathLike[str], quiet: bool = False) -> None:
        """A `quiet` one prints no warning. A damaged record never hides another."""
        self.outputs, self._quiet = Path(outputs), quiet
        self.damaged: dict[Path, str] = {}
        """What is wrong with each record that it has had to leave out."""
        self.warnings: list[str] = []
        """What the queries that it has answered may not have meant."""
        self._steps: dict[str, tuple[Stat | None, list[StepBlock]]] = {}

    @classmethod
    def holding(cls, directory: Path) -> Self:
        """Returns the store that a run's or a sweep's directory lies in."""
        return cls(directory.parent.parent)

    def tasks(self, task: str | None = None) -> list[str]:
        """Returns the name of every task's folder, or of the one that is named."""
        folders = filter(Path.is_dir, self.outputs.iterdir()) if self.outputs.is_dir() else []
        known = sorted(f.name for f in folders if f.name[0] != "." and f.name not in NOT_TASKS)
        if task is not None and (task := task.rstrip("/")) not in known:
            advice = nearest(task, known, "give another root with --outputs")
            raise Refused(f"{self.outputs} has no runs of {task}; {advice}")
        return known if task is None else [task]

    def versions(self, task: str) -> Iterator[Path]:
        """Yields the directory of each of a task's runs, or of each of "sweeps", newest first."""
        folder = self.outputs / task
        return (folder / name for name in self._listing(task).versions())

    def latest(self, task: str) -> Path | None:
        """Returns the newest run that succeeded. A copy may have lost the link that says so."""
        return next(filter(succeeded, self.versions(task)), None)

    def tags(self, task: str) -> dict[str, str]:
        """Returns the version that each of a task's tags points to."""
        links = (self.outputs / task / name for name in self._listing(task).links)
        return {link.name: version for link in links if (version := tagged_version(link))}

    def locate(self, name: str) -> Path:
        """Returns the run or sweep that a path, `TASK/v0003`, `TASK/latest` or `TASK/TAG` means."""
        for path in (Path(name), self.outputs / name):
            folder = Path(pin(str(path)))
            if any(os.path.exists(folder / file) for file in ("run.json", "sweep.json")):  # noqa: PTH110
                return folder
        known = [f"{path.parent.name}/{tag}" for tag in self.holding(path).tags(path.parent.name)]
        advice = nearest(name, known, "`runner ls` lists the runs")
        raise Refused(f"there is no run {name!r} here or in {self.outputs}; {advice}")

    def get(self, name: str) -> Record | Sweep:
        folder = self.locate(name)
        return self._load(folder) if (folder / "run.json").exists() else Sweep.load(folder)

    def run(self, name: str) -> Record:
        if isinstance(found := self.get(name), Sweep):
            raise Refused(f"{name} is a sweep; `runner show {name}` lists its runs")
        return found

    def recorded(self, name: str) -> Record:
        """Returns a run by the name under which another of this root refers to it."""
        if not (path := self.outputs / name).exists():
            raise Refused(f"the run {name} is gone")
        return self._load(path)

    def runs(self, task: str | None = None, query: Query | None = None) -> list[Record]:
        """Returns the runs that answer a query; by default all, newest first."""
        query, tasks = query or Query(), self.tasks(task)
        if query == Query():
            found = (self._readable(run) for each in tasks for run in self.versions(each))
            return sorted(filter(None, found), key=lambda r: r.started.timestamp(), reverse=True)
        return self.page(tasks, query)[0]

    def page(self, tasks: Sequence[str], query: Query, skip: int = 0) -> tuple[list[Record], int]:
        """Returns the runs that answer a query after the first `skip`, and how many match it."""
        for quick in (True, False) if not query.names else (False,):
            places, table = self._table(tasks, query.columns, quick)
            chosen = (matching := query.answer(table))[skip:][: query.limit]
            runs = [self._readable(Path(*places[place])) for place in chosen]
            started = [table.columns["started"][place] for place in chosen]
            if [run and run.started.timestamp() for run in runs] == started:
                break
        return list(filter(None, runs)), len(matching)

    def derived_from(self, name: str) -> list[str]:
        """Returns the names of the runs that read or resumed this one, or have it as a step."""
        places, table = self._table(self.tasks(), {"started", "sources"}, quick=True)
        pairs = zip(places, table.columns["sources"], strict=True)
        return [f"{folder.name}/{version}" for (folder, version), each in pairs if name in each]

    def ids(self, task: str) -> dict[str, Path]:
        """Returns the directory of each of a task's runs, or of each of "sweeps", by its id."""
        if task == "sweeps":
            return {sweep.id: sweep.path for sweep in self.sweeps()}
        places, table = self._table([task], {"id", "started"}, quick=False)
        return {id_: Path(*place) for id_, place in zip(table.columns["id"], places, strict=True)}

    def sweeps(self) -> Iterator[Sweep]:
        """Yields the sweeps, newest first."""
        for folder in self.versions("sweeps"):
            try:
                yield Sweep.load(folder)
            except Refused as refusal:
                self._report(folder, refusal)

    def steps(self, task: str, **fields: Any) -> Iterator[Path]:
        """Yields, newest first, the runs whose keys may have these values in `STEP_FIELDS`."""
        wanted = catalog.step_columns(fields, fields)
        for block in self._step_blocks(task):
            for name in sorted({*block.having(wanted), *block.unread}, reverse=True):
                yield self.outputs / task / name

    def update_latest(self, ended: Path) -> None:
        """Points `latest` at the newest run that succeeded, and looks again in case of a race."""
        link = ended.with_name("latest")
        while True:
            current = link.readlink().name if link.is_symlink() else ""
            if VERSION.fullmatch(current) and succeeded(ended.with_name(current)):
                newest = next(filter(succeeded, _versions_after(current, ended)), None)
            else:
                newest = self.latest(ended.parent.name)
            if newest is None:
                return
            point_link("latest", newest)

    def _listing(self, task: str) -> TaskFolder:
        with Index(self.outputs) as index:
            return catalog.listing_of(self._real(task), index)

    def _real(self, task: str) -> Path:
        return Path(os.path.realpath(self.outputs / task))

    def _blocks(self, task: str, quick: bool) -> Iterator[Block]:
        with Index(self.outputs) as index:
            listing = catalog.listing_of(folder := self._real(task), index)
            yield from catalog.blocks_of(folder, listing, index, quick)

    def _table(
        self, tasks: Sequence[str], wanted: set[str], quick: bool
    ) -> tuple[list[tuple[Path, str]], RunColumns]:
        """Returns the folder and version of each readable run, and these columns of them."""
        places: list[tuple[Path, str]] = []
        columns: dict[str, list[Any]] = {column: [] for column in wanted}
        for task in tasks:
            folder, tags = self._real(task), {}
            if "tag" in wanted:
                tags = {path.name: names for path, names in self._tagged(task).items()}
            for block in self._blocks(task, quick):
                cells = {column: block.cells(column) for column in wanted}
                for run in filter(None, (self._readable(folder / each) for each in block.unread)):
                    # No live run is indexed, so this column takes no reading of the others.
                    values = catalog.columns_of(run) | {"live": run.status in LIVE}
                    for column in wanted & values.keys():
                        cells[column][run.path.name] = values[column]
                for column in wanted:
                    self._add_extremes(folder, block, column, cells[column])
                readable = list(filter(cells["started"].__contains__, block.versions))
                if "tag" in wanted:
                    cells["tag"] = {name: tags.get(name) for name in readable}
                places += zip(repeat(folder), readable)
                for column, values_so_far in columns.items():
                    if filled := cells[column]:
                        values_so_far += map(filled.get, readable, repeat(MISSING))
                    else:
                        values_so_far += [MISSING] * len(readable)
        return places, RunColumns(columns, lambda: self._names(tasks), self._warn)

    def _warn(self, text: str) -> None:
        self.warnings.append(text)
        if not self._quiet:
            warn(text)

    def _add_extremes(self, folder: Path, block: Block, column: str, cells: catalog.Cells) -> None:
        """Fills a column such as `metrics.max(acc)` for the runs whose records don't state it."""
        kind, _, name = column.partition(".")
        way, curve = split_extreme(name)
        if kind == "metrics" and way:
            for version in {*block.cells(f"metrics.{curve}"), *block.unread} - cells.keys():
                with suppress(Refused, OSError):
                    if (value := Record.load(folder / version).metric(name)) is not None:
                        cells[version] = value

    def _names(self, tasks: Sequence[str]) -> list[str]:
        columns: set[str] = set()
        for task in tasks:
            for block in self._blocks(task, quick=True):
                columns.update(block.column_names())
                for name in block.unread:
                    with suppress(Refused):
                        columns.update(catalog.columns_of(self.recorded(f"{task}/{name}")))
        pairs = (column.partition(".") for column in columns)
        return sorted({name for kind, _, name in pairs if kind in ("metrics", "settings")})

    def _step_blocks(self, task: str) -> list[StepBlock]:
        """Returns the task's steps, which are gathered again only when its folder has changed."""
        stat = stat_of(self.outputs / task)
        if task in self._steps and not has_changed(self._steps[task][0], stat):
            return self._steps[task][1]
        is_lasting = stat and stat.ctime_ns and is_settled(stat.ctime_ns)
        blocks = list(map(StepBlock, self._blocks(task, quick=True)))
        if is_lasting:
            self._steps[task] = stat, blocks
        return blocks

    def _tagged(self, task: str) -> dict[Path, list[str]]:
        tagged: dict[Path, list[str]] = {}
        for name, version in self.tags(task).items():
            tagged.setdefault(self.outputs / task / version, []).append(name)
        return tagged

    def _readable(self, directory: Path) -> Record | None:
        try:
            return self._load(directory)
        except Refused as refusal:
            self._report(directory, refusal)
            return None

    def _report(self, directory: Path, refusal: Refused) -> None:
        with suppress(OSError):  # It has just been pruned.
            if any(directory.iterdir()):  # An empty one is only claimed.
                self.damaged[directory] = str(refusal)
                if not self._quiet:
                    warn(str(refusal))

    def _load(self, directory: Path) -> Record:
        """Reads a run. One that is live or was killed has its curves' last values as metrics."""
        run = Record.load(directory)
        if run.ended or not run.curves:
            return run
        with Index(self.outputs) as index, suppress(OSError):
            key = str(file := run.path / run.curves)
            earlier = index.get(key, run.id, LastValues) or LastValues()
            if (last := earlier.continued(file)) != earlier:
                index.put(key, run.id, last)
            finite = {
                name: v for name, v in last.values.items() if v is not None and abs(v) < math.inf
            }
            return replace(run, metrics=as_metrics(finite, run.found, run.settings) | run.metrics)
        return run


def runs(
    task: str | None = None,
    *,
    where: str | Sequence[str] = (),
    sort: str | Sequence[str] = (),
    outputs: str | os.PathLike[str] | None = None,
) -> Runs:
    """Returns the records that `runner ls` would list, with `where` and `sort` as it takes them."""
    conditions, orders = ([each] if isinstance(each, str) else [*each] for each in (where, sort))
    store = Store(os.path.expanduser(outputs or default_outputs()))  # noqa: PTH111
    return Runs(store.runs(task, Query(tuple(conditions), tuple(orders))))


def pin(path: str) -> str:
    """Returns `path` with `latest` and any tag replaced by the version that it means now."""
    parts = path.split("/")
    for place, part in enumerate(parts):
        here = Path("/".join(parts[: place + 1]))
        with suppress(OSError, ValueError):
            if part != "latest":
                parts[place] = (part and tagged_version(here)) or part
            elif newest := Store((folder := here.parent.resolve()).parent).latest(folder.name):
                parts[place] = newest.name
    return "/".join(parts)


def tags_of(records: Iterable[Record]) -> dict[Path, list[str]]:
    """Returns the tags in these runs' folders, by the path of the run that has them."""
    tags: dict[Path, list[str]] = {}
    for folder in {record.path.parent for record in records}:
        tags |= Store(folder.parent)._tagged(folder.name)
    return tags


def load(directory: Path) -> Record | Sweep:
    """Reads whichever of the two a directory holds."""
    return Record.load(directory) if (directory / "run.json").exists() else Sweep.load(directory)


def succeeded(run: Path) -> bool:
    """Says whether a version directory holds a run that succeeded."""
    try:
        return Record.load(run).status == "succeeded"
    except Refused:
        return False


def _versions_after(current: str, ended: Path) -> Iterator[Path]:
    """Yields, newest first, the versions that can have succeeded since `latest` was set."""
    first = int(current[1:])
    last = max(first, int(ended.name[1:]))
    while ended.with_name(f"v{last + 1:04}").exists():
        last += 1
    return (ended.with_name(f"v{number:04}") for number in range(last, first, -1))
