"""How runs differ in the files that they read, in their code, and in what they came to."""

import difflib
import math
import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from runner.errors import Refused
from runner.storage.checksums import read_manifest
from runner.storage.files import files_in
from runner.storage.found import is_timing
from runner.storage.record import Record
from runner.terminal import format_size
from runner.traces.trace import Content, Trace, is_same


@dataclass(frozen=True)
class Outcome:
    """The names of the metrics or files that came out the same, and of those that didn't."""

    same: list[str]
    different: list[str]


def files_read_differently(runs: Sequence[Record]) -> dict[str, list[str]]:
    """Returns a short mark of each file and folder that all of them read, in more than one form."""
    if not all(traces := [Trace.of(run) for run in runs]):
        return {}
    first, *others = filter(None, traces)
    rows = {name: [content] for name, content in first.read}
    for count, trace in enumerate(others, 1):
        for name, content in trace.read:
            if len(rows.get(name, ())) == count:
                rows[name].append(content)
    marks = {
        name: [_mark(each) for each in row]
        for name, row in rows.items()
        if len(row) == len(runs) and not all(is_same(row[0], each) for each in row)
    }
    for folder in first.listings:
        listings = [trace.listings.get(folder, "")[:8] for trace in (first, *others)]
        marks |= {folder or "./": listings} if all(listings) and len({*listings}) > 1 else {}
    return marks


def code_folders(run: Record) -> list[Path]:
    """Returns where a run has kept its code; a pipeline has its steps' too."""
    steps = (Record.load(each) for each in sorted((run.path / "steps").glob("*")) if run.steps)
    return [each.path / each.sources for each in (run, *steps) if each.sources]


def code_diff(old: Record, new: Record) -> Iterator[str]:
    """Yields the lines of a patch that leads from one run's code to the other's."""
    before, after = _code_of(old), _code_of(new)
    for name in sorted({*before, *after}):
        texts = [code[name].read_bytes() if name in code else b"" for code in (before, after)]
        lines = [text.decode(errors="replace").splitlines(keepends=True) for text in texts]
        source = f"a/{name}" if name in before else os.devnull
        target = f"b/{name}" if name in after else os.devnull
        for line in difflib.unified_diff(lines[0], lines[1], source, target):
            yield line if line.endswith("\n") else f"{line}\n\\ No newline at end of file\n"


def metrics_outcome(old: Record, new: Record, rtol: float) -> Outcome:
    same = [
        name
        for name, value in old.metrics.items()
        if name in new.metrics and math.isclose(value, new.metrics[name], rel_tol=rtol)
    ]
    # A trainer logs its speed beside its results, and a run from before has nothing found.
    aside = {*filter(is_timing, old.found), *({*new.found} - {*old.found, *old.metrics})}
    names = {**old.metrics, **new.metrics}
    return Outcome(same, [name for name in names if name not in same and name not in aside])


def files_outcome(old: Record, new: Record) -> Outcome:
    before, after = _results_of(old), _results_of(new)
    same = [name for name in before if before[name] == after.get(name)]
    return Outcome(same, sorted({*before, *after} - {*same}))


def _mark(content: Content) -> str:
    size, mtime_ns, _, checksum = content
    return f"{format_size(size)} {checksum[5:13] if checksum else f'{mtime_ns:x}'[-8:]}"


def _code_of(run: Record) -> dict[str, Path]:
    if not (folders := code_folders(run)):
        raise Refused(f"{run.name} has kept no code; only a run of your own code does")
    return {str(f.relative_to(top)): f for top in reversed(folders) for f in files_in(top)}


def _results_of(run: Record) -> dict[str, str | None]:
    """Returns the checksum of each file that a run made, but for logs and Hydra's own."""
    tops = {output["path"].partition("/")[0] for output in run.outputs.values()}
    files = read_manifest(run.path).items()
    made: dict[str, str | None] = {n: c.checksum for n, c in files if n.partition("/")[0] in tops}
    trace = Trace.of(run) or Trace()
    made |= {name: content[3] for name, content in trace.written if name not in trace.transient}
    for step in (name for name, each in run.steps.items() if each["run"]):
        results = _results_of(Record.load(run.path / "steps" / step)).items()
        made |= {f"steps/{step}/{name}": checksum for name, checksum in results}
    return {n: each for n, each in made.items() if not n.endswith(".log") and ".hydra/" not in n}
