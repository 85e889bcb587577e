"""A run's facts in words, the same for the terminal and for pages."""

from pathlib import Path

from runner.storage.dropped import dropped_from
from runner.storage.pulled import files_not_pulled
from runner.storage.record import Record, RecordedCode, RecordedUsage
from runner.terminal import format_duration, format_size, format_value

_MOST_DROPPED_SHOWN = 3


def facts_of(run: Record) -> dict[str, str]:
    """Returns where and from what a run was made, leaving out what doesn't apply to it."""
    code = code_label(run.code)
    if run.code and run.code["branch"]:
        code += f" on {run.code['branch']}"
    if run.code and "unknown" in run.code:
        code += f", since git failed: {run.code['unknown']}"
    elif run.code and run.code["dirty"]:
        code += ", with uncommitted changes" + (f" in {d}" if (d := run.code["diff"]) else "")
    if run.code and "ignored" in run.code:
        code += f"; used and not kept, since git ignores them: {', '.join(run.code['ignored'])}"
    facts = {
        "user": run.user,
        "code": code,
        "sources": run.sources and f"{run.sources}/",
        "resumed from": run.resumed_from,
        "sweep": run.sweep,
        "reason": run.reason,
        "python": run.versions.get("python"),
        "environment": run.environment,
        "warnings": "; ".join(run.warnings),
        "device": run.device,
        "GPUs": ", ".join(run.gpus or ()),
        "usage": run.usage and _usage(run.usage),
        "not pulled": files_not_pulled(run.path),
        "dropped": _dropped(dropped_from(run.path)),
        "units": ", ".join(f"{count:,} {what}" for what, count in run.units.items() if count),
        "curves": run.curves,
        "partial": run.partial and f"unfinished outputs are in {run.partial}",
    }
    return {name: text for name, text in facts.items() if text}


def _usage(usage: RecordedUsage) -> str:
    text = (
        f"{format_duration(usage['cpu_seconds'])} of CPU, up to {format_size(usage['peak_memory'])}"
    )
    if "gpu_peak_memory" in usage:
        peak = format_size(usage["gpu_peak_memory"])
        text += f"; GPU {usage['gpu_utilisation']:.0f}% busy, up to {peak}"
    return text


def _dropped(names: list[str]) -> str:
    more = len(names) - _MOST_DROPPED_SHOWN
    shown = ", ".join(names[:_MOST_DROPPED_SHOWN]) + f" and {more:,} more" * (more > 0)
    return shown and f"{shown}, on purpose, by prune --files"


def code_label(code: RecordedCode | None) -> str:
    """Returns the short commit, followed by a mark that tells uncommitted changes apart."""
    if code is None:
        return ""
    if "unknown" in code:
        return f"{code['commit'][:9]}+unknown" if code["commit"] else "unknown"
    changes = (code["checksum"] or "changes").rpartition(":")[2][:7]
    return (code["commit"] or "no commit")[:9] + (f"+{changes}" if code["dirty"] else "")


def brief_settings(run: Record, first: tuple[str, ...] = ()) -> str:
    """Returns the settings named in `first` and those that were changed, each cut short."""
    keys = [key for key in dict.fromkeys([*first, *run.changed]) if key in run.settings]
    return " ".join(f"{key}={brief(format_value(run.settings[key]))}" for key in keys)


def brief(value: str) -> str:
    """Returns the end of a long value, which for a path says the most."""
    if "/" in value and (here := Path.cwd()).name:
        value = value.replace(f"{here}/", "")
    return value if len(value) <= 32 else f"…{value[-31:]}"
