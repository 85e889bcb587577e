"""The view that lays runs over each other."""

from itertools import islice
from typing import Any

from runner.errors import Refused
from runner.history.differences import code_diff, code_folders
from runner.reports.comparison import headlines_of
from runner.reports.curves import MAX_RUNS
from runner.storage.files import files_in
from runner.storage.store import tags_of
from runner.ui.address import ViewAddress
from runner.ui.charts import charts_url
from runner.ui.legend import compared, legend_of
from runner.ui.root import Root

_MOST_METRICS = 200
_MOST_DIFF_LINES = 2000


def comparison_view(root: Root, address: ViewAddress) -> dict[str, Any]:
    if len(names := address.texts("run")) > MAX_RUNS:
        raise Refused(f"{MAX_RUNS} runs can be compared at once, and these are {len(names):,}")
    runs, problems = root.runs(names)
    if not runs:
        return {"runs": runs, "problems": problems}
    comparison, legend = compared(runs), legend_of(runs, bool(address.text("bands")))
    return {
        "runs": runs,
        "problems": problems,
        "comparison": comparison,
        "metrics": list(dict.fromkeys([*headlines_of(runs), *comparison.metrics]))[:_MOST_METRICS],
        "tags": tags_of(runs),
        "entries": {run.name: entry for entry in legend for run in entry.runs},
        "has_seeds": len(legend_of(runs, bands=True)) < len(runs),
        "charts": charts_url(root, runs, address),
        "usage": charts_url(root, runs, address, usage=True),
    }


def diff_view(root: Root, address: ViewAddress) -> dict[str, Any]:
    """Returns each patch from the first run's code to another's, and the runs that it leads to."""
    runs = [run for run in root.runs(address.texts("run")[:MAX_RUNS])[0] if run.sources]
    patches: dict[tuple[str, ...], list[str]] = {}
    kept = [
        run for run in runs if all(all(map(root.holds, files_in(f))) for f in code_folders(run))
    ]
    for run in kept[1:]:
        if lines := tuple(islice(code_diff(kept[0], run), _MOST_DIFF_LINES + 1)):
            patches.setdefault(lines, []).append(run.name)
    return {"kept": kept, "patches": patches, "most": _MOST_DIFF_LINES}
