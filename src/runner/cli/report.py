"""`runner report RUN|SWEEP`."""

import argparse

from runner.cli.printing import print_json
from runner.errors import Refused
from runner.history.finding import is_sweep
from runner.reports.pages import run_page, sweep_page
from runner.storage.directory import locate
from runner.storage.files import write_atomically
from runner.storage.record import Record
from runner.storage.sweep import Sweep


def main(options: argparse.Namespace) -> int:
    folder = locate(options.run, options.outputs).resolve()
    subject = Sweep.load(folder) if is_sweep(folder) else Record.load(folder)
    page = sweep_page(subject) if isinstance(subject, Sweep) else run_page(subject)
    # Beside the runs, since a run's own directory never changes.
    usual = options.outputs / "reports" / f"{subject.name.replace('/', '-')}.html"
    file = (options.to or usual).absolute()
    try:
        file.parent.mkdir(parents=True, exist_ok=True)
        write_atomically(file, page)
    except OSError as error:
        raise Refused(f"can't write {file}: {error.strerror}; choose a file with --to") from None
    if options.json:
        print_json({"report": str(file)})
    else:
        print(file)
    return 0
