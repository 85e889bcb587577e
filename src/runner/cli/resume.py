"""`runner resume RUN|SWEEP [key=value ...]`."""

import argparse
from contextlib import chdir
from pathlib import Path

from runner import ranks
from runner.cli.command_line import CommandLine
from runner.cli.project import moved_words, project_for, project_now
from runner.cli.rerun import folder_of, masked_names, missing_credential, run_here
from runner.cli.start import start
from runner.config.arguments import is_hydra_setting, name_of
from runner.errors import Refused
from runner.execution.kept_code import KeptCode
from runner.execution.snapshot import recover
from runner.observer import watcher
from runner.overlay import folders
from runner.plugins.keys import PREFIX
from runner.queue.as_typed import code_as_typed
from runner.storage.pulled import files_not_pulled
from runner.storage.record import LIVE, Record
from runner.storage.store import Store
from runner.storage.sweep import Sweep
from runner.task.settings import Role, keys_that
from runner.terminal import echo


def main(options: argparse.Namespace) -> int:
    store = Store(options.outputs)
    newest = _newest(Path(options.run)) or _newest(options.outputs / options.run)
    earlier = store.get(str(newest or options.run))
    last = earlier
    if Path(options.run).name == "latest":
        last = store.get(str(_newest(earlier.path.parent)))
    if last.path != earlier.path:
        raise Refused(
            f"{options.run} is {earlier.name}, but {last.name} is newer and is {last.status}; "
            "name the one to resume"
        )
    launched = ranks.launch()
    if earlier.status == "running" and earlier.resumed_from and launched and launched[0]:
        earlier = store.get(
            str(earlier.path.parents[1] / earlier.resumed_from)
        )  # Rank 0 was first.
    if earlier.status in LIVE:
        raise Refused(f"{earlier.name} is still {earlier.status}; stop it first")
    if advice := files_not_pulled(earlier.path):
        raise Refused(advice)
    if isinstance(earlier, Sweep):
        if options.added:
            raise Refused("words after -- are for one run; a sweep's jobs keep their words")
        return _resume_sweep(earlier, options.overrides, options.queue)
    return _resume_run(earlier, options)


def _resume_run(run: Record, options: argparse.Namespace) -> int:
    """One that was queued and then cut off still has its code as it was typed."""
    folder, code = folder_of(run), KeptCode(run.path)
    project = Path(code.root)
    if code.root and run.program:
        project = project_now(code.root, run.program["cwd"], folder)
    if code.root:
        recover(code.files, project, run.path)
        echo(f"This runs the code that {run.name} was queued with; `rerun` takes today's.")
    with chdir(folder), code_as_typed(run, project):
        return run_here(run, options.overrides, "resume", options.added, queue=options.queue)


def _newest(folder: Path) -> Path | None:
    return next(Store(folder.parent).versions(folder.name), None)


def _resume_sweep(sweep: Sweep, arguments: list[str], queue: bool) -> int:
    then = Path(sweep.cwd or ".").absolute()
    scripts = [each.removeprefix("task=") for each in sweep.command[1:]]
    folder = project_for(sweep.name, then, scripts, None)
    code = KeptCode(sweep.path)
    if project := code.root and project_now(code.root, then, folder):
        recover(code.files, project, sweep.path)
    with chdir(folder), code.running(project):
        if folders()[1]:
            watcher.watch()  # so that a plugin's code comes from the snapshot here too
        line = CommandLine.parse(
            [*["--queue"] * queue, *moved_words(sweep.command[1:], then, folder)]
        )
        return _start_again(sweep, line, arguments)


def _start_again(sweep: Sweep, line: CommandLine, arguments: list[str]) -> int:
    words, command = line.words, line.rest
    masked = masked_names(words)
    typed = set(map(name_of, arguments))
    may_change = keys_that(Role.MAY_CHANGE_ON_RESUMING)
    for name in typed - masked:
        if name.removeprefix(PREFIX) not in may_change and not is_hydra_setting(name):
            raise Refused(f"{name} would make the jobs of one sweep differ; start a new sweep")
    for name in masked - typed:
        raise missing_credential(name)
    if masked_names(command):
        raise missing_credential(None)
    ours = {*typed, f"{PREFIX}outputs"}
    kept = [word for word in words if name_of(word) not in ours]
    return start([*kept, *arguments, f"{PREFIX}outputs={sweep.path.parents[1]}", *command], sweep)
