"""`runner TARGET key=value ...`: one run or a sweep. Hydra loads beside the user's code."""

import argparse
import gc
import sys
from contextlib import AbstractContextManager, nullcontext
from datetime import UTC, datetime
from pathlib import Path
from typing import TYPE_CHECKING

from runner.cli.command_line import CommandLine
from runner.cli.stdout import load_plugins, reserve_stdout
from runner.errors import Refused
from runner.scripts.code import Code
from runner.scripts.program import Program
from runner.targets import open_target
from runner.terminal import concealing, echo, printable, warn

if TYPE_CHECKING:
    from runner.execution.recorder import Origin
    from runner.preflight.target import Configuration, Target
    from runner.queue.submission import Submission
    from runner.queue.turn import Turn
    from runner.storage.sweep import Sweep


def start(words: list[str], resumes: "Sweep | None" = None, turn: "Turn | None" = None) -> int:
    """With a `turn`, the words were queued, and are to run now."""
    line, started = CommandLine.parse(words), datetime.now(UTC)
    flags, arguments = line.flags, line.arguments
    if flags.help and not isinstance(line.target, Program):
        from runner.cli import tasks

        return tasks.main(argparse.Namespace(name=line.target[0], json=False))

    # Importing Hydra makes many objects and no garbage; collecting only costs time.
    gc.disable()
    with (
        submitting(flags.queue) as submission,
        open_target(line.target, load_plugins, arguments, line.config_flags) as target,
        concealing(secrets := target.secrets_in(words)),
    ):
        from runner.execution.recorder import Origin

        gc.freeze()
        gc.enable()
        _warn_of_what_is_ignored(line)
        target.pins.update(turn.pins if turn else {})
        is_sweep = flags.multirun or target.is_sweep(arguments)
        overrides = target.overrides(arguments, is_sweep)
        if flags.help or flags.cfg or flags.info or flags.hydra_help:
            shown = target.show(flags, overrides)
            secrets.learn(target.shown_values(overrides))
            sys.stdout.write(secrets.yaml(shown))
            return 0
        if flags.dry_run:
            if is_sweep:
                raise Refused("--dry-run is for one pipeline; give each key one value")
            sys.stdout.write(printable(secrets.text(target.dry_run(overrides))))
            return 0
        ours = [each for each in line.words if not "--queue".startswith(each.ljust(3))]
        command = ["runner", *ours, *line.rest]
        if submission and isinstance(line.target, Program) and not resumes:
            Code(line.target, arguments).check_syntax()
        if is_sweep and submission:
            return _print_queued(submission.add_sweep(target, overrides, command, resumes))
        if is_sweep:
            return _start_sweep(target, overrides, command, resumes, turn)
        origin = Origin(command, may_join=True, started=started)
        return start_run(target, target.configure(overrides), origin, submission, turn)


def submitting(
    is_wanted: bool, words: list[str] | None = None
) -> "AbstractContextManager[Submission | None]":
    """Takes a place in the queue. At its turn `words` are run; by default the run's command."""
    if not is_wanted:
        return nullcontext()
    from runner.queue.submission import Submission

    return Submission(words)


def start_run(
    target: "Target",
    configuration: "Configuration",
    origin: "Origin",
    submission: "Submission | None" = None,
    turn: "Turn | None" = None,
) -> int:
    from runner.execution.lifecycle import launch

    ours = configuration.run_settings
    if ours.repeat > 1:
        warn("repeat counts only in a sweep; add -m")
    if ours.early_stop and origin.command[1] not in ("rerun", "resume", "reproduce"):
        warn("early_stop counts only in a sweep; add -m")
    is_pipeline = configuration.program and configuration.program["kind"] == "pipeline"
    if ours.jobs > 1 and not is_pipeline:
        warn("jobs counts only in a sweep or a pipeline; add -m")
    if submission:
        return _print_queued(submission.add_run(target, configuration, origin))
    if turn:
        origin = turn.origin_of(configuration, origin)
    with reserve_stdout() as announce:
        result = launch(configuration, target.plugins, origin)
        if not result.has_joined:
            announce(result.record.path)
    return exit_status(result.record.status, result.signal_number)


def _print_queued(path: Path) -> int:
    name = f"{path.parent.name}/{path.name}"
    echo(f"{name} is queued; `runner logs -f {name}` follows it.")
    with reserve_stdout() as announce:
        announce(path)
    return 0


def _start_sweep(
    target: "Target",
    overrides: list[str],
    command: list[str],
    resumes: "Sweep | None",
    turn: "Turn | None",
) -> int:
    from runner.cli.show import print_sweep
    from runner.sweeps.driver import plan_sweep, run_sweep

    with reserve_stdout() as announce:
        plan = plan_sweep(target, overrides, resumes)
        if turn:
            turn.relay.secrets = plan.secrets
        queued = turn.sweep if turn else None
        sweep, signal_number = run_sweep(target, plan, overrides, command, resumes, queued)
        print_sweep(sweep)
        print(f"Report: {printable(str(sweep.path))}/report.html", flush=True)
        for job in sweep.jobs:
            if job.run:
                announce((sweep.path.parent.parent / job.run).resolve())
        announce(sweep.path)
    return exit_status(sweep.status, signal_number)


def _warn_of_what_is_ignored(line: CommandLine) -> None:
    is_app = isinstance(line.target, Program) and line.target.kind == "app"
    ignored = ["run.dir", "sweep.dir", *([] if is_app else ["job.chdir", "output_subdir"])]
    for name in (each.partition("=")[0].lstrip("+") for each in line.arguments):
        if name in (f"hydra.{each}" for each in ignored):
            warn(f"{name} is ignored; runs are versioned under outputs=")
    primary = Path(line.flags.config_dir or "", "config.yaml")
    if line.flags.config_dir and not line.flags.config_name and not is_app and primary.exists():
        warn(f"{primary} is ignored; --config-path would start from it")


def exit_status(status: str, signal_number: int | None) -> int:
    return 128 + signal_number if signal_number else int(status != "succeeded")
