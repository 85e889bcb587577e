"""`runner pull [REMOTE] [RUN ...]`."""

import argparse

from runner.cli.transfer import remote_and_names, report
from runner.remotes.catalog import Catalog
from runner.remotes.pull import Pull
from runner.remotes.remote import opened


def main(options: argparse.Namespace) -> int:
    location, names = remote_and_names(options, "pull")
    with opened(location) as remote:
        pull = Pull(remote, options.outputs, not options.no_files, options.force)
        tally = pull.run(Catalog(remote).addresses(names))
    return report(tally, names, options.json, "Pulled", f"from {remote.name}")
