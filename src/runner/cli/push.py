"""`runner push [REMOTE] [RUN ...]`."""

import argparse

from runner.cli.transfer import remote_and_names, report
from runner.errors import Refused
from runner.remotes.push import Push, runs_named
from runner.remotes.remote import opened
from runner.storage.store import Store


def main(options: argparse.Namespace) -> int:
    location, names = remote_and_names(options, "push")
    if not (runs := runs_named(Store(options.outputs), names)):
        raise Refused(f"there are no runs in {options.outputs}; give another root with --outputs")
    with opened(location, may_create=True) as remote:
        tally = Push(remote, options.outputs, options.force, options.repair).run(runs)
    return report(tally, names, options.json, "Pushed", f"to {remote.name}")
