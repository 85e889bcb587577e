"""`runner reproduce RUN`."""

import argparse
import shlex
import shutil
import sys
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, chdir
from itertools import islice
from pathlib import Path

from runner.cli.project import project_now
from runner.cli.rerun import folder_of, run_here
from runner.config.arguments import name_of
from runner.errors import Refused
from runner.execution.snapshot import differs, from_snapshot
from runner.history.differences import code_folders, files_outcome, metrics_outcome
from runner.libraries.installed import DISTRIBUTION, Site, canonical, interpreter_facts
from runner.plugins.keys import PREFIX
from runner.scripts.interpreter import find_interpreter
from runner.storage.record import Record
from runner.storage.store import Store
from runner.terminal import echo, warn
from runner.traces.places import Places
from runner.traces.state import CurrentState
from runner.traces.trace import Trace

_MOST_NAMED = 20


def main(options: argparse.Namespace) -> int:
    old = Store(options.outputs).run(options.run)
    if options.rtol < 0:
        raise Refused("--rtol can't be negative")
    if old.program and not (old.sources or old.trace):
        raise Refused(f"{old.name} has kept no code; `runner rerun {old.name}` runs today's")
    started: list[Record] = []
    with ExitStack() as stack:
        project = folder = _folder_for(old)
        if old.program and (trace := Trace.of(old)):
            project = project_now(trace.root, old.program["cwd"], folder)
        # In a tree, the data folders are links, which `find` and `rmtree` treat otherwise.
        if differs(kept := code_folders(old), project):
            tree = stack.enter_context(from_snapshot(kept, project, old.path))
            if folder.is_relative_to(project):
                (folder := tree / folder.relative_to(project)).mkdir(parents=True, exist_ok=True)
        stack.enter_context(chdir(folder))
        _say_what_differs(old, project, options.overrides)
        arguments = [f"{PREFIX}reuse=false", *options.overrides]
        status = run_here(old, arguments, "reproduce", on_start=started.append)
    if status > 1 or not started:
        return status
    return _compare(old, Record.load(started[0].path), options.rtol)


def _folder_for(run: Record) -> Path:
    try:
        return folder_of(run)
    except Refused:  # Its project is gone, but its code is all here.
        return Path.cwd()


def _say_what_differs(old: Record, project: Path, arguments: list[str]) -> None:
    steps = [Record.load(old.path / "steps" / n) for n, s in old.steps.items() if s["run"]]
    state = CurrentState(Places(project, old.path.parents[1], beside_runner=True))
    for run in (old, *steps):
        _warn_of(_other_libraries(run, arguments), "libraries differ")
        _warn_of(state.changed_inputs(Trace.of(run) or Trace()), "inputs differ")
    for run in [each for each in (old, *steps) if each.environment][:1]:
        listed, python = shlex.quote(f"{run.path}/{run.environment}"), run.versions["python"]
        echo(
            f"To build its environment: uv venv -p {python} ENV && uv pip install -p ENV -r "
            f"{listed}; then add python=ENV, or activate it."
        )
    if old.resumed_from:
        warn(f"{old.name} carried on from {old.resumed_from}, and this run starts afresh")


def _warn_of(differences: Iterable[str], more: str) -> None:
    differences = iter(differences)
    for difference in islice(differences, _MOST_NAMED):
        warn(difference)
    if count := sum(1 for _ in differences):
        warn(f"{count:,} more {more}")


def _other_libraries(run: Record, arguments: list[str]) -> Iterator[str]:
    """Yields each library that the run loaded and the interpreter now has in another version."""
    if facts := interpreter_facts(_interpreter(run, arguments)):
        python, sites = facts[0], list(map(Site, facts[1]))
        for name, earlier in run.versions.items():
            found = (s.version(canonical(name)) for s in sites if canonical(name) in s.folders)
            now = python if name == "python" else next(found, "none")
            if now != earlier and name != DISTRIBUTION:
                yield f"{name} changed from {earlier} to {now}"


def _interpreter(run: Record, arguments: list[str]) -> str:
    if not run.program:
        return sys.executable
    if run.program["kind"] == "command":
        program = Path(shutil.which(run.program["words"][0]) or "")
        return shutil.which(program.with_name("python")) or shutil.which("python") or ""
    typed = [a.partition("=")[2] for a in arguments if name_of(a).removeprefix(PREFIX) == "python"]
    stored = run.settings.get(f"{PREFIX}python", run.settings.get("python"))
    return find_interpreter([stored, *typed][-1]).program


def _compare(old: Record, new: Record, rtol: float) -> int:
    metrics, files = metrics_outcome(old, new, rtol), files_outcome(old, new)
    for what, outcome in {"Metrics": metrics, "Files": files}.items():
        if outcome.same:
            echo(f"{what} that came out the same: {_listed(outcome.same)}", "green")
    for name in metrics.different:
        before, after = (run.metrics.get(name, "missing") for run in (old, new))
        echo(f"The metric {name} differs: {before} in {old.name}, and {after} now", "red")
    if files.different:
        echo(f"Files that differ: {_listed(files.different)}", "yellow")
    if not (metrics.same or metrics.different or files.same or files.different):
        echo(f"{old.name} has no metric and no file to compare.")
    return int(bool(metrics.different) or new.status != "succeeded")


def _listed(names: list[str]) -> str:
    more = len(names) - _MOST_NAMED
    return ", ".join(names[:_MOST_NAMED]) + f", and {more:,} more" * (more > 0)
