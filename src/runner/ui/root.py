"""The outputs root as the page may see it: its runs, and nothing that a link leads out to."""

import os
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

from runner.errors import Refused
from runner.storage.directory import VERSION
from runner.storage.record import Record
from runner.storage.store import Store, pin
from runner.storage.sweep import Sweep
from runner.storage.working_folder import WORK


class Missing(Refused):
    """What an address names isn't there, or isn't the page's to show."""


class Root:
    """Made for one request."""

    def __init__(self, outputs: Path) -> None:
        self.path = Path(os.path.realpath(outputs))
        self.store = Store(self.path, quiet=True)

    def tasks(self) -> list[str]:
        folders = ((task, self.path / task) for task in self.store.tasks())
        return [task for task, folder in folders if self.holds(folder / "v0000")]

    def holds(self, path: Path) -> bool:
        """Says whether a path, with its links followed, lies in a run or in a live run's files."""
        real = Path(os.path.realpath(path))
        parts = real.relative_to(self.path).parts if real.is_relative_to(self.path) else ()
        return len(parts) > 1 and (parts[0] == WORK or bool(VERSION.fullmatch(parts[1])))

    def get(self, name: str) -> Record | Sweep:
        """Returns the run or sweep `TASK/v0003`, `TASK/latest` or `TASK/TAG`."""
        parts = name.split("/")
        if len(parts) != 2 or "\0" in name or any(part[:1] in ("", ".") for part in parts):
            raise Missing(f"{name!r} isn't the name of a run, such as train/v0003")
        folder = Path(pin(str(self.path / name)))
        if not os.path.lexists(folder):
            raise Missing(f"there is no run {name}; it may have been pruned")
        if not all(self.holds(folder / file) for file in ("", "run.json", "sweep.json")):
            raise Missing(f"{name} is a link that leads out of {self.path}")
        found = self.store.get(str(folder))
        return self._confined(found) if isinstance(found, Record) else found

    def run(self, name: str) -> Record:
        if isinstance(found := self.get(name), Sweep):
            raise Refused(f"{name} is a sweep, and not a run")
        return found

    def runs(self, names: Iterable[str]) -> tuple[list[Record], dict[str, str]]:
        """Returns those that can be read, and what is wrong with each of the others."""
        runs, problems = {}, {}
        for name in names:
            try:
                run = self.run(name)
                runs[run.name] = run
            except Refused as refusal:
                problems[name] = str(refusal)
        return list(runs.values()), problems

    def shown(self, runs: Iterable[Record]) -> list[Record]:
        """Returns what the page may see of runs from the store, which follows any link."""
        return [self._confined(run) for run in runs if self.holds(run.path / "run.json")]

    def steps(self, pipeline: Record) -> dict[str, Record]:
        """Returns the run of each step that has one."""
        runs = {name: self.runs([each["run"] or ""])[0] for name, each in pipeline.steps.items()}
        return {name: found[0] for name, found in runs.items() if found}

    def file(self, owner: Record | Sweep, relative: str) -> Path:
        """Returns the real path of a file or a folder in a run or a sweep."""
        is_plain = "\0" not in relative and relative[:1] != "/" and ".." not in relative.split("/")
        if not (is_plain and self.holds(owner.path / relative)):
            raise Missing(f"{relative} lies outside {owner.name}, so it isn't shown")
        if not (path := Path(os.path.realpath(owner.path / relative))).exists():
            raise Missing(f"{owner.name} has no {relative}")
        return path

    def _confined(self, run: Record) -> Record:
        def kept(name: str | None) -> str | None:
            return name if name and self.holds(run.path / name) else None

        if run.curves and not (run.ended or kept(run.curves)):
            run = Record.load(run.path)  # without the last values that the store took from there
        steps = dict(run.steps)
        for name, step in run.steps.items():
            # A step that is under way is linked before the record names its run.
            if not step["run"] and (link := run.path / "steps" / name).is_symlink():
                steps[name] = {**step, "run": "/".join(link.readlink().parts[-2:])}
            if step["status"] == "running" and run.status != "running":
                steps[name] = {**steps[name], "status": "interrupted"}
        return replace(
            run,
            task=run.path.parent.name,
            steps=steps,
            curves=kept(run.curves),
            environment=kept(run.environment),
            sources=kept(run.sources),
        )
