"""`runner why FILE`."""

import argparse
import shlex

from runner.cli.printing import print_heading, print_json, print_table
from runner.errors import Failed
from runner.history.provenance import Use, provenance_of
from runner.reports.accesses import read_by_folder
from runner.reports.facts import facts_of
from runner.storage.record import as_json
from runner.storage.store import Store
from runner.terminal import format_time
from runner.traces.trace import Trace


def main(options: argparse.Namespace) -> int:
    found = provenance_of(options.file, Store(options.outputs))
    if options.json:
        uses = {"written_by": found.writers, "read_by": found.readers}
        print_json({"checksum": found.checksum, **{k: [*map(_plain, v)] for k, v in uses.items()}})
    else:
        if found.writers:
            _print_writer(found.writers[0])
        for title, others in {
            "Also written by": found.writers[1:],
            "Read by": found.readers,
        }.items():
            if others:
                print_heading(title)
                print_table(
                    None, [(u.run.name, format_time(u.run.started), u.path) for u in others]
                )
    if not found.writers:
        raise Failed(f"no run in {options.outputs} wrote what {options.file} now holds")
    return 0


def _plain(use: Use) -> dict[str, object]:
    return {"run": use.run.name, "file": use.path, "record": as_json(use.run)}


def _print_writer(use: Use) -> None:
    run, facts = use.run, facts_of(use.run)
    shown = {
        "written by": f"{run.name} ({run.status}, {format_time(run.started)})",
        "as": use.path,
        "command": shlex.join(run.command),
        "program": run.program and shlex.join(run.program["words"]),
        "code": facts.get("code"),
        "sources": run.sources and f"{run.path}/{run.sources}",
    }
    print_table(None, [(name, text) for name, text in shown.items() if text])
    inputs = [[name, " ".join(given["spec"]), ""] for name, given in run.inputs.items()]
    if inputs := inputs + [each.cells for each in read_by_folder(Trace.of(run) or Trace())]:
        print_heading("Made from")
        print_table(None, inputs)
