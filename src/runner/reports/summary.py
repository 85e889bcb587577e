"""A sweep as a table, for the terminal, its page and CSV."""

from statistics import median

from runner.storage.ranking import Job, Point
from runner.storage.requirements import split_comparison
from runner.storage.rows import csv_text
from runner.storage.sweep import Sweep
from runner.terminal import format_duration, format_number, format_value

_OWN_COLUMNS = ("best", "runs_ok", "runs_failed", "runs", "unmet")
_MARKS = {"best": "*", "tied": "=", "ruled out": "x", "stopped": "-", "": ""}


def setting_keys(sweep: Sweep) -> list[str]:
    """Returns the swept keys that tell its points apart, which leaves out the seeds."""
    return [key for key in sweep.keys if all(key in point.values for point in sweep.points)]


def setting_titles(sweep: Sweep) -> list[str]:
    """Returns the columns of `setting_keys`: `settings.NAME` where another has that name."""
    taken = {*_OWN_COLUMNS, *(name for point in sweep.points for name in point.metrics)}
    return [f"settings.{key}" if key in taken else key for key in setting_keys(sweep)]


def shown_metrics(sweep: Sweep) -> list[str]:
    """Returns the objective, the metrics that ruled points out, and the other headlines."""
    missed = [split_comparison(text)[0] for point in sweep.points for text in point.unmet]
    return list(dict.fromkeys([*sweep.headlines[:1], *missed, *sweep.headlines]))


def standing_of(sweep: Sweep, index: int) -> str:
    """Returns "best", "tied", "ruled out", "stopped" or "" for a point."""
    if sweep.points[index].stopped_at:
        return "stopped"
    if sweep.points[index].unmet or sweep.points[index].other_code:
        return "ruled out"
    return "best" if index == sweep.verdict.best else "tied" if index in sweep.verdict.tied else ""


def repeats_note(sweep: Sweep) -> str:
    """Returns what a figure is where points are repeated, else ""."""
    seeds = [key for key in sweep.keys if key not in setting_keys(sweep)]
    count = max([sweep.repeat, *(len(point.runs) for point in sweep.points)])
    over = f" over {' and '.join(seeds)}" if seeds else ""
    return f"the median (lowest–highest) of {count} runs{over}" if count > 1 else ""


def runs_of(point: Point) -> str:
    """Returns a point's versions, with what went wrong in any."""
    notes = [run.rpartition("/")[2] for run in point.runs]
    if point.unmet:
        notes.append(f"(misses {', '.join(point.unmet)})")
    elif point.failed:
        notes.append(f"({point.failed} failed)")
    if point.other_code:
        notes.append(f"(read another {', '.join(point.other_code[:3])})")
    if point.stopped_at:
        notes.append(f"(stopped at step {', '.join(map(format_number, point.stopped_at))})")
    if len(point.runs) > point.succeeded + point.failed + len(point.stopped_at):
        notes.append("(interrupted)")
    return " ".join(notes)


def stops_note(sweep: Sweep) -> str:
    """Returns how many jobs were stopped early and what that saved, or "" if none was."""
    if not (stopped := [job.seconds or 0 for job in sweep.jobs if job.status == "stopped"]):
        return ""
    note = f"Stopped early: {len(stopped):,} of {len(sweep.jobs):,} jobs."
    if whole := [job.seconds for job in sweep.jobs if job.status == "succeeded" and job.seconds]:
        saved = sum(max(median(whole) - seconds, 0) for seconds in stopped)
        share = saved / (saved + sum(job.seconds or 0 for job in sweep.jobs))
        note += f" That saved about {format_duration(saved)}, or {share:.0%} of the jobs' time."
    return note


def failures_of(sweep: Sweep) -> list[Job]:
    """Returns the jobs that failed for a reason other than a missed requirement."""
    return [job for job in sweep.jobs if job.status == "failed" and not job.unmet]


def summary_rows(sweep: Sweep) -> tuple[list[str], list[list[str]]]:
    """Returns the header and the rows, each of which starts with the mark of its standing."""
    keys, metrics = setting_keys(sweep), shown_metrics(sweep)
    rows = [
        [
            _MARKS[standing_of(sweep, index)],
            *(format_value(point.values[key]) for key in keys),
            *(str(point.metrics.get(name, "–")) for name in metrics),
            runs_of(point),
        ]
        for index, point in enumerate(sweep.points)
    ]
    return ["", *setting_titles(sweep), *metrics, "runs"], rows


def summary_csv(sweep: Sweep) -> str:
    """Returns a row for each point, with every metric's median, and with repeats its range."""
    keys = setting_keys(sweep)
    measured = (name for point in sweep.points for name in point.metrics)
    parts = {"": "median"} | ({"_low": "low", "_high": "high"} if repeats_note(sweep) else {})
    columns = [
        (name, end) for name in dict.fromkeys([*sweep.headlines, *measured]) for end in parts
    ]
    names = ("metrics." * (name + end in _OWN_COLUMNS) + name + end for name, end in columns)
    header = [*setting_titles(sweep), *names, *_OWN_COLUMNS]
    rows: list[list[object]] = [[*header]]
    for index, point in enumerate(sweep.points):
        figures = [getattr(point.metrics.get(name), parts[end], "") for name, end in columns]
        facts = [index == sweep.verdict.best, point.succeeded, point.failed, " ".join(point.runs)]
        rows.append(
            [*(point.values[key] for key in keys), *figures, *facts, "; ".join(point.unmet)]
        )
    # A sweep that ruled nothing out has no column for it.
    width = len(header) - (not any(point.unmet for point in sweep.points))
    rows = [row[:width] for row in rows]
    if any(point.stopped_at for point in sweep.points):
        steps = (" ".join(map(str, point.stopped_at)) for point in sweep.points)
        rows = [[*row, cell] for row, cell in zip(rows, ["stopped_at", *steps], strict=True)]
    return csv_text(rows)
