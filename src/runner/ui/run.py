"""The view of one run, which may be a pipeline, and its parts that take longer."""

import time
from collections.abc import Callable
from itertools import islice
from typing import Any

from runner.reports.cards import output_cards, picture_cards
from runner.reports.facts import facts_of
from runner.reports.logs import logs_of
from runner.reports.steps import step_graph
from runner.storage.lineage import sources_of
from runner.storage.pulled import files_not_pulled
from runner.storage.record import LIVE, Record
from runner.storage.store import tags_of
from runner.storage.sweep import Sweep
from runner.ui import files
from runner.ui.address import ViewAddress, run_url, url
from runner.ui.charts import charts_url
from runner.ui.log import WINDOW_BYTES, Excerpt, excerpt_of
from runner.ui.root import Missing, Root

TABS = ("overview", "log", "files", "details")
_ABSENCES = ("not pulled", "dropped")
_FILES_EVERY_S = 4
_GLIMPSE_BYTES = 4000
_MOST_DERIVED = 200


def run_view(root: Root, run: Record, address: ViewAddress) -> dict[str, Any]:
    if (tab := address.text("tab") or TABS[0]) not in TABS:
        raise Missing(f"a run has no {tab!r}; it has {', '.join(TABS)}")
    facts = facts_of(run)
    absent = [f"{name.capitalize()}: {facts[name]}" for name in _ABSENCES if name in facts]
    # Nothing tells cheaply that a live run has new files, so its parts are fetched by the clock.
    version = time.time() // _FILES_EVERY_S if run.status in LIVE else len(absent)
    view = {
        "subject": run,
        "tab": tab,
        "tabs": TABS,
        "tags": tags_of([run]).get(run.path, []),
        "facts": facts,
        "absent": "; ".join(absent),
        "part": lambda name, **query: url(f"/parts/{name}", run=run.name, v=version, **query),
    }
    if tab == "log":
        return view | {"log": log_of(root, run, address.count("end")), "window": WINDOW_BYTES}
    if tab != "overview":
        return view
    return view | {
        "graph": run.steps and step_graph(run, run_url),
        "steps": root.steps(run),
        "charts": charts_url(root, [run], address),
        "usage": charts_url(root, [run], address, usage=True),
        "log": log_of(root, run, 0, _GLIMPSE_BYTES),
    }


def log_of(
    root: Root, found: Record | Sweep, end: int, length: int = WINDOW_BYTES
) -> Excerpt | None:
    own = (file for file in logs_of(found) if file.parent == found.path)
    readable = (file for file in own if root.holds(file) and file.is_file())
    return next((excerpt_of(file, end, length) for file in readable), None)


def outputs_view(
    root: Root, address: ViewAddress, file_url: Callable[[str, str], str]
) -> dict[str, Any]:
    if files_not_pulled((run := root.run(address.text("run"))).path):
        return {"cards": []}

    def url_of(path: str) -> str:
        return f"{file_url(run.name, path)}&v={root.file(run, path).stat().st_mtime_ns}"

    pictures = picture_cards(run, url_of) if root.holds(run.path / "files") else ()
    return {"cards": sorted([*output_cards(run, url_of), *pictures], key=lambda c: not c.pictures)}


def files_view(root: Root, address: ViewAddress) -> dict[str, Any]:
    run, path, skip = root.get(address.text("run")), address.text("path"), address.count("skip")
    # At the top, names that start with a dot are runner's own business.
    entries, count = files.listing_of(root, root.file(run, path), skip, hidden=bool(path))
    return {
        "subject": run,
        "folders": [each for each in path.split("/") if each],
        "entries": entries,
        "count": count,
        "skip": skip,
        "page": files.PAGE,
        "address": ViewAddress(
            f"/runs/{run.name}", {"tab": ["files"], "path": [path] * bool(path)}
        ),
    }


def lineage_view(root: Root, address: ViewAddress) -> dict[str, Any]:
    run = root.run(address.text("run"))
    derived = root.store.derived_from(run.name)
    return {
        "sources": root.runs(sources_of(run)),
        "derived": root.runs(islice(derived, _MOST_DERIVED)),
        "more": max(len(derived) - _MOST_DERIVED, 0),
    }
