"""`runner rerun RUN [key=value ...]`."""

import argparse
import os
import re
from collections.abc import Callable, Iterable, Sequence
from contextlib import chdir
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Any

from runner.cli.project import moved_words, project_for, project_now
from runner.cli.start import start_run, submitting
from runner.cli.stdout import load_plugins
from runner.config.arguments import name_of
from runner.config.composer import read_config
from runner.errors import Refused
from runner.execution.git import WorkTree
from runner.execution.recorder import Origin
from runner.masking import MASK
from runner.overlay import folders
from runner.plugins.keys import values_of
from runner.preflight.target import Configuration
from runner.scripts.flags import slots_in
from runner.scripts.program import Program
from runner.storage.record import Record, now
from runner.storage.store import Store
from runner.targets import open_target
from runner.terminal import concealing, warn
from runner.traces.places import Places
from runner.traces.state import CurrentState
from runner.traces.trace import Trace

if TYPE_CHECKING:
    from runner.queue.turn import Turn

_MOST_CHANGES = 5


def main(options: argparse.Namespace) -> int:
    record = Store(options.outputs).run(options.run)
    with chdir(folder_of(record)):
        return run_here(record, options.overrides, "rerun", queue=options.queue)


def run_here(
    record: Record,
    arguments: list[str],
    verb: str,
    added: Sequence[str] = (),
    on_start: Callable[[Record], None] | None = None,
    queue: bool = False,
    turn: "Turn | None" = None,
) -> int:
    """Starts a run with the stored settings and these arguments, for the command `verb`."""
    what: Program | list[str] = [str(read_config(record).get("task", record.task))]
    started, resumes = now(), record if verb == "resume" else None
    if stored := record.program:
        kind: Any = stored["kind"]
        words = moved_words(stored["words"], Path(stored["cwd"]), Path.cwd())
        what = Program(kind, tuple(words), tuple(stored["flags"]))
        if kind in ("command", "script"):
            added = (added or stored.get("added", ())) if resumes else ()
            what = replace(what, words=(*what.words, *added), added=len(added))
        else:
            what = Program.named(str(what), what.flags)
    if added and not (isinstance(what, Program) and what.added):
        raise Refused(f"words after -- are for a script or a command; give {record.name} key=value")
    early = [*_early_keys(record), *arguments]
    with (
        submitting(queue, [verb, str(record.path), *arguments, "--", *added]) as submission,
        open_target(what, load_plugins, early, resumes=resumes) as target,
        concealing(target.secrets_in(arguments)),
    ):
        target.pins.update(turn.pins if turn else {})
        overrides, values = target.restore(record, arguments)
        _refuse_masked(what, overrides, values)
        configuration = target.configure(overrides, values)
        if not (verb == "reproduce" or folders()[1]):
            _warn_if_code_changed(record, configuration)
            _warn_if_files_changed(record)
        command = ["runner", verb, record.name, *arguments]
        origin = Origin(command, resumes=resumes, may_join=True, started=started, on_start=on_start)
        return start_run(target, configuration, origin, submission, turn)


def masked_names(arguments: Iterable[str]) -> set[str]:
    """Returns the keys among stored arguments that held a credential."""
    return {name_of(each) for each in arguments if MASK in each}


def missing_credential(name: str | None) -> Refused:
    """Returns the refusal for a key's credential, or without a name for one in a command."""
    if name is None:
        return Refused("the command held a credential, which was not stored; type it again")
    return Refused(f"{name} held a credential, which was not stored; give {name}=... again")


def _refuse_masked(what: Program | list[str], overrides: list[str], values: dict[str, Any]) -> None:
    kind = what.kind if isinstance(what, Program) else None
    if isinstance(what, Program) and kind == "command" and masked_names(what.words):
        raise missing_credential(None)
    pairs: Iterable[tuple[str, Any]] = values_of(values)
    if kind == "script":
        pairs = ((slot.name, values["words"][slot.place]) for slot in slots_in(values["words"]))
    stored = (re.sub(r"\.\d+$", "", name) + f"={value}" for name, value in pairs)
    for name in sorted(masked_names([*overrides, *stored])):
        raise missing_credential(name)


def _early_keys(record: Record) -> list[str]:
    """Returns the keys that the code needs before it can be asked anything."""
    python = record.settings.get("runner.python", record.settings.get("python"))
    is_ours = "runner.python" in record.settings or "join" in record.settings
    return [
        f"runner.outputs='{record.path.parents[1]}'",
        *[f"python='{python}'"] * bool(python and is_ours),
    ]


def folder_of(record: Record) -> Path:
    if not record.program:
        return Path.cwd()
    then, moved = Path(record.program["cwd"]), None
    old = record.settings.get("runner.outputs") or record.settings.get("outputs")
    if isinstance(old, str) and Path(old).is_relative_to(then):
        moved = (record.path.parents[1] / os.path.relpath(then, old)).resolve()
    is_command = record.program["kind"] == "command"
    return project_for(
        record.name, then, record.program["words"][: None if is_command else 1], moved
    )


def _warn_if_files_changed(record: Record) -> None:
    if record.program and (trace := Trace.of(record)):
        project = project_now(trace.root, record.program["cwd"], Path.cwd())
        changes = CurrentState(Places(project, record.path.parents[1])).changed_inputs(trace)
        if shown := list(islice(changes, _MOST_CHANGES + 1)):
            listed = "; ".join(shown[:_MOST_CHANGES]) + "; and more" * (len(shown) > _MOST_CHANGES)
            warn(f"of what {record.name} read, {listed}")


def _warn_if_code_changed(record: Record, configuration: Configuration) -> None:
    tree = WorkTree.holding(configuration.sources, configuration.secrets)
    if record.code and tree and tree.differs_from(record.code, record.path):
        commit = (record.code["commit"] or "no commit")[:12]
        changes = f" with {record.path}/{record.code['diff']}" if record.code["diff"] else ""
        has = "may have" if "unknown" in {*record.code, *tree.state()} else "has"
        warn(f"the code {has} changed since {record.name}, which ran {commit}{changes}")
