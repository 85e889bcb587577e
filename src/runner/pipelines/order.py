"""The order of steps that hand files to each other through the project, and not through a run."""

import os
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace

from runner.pipelines.definition import Step, in_order, up_to
from runner.traces.trace import ABSENT, Content, Trace, is_same, split


def with_learned_needs(steps: Mapping[str, Step], traces: Mapping[str, Trace]) -> dict[str, Step]:
    """Puts each step after any whose files it read in its last run, unless that one needs it."""
    steps = dict(steps)
    for writer, written in _writers(traces):
        for reader in (name for name in traces if name != writer):
            is_free = writer not in steps[reader].needs and reader not in up_to(writer, steps)
            if is_free and any(_handed_over(written, traces[reader])):
                steps[reader] = replace(steps[reader], after=(*steps[reader].after, writer))
                steps = in_order(steps)
    return steps


def misordered(
    steps: Mapping[str, Step],
    traces: Mapping[str, Trace],
    unfinished: Mapping[str, set[str]],
    listing: Callable[[str], str],
) -> Iterator[str]:
    """Yields each case in which a step didn't get what another wrote later in the same run.

    `unfinished` has, for each step, those that had yet to be computed when its turn came.
    """
    for writer, written in _writers(traces):
        for reader in (name for name in traces if writer in unfinished[name] and name != writer):
            files = _handed_over(written, traces[reader], listing)
            missed = (file for file, is_as_left in files if not is_as_left)
            if reader not in up_to(writer, steps) and (file := next(missed, None)):
                yield (
                    f"the step {reader} read {os.path.relpath(file)} before {writer} wrote it; the "
                    f"same command now runs them in order, and `needs: [{writer}]` says it outright"
                )


def _writers(traces: Mapping[str, Trace]) -> Iterator[tuple[str, dict[str, Content]]]:
    for step, trace in traces.items():
        results = ((name, each) for name, each in trace.written if name not in trace.transient)
        if written := {_path(trace, name): content for name, content in results}:
            yield step, written


def _handed_over(
    written: dict[str, Content], reader: Trace, listing: Callable[[str], str] = str
) -> Iterator[tuple[str, bool]]:
    """Yields each written file that a step read or looked for, and whether it found it as left."""
    for name, content in reader.read:
        if left := written.get(path := _path(reader, name)):
            yield path, is_same(left, content)
    for name, size in reader.looked_up:
        if left := written.get(path := _path(reader, name)):
            yield path, size == left[0]
        elif size == ABSENT:  # Such as the folder that the files come to lie in.
            yield from ((file, False) for file in written if file.startswith(f"{path}/"))
    listed = {_path(reader, name): each for name, each in reader.listings.items()}
    for folder, file in {os.path.normpath(split(file)[0]): file for file in written}.items():
        if folder in listed:
            yield file, listed[folder] == listing(folder)


def _path(trace: Trace, name: str) -> str:
    return os.path.normpath(f"{trace.root}/{name}") if name[:1] != "/" else os.path.normpath(name)
