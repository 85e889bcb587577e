"""What differs between runs: settings, the content of inputs, code and libraries."""

import shlex
from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

from runner.libraries.environment import listed_in
from runner.reports.facts import code_label
from runner.storage.record import Record
from runner.terminal import format_value

Columns = dict[str, list[Any]]
"""For each name, a value for each run."""

_MOST_IN_LABEL = 5
_MOST_HEADLINES = 6
_CHANGE_NO_CURVE = ("baseline", "grace", "jobs", "objective", "outputs", "repeat", "require")


@dataclass(frozen=True)
class Comparison:
    runs: Sequence[Record]
    settings: Columns
    inputs: Columns
    """The fingerprints of inputs whose path is the same and whose data is not."""
    code: Columns
    libraries: Columns
    """Python among them."""
    metrics: Columns
    """All of them, whether they differ or not."""

    @classmethod
    def of(cls, runs: Sequence[Record]) -> Self:
        settings = _differing(_columns([run.settings for run in runs]))
        inputs = {
            key: [run.inputs[key]["fingerprint"] for run in runs]
            for key in runs[0].inputs
            if key not in settings and all(key in run.inputs for run in runs)
        }
        code = {
            "commit": [run.code and run.code["commit"] for run in runs],
            "changes": [run.code and run.code["checksum"] for run in runs],
            "program": [run.program and shlex.join(run.program["words"]) for run in runs],
        }
        metrics = _columns([run.metrics for run in runs])
        return cls(runs, settings, _differing(inputs), _differing(code), _libraries(runs), metrics)

    @cached_property
    def differences(self) -> dict[str, list[str]]:
        """All that differs but the metrics, as text."""
        rows = {
            key: [format_value(run.settings.get(key, "–")) for run in self.runs]
            for key in self.settings
        }
        for key, row in self.inputs.items():
            rows[f"{key} (content)"] = [str(each).rpartition(":")[2][:8] for each in row]
        if self.code.keys() & {"commit", "changes"}:
            rows["code (differs)"] = [code_label(run.code) or "–" for run in self.runs]
        if "program" in self.code:
            rows["program (differs)"] = [each or "–" for each in self.code["program"]]
        for name, row in self.libraries.items():
            rows[f"{name} (version)"] = [each or "–" for each in row]
        return rows

    @cached_property
    def names(self) -> list[str]:
        """Each run's name, without its task where all have the same one."""
        one_task = len({run.task for run in self.runs}) == 1
        return [run.path.name if one_task else run.name for run in self.runs]

    @cached_property
    def telling(self) -> dict[str, list[str]]:
        """The differences that can have changed a curve."""
        idle = idle_keys(self.runs)
        return {key: row for key, row in self.differences.items() if key not in idle}

    def label(self, index: int, name: str = "") -> str:
        """Returns a legend's words for a run: its name or this one, and what sets it apart."""
        pairs = [
            f"{key.removesuffix(' (differs)').removesuffix(' (version)')}={row[index]}"
            for key, row in self.telling.items()
            if row[index] != "–"
        ]
        more = ["…"] * (len(pairs) > _MOST_IN_LABEL)
        return " ".join([name or self.names[index], *pairs[:_MOST_IN_LABEL], *more])


def idle_keys(runs: Sequence[Record]) -> set[str]:
    """Returns those of runner's own keys that change no curve."""
    # Where the task has a key of the same name, runner's own stands under `runner.`.
    keys = {key for run in runs for key in run.settings}
    return {f"runner.{key}" if f"runner.{key}" in keys else key for key in _CHANGE_NO_CURVE}


def headlines_of(runs: Sequence[Record]) -> list[str]:
    """Returns the headline metrics that most of these runs have."""
    counts = Counter(name for run in runs for name in run.headlines)
    return [name for name, _ in counts.most_common(_MOST_HEADLINES)]


def _libraries(runs: Sequence[Record]) -> Columns:
    """Returns those whose versions differ, and those that one run imported and another lacks."""
    listed = list(map(_environment_of, runs))
    imported, found = _columns([run.versions for run in runs]), {}
    for name in sorted({*imported, *_columns(listed)}):
        row = imported.get(name, [None] * len(runs))
        if None in row:  # Only the environment can tell, and it spells a git commit its own way.
            row = [each.get(name, own) for each, own in zip(listed, row, strict=True)]
        is_lacking = any(each and not version for each, version in zip(listed, row, strict=True))
        if len({*row} - {None}) > 1 or (is_lacking and name in imported):
            found[name] = row
    return found


def _environment_of(run: Record) -> dict[str, str]:
    with suppress(OSError, ValueError):
        return listed_in((run.path / (run.environment or "")).read_text(encoding="utf-8"))
    return {}


def _columns(mappings: Sequence[Mapping[str, Any]]) -> Columns:
    names = dict.fromkeys(name for each in mappings for name in each)
    return {name: [each.get(name) for each in mappings] for name in names}


def _differing(columns: Columns) -> Columns:
    return {name: row for name, row in columns.items() if row.count(row[0]) < len(row)}
