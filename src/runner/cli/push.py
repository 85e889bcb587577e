"""`runner push [REMOTE] [RUN ...]`."""

import argparse
from pathlib import Path

from runner.cli.transfer import remote_and_names, report
from runner.errors import Refused
from runner.remotes.push import Push, runs_named
from runner.remotes.remote import MARKER, opened
from runner.storage.store import Store


def main(options: argparse.Namespace) -> int:
    location, names = remote_and_names(options, "push")
    if not (runs := runs_named(Store(options.outputs), names)):
        raise Refused(f"there are no runs in {options.outputs}; give another root with --outputs")
    if location == options.remote and "://" not in location:
        _check_is_no_slip(location, options.outputs)
    with opened(location, may_create=True) as remote:
        tally = Push(remote, options.outputs, options.force, options.repair).run(runs)
    return report(tally, names, options.json, "Pushed", f"to {remote.name}")


def _check_is_no_slip(word: str, outputs: Path) -> None:
    """Refuses to make a new remote of a task's path, or of a run's name that is misspelt."""
    if not word or word.startswith("~") or Path(word, MARKER).exists():
        return
    folder, root = Path(word).resolve(), outputs.resolve()
    if folder.is_relative_to(root):
        advice = "name a remote outside it, and then runs or a task"
        raise Refused(f"{word} is part of the outputs root; {advice}")
    if not word.startswith(("/", ".")) and not folder.parent.is_dir():
        advice = f"check the name, or type ./{word} to make a remote there"
        raise Refused(f"{word} is no run in {outputs}, and no folder; {advice}")
