"""`runner tag RUN NAME`."""

import argparse
from pathlib import Path

from runner.cli.printing import print_json
from runner.errors import Refused
from runner.history.tags import remove_tag, set_tag
from runner.storage.directory import tagged_version
from runner.storage.store import Store
from runner.terminal import echo


def main(options: argparse.Namespace) -> int:
    if options.name is None and not options.remove:
        raise Refused(f"give the tag a name, as in `runner tag {options.run} prod`")
    run = Store(options.outputs).run(options.run).path
    task, name = run.parent.name, options.name or Path(options.run).name
    if options.remove and (version := tagged_version(run.parent / name) or run.name) != run.name:
        raise Refused(f"the tag {name} is on {task}/{version}, not on {task}/{run.name}")
    try:
        before = remove_tag(run.parent / name) if options.remove else set_tag(run, options.name)
    except OSError as error:
        raise Refused(f"can't change the tags in {run.parent}: {error.strerror}") from None
    now = None if options.remove else f"{task}/{run.name}"
    if options.json:
        print_json({"tag": f"{task}/{name}", "run": now, "before": before and f"{task}/{before}"})
    else:
        was = f" (it was {task}/{before})" if before else ""
        echo(f"{task}/{name} is {now or 'removed'}{was}.")
    return 0
