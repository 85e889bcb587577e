"""`runner report [SWEEP | RUN ...]`."""

import argparse
import zlib

from runner.cli.printing import print_json
from runner.errors import Refused
from runner.reports.pages import comparison_page, index_page, run_page, sweep_page
from runner.storage.directory import group_writable, make_folder
from runner.storage.files import write_atomically
from runner.storage.store import Store
from runner.storage.sweep import Sweep


def main(options: argparse.Namespace) -> int:
    name, page = _page(options.runs, Store(options.outputs))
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


def _page(names: list[str], store: Store) -> tuple[str, str]:
    """Returns a name for the page's file, and the page."""
    if not names:
        if not (runs := store.runs()):
            raise Refused(f"there are no runs in {store.outputs}; give another root with --outputs")
        return "index", index_page(runs)
    if len(names) == 1:
        found = store.get(names[0])
        return found.name, sweep_page(found) if isinstance(found, Sweep) else run_page(found)
    runs = list({run.path: run for run in map(store.run, names)}.values())
    digest = zlib.crc32(" ".join(run.name for run in runs).encode())
    return f"{runs[0].name}-and-{len(runs) - 1}-more-{digest:08x}", comparison_page(runs)
