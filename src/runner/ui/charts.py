"""Which charts some runs have, and the lines of each."""

import math
from array import array
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import xxhash

from runner.errors import Refused
from runner.reports.curves import MAX_CURVES, MAX_RUNS, USAGE, by_prefix
from runner.storage.found import useful_first
from runner.storage.record import LIVE, REACHED, Record, now
from runner.terminal import printable
from runner.ui import lines
from runner.ui.address import ViewAddress, url
from runner.ui.curves import Curve, Curves, CurvesFile, sources_of, usage_of
from runner.ui.legend import legend_of
from runner.ui.root import Root

MAX_WEIGHT = 0.999
_MOST_UNGROUPED = 6
_LINE_OPTIONS = ("x", "smooth", "bands", "log")


@dataclass(frozen=True)
class CurveChart:
    title: str
    unit: str
    url: str
    """Where its lines are. It changes whenever they do."""


def charts_url(
    root: Root, runs: Sequence[Record], address: ViewAddress, usage: bool = False
) -> str:
    """Returns the address of these runs' charts, which changes whenever their curves do."""
    files = [source.version for run in runs for _, source in _sources(root, run, usage)]
    names = ("bands",) if usage else (*_LINE_OPTIONS, "find", "all")
    options = {name: address.text(name) for name in names}
    shown = [run.name for run in runs]
    return url("/parts/charts", run=shown, usage=usage * "1", v=_digest(files), **options)


def charts_view(root: Root, curves: Curves, address: ViewAddress) -> dict[str, Any]:
    runs, usage = _runs(root, address), bool(address.text("usage"))
    counts: dict[str, list[tuple[int, object]]] = {}
    for run in runs:
        for prefix, source in _sources(root, run, usage):
            own = curves.counts(source)
            for name in useful_first(own, source.run.found):
                counts.setdefault(prefix + name, []).append((own[name], source.run.status))
    # What an ended run logged once is a metric, and the table has it.
    names = [name for name in counts if any(n > 1 or status in LIVE for n, status in counts[name])]
    found = [name for name in names if address.text("find").lower() in name.lower()]
    shown = found if address.text("all") else found[:MAX_CURVES]
    if usage:
        names = found = shown = [name for name in USAGE if name in names]

    def chart(name: str) -> CurveChart:
        title, unit, _ = USAGE[name] if usage else (name, "", 1)
        where = replace(address, path="/lines")
        return CurveChart(
            title, unit, where.but(name=name, v=_digest(counts[name]), find="", all="")
        )

    groups = by_prefix(shown) if len(shown) > _MOST_UNGROUPED else {"Usage" * usage: shown}
    return {
        "groups": {title: list(map(chart, each)) for title, each in groups.items() if each},
        "found": len(found),
        "left_out": len(found) - len(shown),
        "has_curves": bool(names),
        "awaits_curves": not (names or usage) and any(run.status in LIVE for run in runs),
    }


def chart_lines(root: Root, curves: Curves, address: ViewAddress) -> dict[str, Any]:
    """Returns what the script draws in one chart, between `from` and `to`."""
    if not 0 <= (weight := address.number("smooth")) <= MAX_WEIGHT:
        raise Refused(f"smoothing must be from 0 to {MAX_WEIGHT}")
    low, high = (address.number(end) if address.text(end) else None for end in ("from", "to"))
    window = (-math.inf if low is None else low, math.inf if high is None else high)
    runs = _runs(root, address)
    spans = max(100, min(600, 6000 // max(len(runs), 1)))
    reading = _Reading(root, curves, address)
    drawn: list[dict[str, Any]] = []
    for entry in legend_of(runs, bool(address.text("bands"))):
        if not (raw := [each for each in map(reading.curve, entry.runs) if each and each.xs]):
            continue
        smooth = [lines.smoothed(each, weight) for each in raw] if weight else raw
        line: dict[str, Any] = {"label": printable(entry.label), "colour": entry.colour}
        if len(raw) > 1:
            line |= lines.band(smooth, window, spans)
        else:
            line["x"], line["y"] = lines.thinned(smooth[0], window, spans)
            line["raw"] = lines.thinned(raw[0], window, spans) if weight else None
        drawn.append(line | {"key": printable(entry.runs[0].name)})
    axis = "seconds" if address.text("usage") or address.text("x") == "time" else "step"
    note = reading.note
    if address.text("log") and any(y <= 0 for line in drawn for y in line.get("low", line["y"])):
        note = f"{note} A log scale leaves out values of zero or less.".strip()
    return {"lines": drawn, "axis": axis, "note": note}


class _Reading:
    """Fetches one chart's curve from run after run, and notes what the chart must own up to."""

    def __init__(self, root: Root, curves: Curves, address: ViewAddress) -> None:
        self._root, self._curves, self._name = root, curves, address.text("name")
        self._usage, self._by_time = bool(address.text("usage")), address.text("x") == "time"
        self._not_finite, self._is_estimated = 0, False

    @property
    def note(self) -> str:
        lost = f"NaN or infinite, and not drawn: {self._not_finite:,}. " * bool(self._not_finite)
        estimate = "Estimated: points are spread evenly over the run." * self._is_estimated
        return (lost + estimate).strip()

    def curve(self, run: Record) -> Curve | None:
        for prefix, source in _sources(self._root, run, self._usage):
            name = self._name.removeprefix(prefix)
            if self._name.startswith(prefix) and (curve := self._curves.curve(source, name)):
                self._not_finite += curve.not_finite
                if self._usage and name in USAGE:
                    return replace(curve, ys=array("d", [y / USAGE[name][2] for y in curve.ys]))
                return self._timed(curve, source.run, name) if self._by_time and curve.xs else curve
        return None

    def _timed(self, curve: Curve, run: Record, name: str) -> Curve:
        reached = None
        if curve.is_sorted and (usage := usage_of(self._root, run)):
            # A found curve may get its folder in front only when the run ends.
            spellings = (REACHED + each for each in (name, name.partition("/")[2]))
            reached = next(
                filter(None, (self._curves.curve(usage, each) for each in spellings)), None
            )
        self._is_estimated |= reached is None
        end = run.ended.timestamp() if run.ended else now().timestamp()
        if not run.ended and run.status not in LIVE:
            end = (run.path / str(run.curves)).stat().st_mtime
        return lines.by_time(curve, reached, end - run.started.timestamp())


def _runs(root: Root, address: ViewAddress) -> list[Record]:
    """Refuses where one has just gone, so that what is drawn stays until the view has caught up."""
    return list(map(root.run, address.texts("run")[:MAX_RUNS]))


def _sources(root: Root, run: Record, usage: bool) -> Iterator[tuple[str, CurvesFile]]:
    if not usage:
        yield from sources_of(root, run)
    elif source := usage_of(root, run):
        yield "", source


def _digest(value: object) -> str:
    return xxhash.xxh32_hexdigest(ascii(value).encode())
