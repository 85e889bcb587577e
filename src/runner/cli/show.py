"""`runner show RUN|SWEEP`."""

import argparse
import shlex
from collections.abc import Sequence

import msgspec

from runner.cli.printing import print_heading, print_json, print_line, print_table
from runner.plugins.keys import PREFIX
from runner.reports.accesses import FolderAccesses, by_folder, read_by_folder
from runner.reports.facts import facts_of
from runner.reports.steps import step_rows
from runner.reports.summary import failures_of, repeats_note, stops_note, summary_rows
from runner.storage.dropped import dropped_from
from runner.storage.pulled import Pulled
from runner.storage.record import Record, as_json
from runner.storage.requirements import outcome_of
from runner.storage.store import Store, tags_of
from runner.storage.sweep import Sweep
from runner.task.settings import RunSettings
from runner.terminal import format_duration, format_extent, format_number, format_time, format_value
from runner.traces.trace import Trace


def main(options: argparse.Namespace) -> int:
    found = Store(options.outputs).get(options.run)
    tags = [] if isinstance(found, Sweep) else tags_of([found]).get(found.path, [])
    if options.json:
        more: dict[str, object] = (
            {} if isinstance(found, Sweep) else {"tags": tags, **_accesses(found)}
        )
        if isinstance(found, Record):
            more |= {"note": found.note, "dropped": dropped_from(found.path)}
        if pulled := Pulled.read(found.path):
            more["pulled"] = pulled
        print_json(as_json(found) | msgspec.to_builtins(more))
    elif isinstance(found, Sweep):
        print_sweep(found)
    else:
        _print_run(found, tags)
    return 0


def print_sweep(sweep: Sweep) -> None:
    note = repeats_note(sweep)
    print_heading(f"{sweep.name} of {sweep.task}: {sweep.status}" + (note and f"; {note}"))
    print_table(*summary_rows(sweep))
    print_line(sweep.verdict.text, "yellow" if sweep.verdict.best is None else "green")
    if stops := stops_note(sweep):
        print_line(stops)
    for job in failures_of(sweep):
        print_line(f"failed: {job.label} ({job.run or 'refused'}): {job.error}", "red")
    if sweep.error:
        print_line(f"error: {sweep.error}", "red")


def _accesses(run: Record) -> dict[str, list[FolderAccesses]]:
    trace = Trace.of(run) or Trace()
    return {"read": read_by_folder(trace), "written": by_folder(trace.written)}


def _is_unused_key(run: Record, name: str) -> bool:
    """Says whether this is one of runner's keys at its default, other than the seed."""
    field = RunSettings.model_fields.get(name.removeprefix(PREFIX))
    if field is None or name == "seed" or PREFIX + name in run.settings:
        return False
    return name not in run.changed and (name == "outputs" or run.settings[name] == field.default)


def _print_run(run: Record, tags: list[str]) -> None:
    accesses, pulled = _accesses(run), Pulled.read(run.path)
    took = "" if run.seconds is None else f", took {format_duration(run.seconds)}"
    facts = {
        "run": run.name,
        "id": run.id,
        "tags": ", ".join(tags),
        "note": run.note,
        "status": run.status + (f": {run.error}" if run.error else ""),
        "started": format_time(run.started) + took,
        "command": shlex.join(run.command),
        **facts_of(run),
        "pulled": pulled and f"from {pulled.remote}, where it is {pulled.address}",
        "path": str(run.path),
    }
    print_table(None, [(name, text) for name, text in facts.items() if text])
    sections: dict[str, Sequence[Sequence[str]]] = {
        "Steps": step_rows(run),
        "Settings (* differs from its default)": [
            (name + " *" * (name in run.changed), format_value(value))
            for name, value in run.settings.items()
            if not _is_unused_key(run, name)
        ],
        "Inputs": [
            (
                name,
                " ".join(given["spec"]),
                format_extent(given) + "".join(f", from {each['run']}" for each in given["runs"]),
            )
            for name, given in run.inputs.items()
        ],
        "Read": [each.cells for each in accesses["read"]],
        "Written outside the run": [each.cells for each in accesses["written"]],
        "Outputs": [
            (out["path"], format_extent(out), out["description"]) for out in run.outputs.values()
        ],
        "Metrics": [(name, format_number(value)) for name, value in run.metrics.items()],
        "Requirements": [
            (each["text"], "met" if each["met"] else "not met", outcome_of(each))
            for each in run.requirements
        ],
    }
    for title, rows in sections.items():
        if rows:
            print_heading(title)
            print_table(None, rows)
