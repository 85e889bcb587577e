"""What `push` and `pull` share: their first words, and their last."""

import argparse
import os
from collections.abc import Sequence
from dataclasses import asdict

from runner.cli.printing import print_json
from runner.errors import Refused
from runner.remotes.remote import MARKER
from runner.remotes.tally import Tally
from runner.storage.directory import default_remote
from runner.terminal import echo, format_size, warn

_MOST_NAMED = 20


def remote_and_names(options: argparse.Namespace, command: str) -> tuple[str, list[str]]:
    """The remote may be left out where `$RUNNER_REMOTE` is set."""
    words = options.names if options.remote is None else [options.remote, *options.names]
    if words and _is_remote(words[0], options):
        return words[0], words[1:]
    if default := default_remote():
        return default, words
    example = " ".join(["runner", command, "s3://team/runs", *words[:1]])
    raise Refused(f"name a folder or a URL first, as in `{example}`, or set RUNNER_REMOTE")


def report(tally: Tally, names: Sequence[str], as_json: bool, did: str, where: str) -> int:
    """Says what was done, and returns the exit status."""
    # Or the next command would take the name for the other run.
    status = int(bool(tally.problems or tally.kept_tags.keys() & {*names}))
    if as_json:
        print_json(asdict(tally))
        return status
    for name, live in tally.skipped.items():
        echo(f"{name} is {live}, and was skipped; push it when it has ended.")
    for address, name in tally.runs.items():
        if (theirs := address.rpartition(".")[0]) != name:
            echo(f"{theirs} there is {name} here")
        elif len(tally.runs) <= _MOST_NAMED:
            echo(name)
    for tag, run in tally.kept_tags.items():
        warn(f"the tag {tag} stays on {run}; add --force to move it")
    for problem in tally.problems:
        echo(f"error: {problem}", "red")
    moved = f"{_count(len(tally.runs), 'run')} {where}"
    files = f": {_count(tally.files, 'file')}, {format_size(tally.size)}" * bool(tally.files)
    known = f"; {_count(tally.unchanged, 'run')} needed nothing" * bool(tally.unchanged)
    echo(f"{did} {moved}{files}{known}." + f" Tags: {', '.join(tally.tags)}." * bool(tally.tags))
    return status


def _is_remote(word: str, options: argparse.Namespace) -> bool:
    folder = os.path.expanduser(word)  # noqa: PTH111

    def has(*names: str) -> bool:
        return any(os.path.exists(f"{folder}/{name}") for name in names)  # noqa: PTH110

    if not word or "://" in word or has(MARKER):
        return True
    if has("run.json", "sweep.json"):
        return False
    if word.startswith(("/", ".", "~")):
        return True
    return not (default_remote() or (options.outputs / word.partition("/")[0]).is_dir())


def _count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"
