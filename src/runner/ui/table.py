"""The table of runs, and that of sweeps."""

import re
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from itertools import islice
from typing import Any

from runner.errors import Refused
from runner.reports.comparison import headlines_of, idle_keys
from runner.storage.query import Query
from runner.storage.record import LIVE, Record
from runner.storage.requirements import split_comparison
from runner.storage.store import tags_of
from runner.storage.sweep import Sweep
from runner.terminal import format_value
from runner.ui.address import ViewAddress
from runner.ui.root import Missing, Root

PAGE = 50
_MOST_SETTINGS = 8
_COMPARISON = re.compile(r"\s*[<>=!]+\s*")
_QUOTED = re.compile(r""""[^"]*"|'[^']*'""")
_WORD = re.compile(rf"""(?:{_QUOTED.pattern}|{_COMPARISON.pattern}|[^\s"'])+""")


def runs_view(root: Root, address: ViewAddress) -> dict[str, Any]:
    known = [task for task in root.tasks() if any(root.store.versions(task))]
    if (task := address.text("task")) and task not in known:
        raise Missing(f"{root.path} has no runs of {task}")
    tasks, skip, problem = [task] if task else known, address.count("skip"), ""
    try:
        conditions = conditions_in(address.text("where"))
        query = Query(conditions, tuple(address.texts("sort")), PAGE, live_first=True)
        runs, count = root.store.page(tasks, query, skip)
    except Refused as refusal:
        runs, count, problem = [], 0, str(refusal)
    runs = root.shown(runs)
    metrics, settings = headlines_of(runs), differing_settings(runs)
    usual = [*(f"metrics.{n}" for n in metrics), *(f"settings.{n}" for n in settings)]
    # Runs of several tasks share few names, so each row then lists its own.
    is_mixed = len({run.task for run in runs}) > 1
    columns = address.texts("column") if address.text("chosen") else [] if is_mixed else usual
    offered = (f"{kind}.{name}" for kind in ("metrics", "settings") for name in _names(runs, kind))
    return {
        "tasks": known,
        "runs": runs,
        "count": count,
        "skip": skip,
        "page": PAGE,
        "problem": problem,
        "warnings": root.store.warnings,
        "tags": tags_of(runs),
        "columns": columns,
        "offered": list(dict.fromkeys([*offered, *columns])),
        "pairs": _own_settings(runs) if is_mixed and not address.text("chosen") else None,
        "cell": _cell,
        "damaged": list(root.store.damaged.values()),
        "sweeps": [s for s in _sweeps(root, 0) if s.status in LIVE and task in ("", s.task)],
    }


def sweeps_view(root: Root, address: ViewAddress) -> dict[str, Any]:
    skip, count = address.count("skip"), sum(1 for _ in root.store.versions("sweeps"))
    sweeps = sorted(_sweeps(root, min(skip, count)), key=lambda sweep: sweep.status not in LIVE)
    return {"sweeps": sweeps, "count": count, "skip": skip, "page": PAGE}


def conditions_in(text: str) -> tuple[str, ...]:
    """Splits what was typed into the filter's box into what `--where` takes one at a time."""
    if _WORD.sub("", text).strip():
        raise Refused("a quote isn't closed")
    words = (word.strip().rstrip(",") for word in _WORD.findall(text))
    return tuple(_condition(word) for word in words if word.lower() not in ("and", "", "--where"))


def _condition(word: str) -> str:
    """Takes off the quotes, and leaves what stood in them as it is."""
    condition = _QUOTED.sub(lambda quoted: quoted[0][1:-1], word)
    with suppress(Refused):
        if len(_COMPARISON.findall(_QUOTED.sub("", word))) <= 1:
            return "".join(split_comparison(condition))
    raise Refused(
        f"can't read {condition!r}; write a name, one of < <= > >= ==, and a value, "
        "as in loss<0.3 model==wide"
    )


def differing_settings(runs: Sequence[Record]) -> list[str]:
    """Returns the settings that have several values among these runs, the most typed first."""
    idle, changed = idle_keys(runs), Counter(name for run in runs for name in run.changed)

    def differs(name: str) -> bool:
        first, *others = values = [run.settings[name] for run in runs if name in run.settings]
        return others.count(first) < len(others) or (len(values) < len(runs) and name in changed)

    names = [name for name in _names(runs, "settings") if name not in idle and differs(name)]
    return sorted(names, key=lambda name: -changed[name])[:_MOST_SETTINGS]


def _own_settings(runs: Sequence[Record]) -> dict[str, list[str]]:
    """Returns for each task the settings that differ among its runs, or that a lone one changed."""
    tasks: dict[str, list[Record]] = {}
    for run in runs:
        tasks.setdefault(run.task, []).append(run)
    return {
        task: differing_settings(own) or [name for name in own[0].changed if name != "outputs"]
        for task, own in tasks.items()
    }


def _names(runs: Sequence[Record], kind: str) -> list[str]:
    return list(dict.fromkeys(name for run in runs for name in getattr(run, kind)))


def _cell(run: Record, column: str) -> object:
    kind, _, name = column.partition(".")
    if kind == "metrics":
        with suppress(Refused, OSError):
            return run.metric(name)
    has_value = run.settings.get(name) is not None
    return format_value(run.settings[name]) if kind == "settings" and has_value else None


def _sweeps(root: Root, skip: int) -> list[Sweep]:
    sweeps = []
    for folder in islice(root.store.versions("sweeps"), skip, skip + PAGE):
        with suppress(Refused):
            if isinstance(found := root.get(f"sweeps/{folder.name}"), Sweep):
                sweeps.append(found)
    return sweeps
