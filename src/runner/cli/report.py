"""`runner report [SWEEP | RUN ...]`."""

import argparse
import zlib
from pathlib import Path

from runner.cli.printing import print_json
from runner.errors import Refused
from runner.history.finding import all_runs, load, load_run, task_folders
from runner.reports.pages import comparison_page, index_page, run_page, sweep_page
from runner.storage.directory import group_writable, make_folder
from runner.storage.files import write_atomically
from runner.storage.sweep import Sweep


def main(options: argparse.Namespace) -> int:
    name, page = _page(options.runs, options.outputs)
    # Beside the runs, since a run's own directory never changes.
    usual = options.outputs / "reports" / f"{name.replace('/', '-')}.html"
    file = (options.to or usual).absolute()
    try:
        with group_writable(options.outputs):
            make_folder(file.parent)
            write_atomically(file, page)
    except OSError as error:
        raise Refused(f"can't write {file}: {error.strerror}; choose a file with --to") from None
    if options.json:
        print_json({"report": str(file)})
    else:
        print(file)
    return 0


def _page(names: list[str], outputs: Path) -> tuple[str, str]:
    """Returns a name for the page's file, and the page."""
    if not names:
        if not (runs := all_runs(task_folders(outputs))):
            raise Refused(f"there are no runs in {outputs}; give another root with --outputs")
        return "index", index_page(runs)
    if len(names) == 1:
        found = load(names[0], outputs)
        return found.name, sweep_page(found) if isinstance(found, Sweep) else run_page(found)
    runs = list({run.path: run for run in (load_run(name, outputs) for name in names)}.values())
    digest = zlib.crc32(" ".join(run.name for run in runs).encode())
    return f"{runs[0].name}-and-{len(runs) - 1}-more-{digest:08x}", comparison_page(runs)
