"""Writes self-contained HTML pages: of a run, a sweep, several runs, or all of them."""

import base64
import hashlib
from collections import Counter
from collections.abc import Iterator, Sequence
from importlib import resources

from runner.reports import charts, facts
from runner.reports.cards import Card, output_cards, picture_cards
from runner.reports.comparison import Comparison, headlines_of
from runner.reports.curves import curve_cards, usage_cards
from runner.reports.steps import step_graph
from runner.reports.sweep_charts import sweep_cards
from runner.reports.templating import templates
from runner.storage.record import Record
from runner.storage.store import tags_of
from runner.storage.sweep import Sweep

_MOST_BARS = 12


def run_page(record: Record) -> str:
    return _render(
        "run.html",
        subject=record,
        tags=tags_of([record]).get(record.path, []),
        facts=facts.facts_of(record),
        graph=record.steps and step_graph(record),
        cards=[
            *curve_cards([(record.name, record)]),
            *output_cards(record),
            *picture_cards(record),
            *usage_cards([(record.name, record)]),
        ],
    )


def sweep_page(sweep: Sweep) -> str:
    return _render("sweep.html", subject=sweep, cards=list(sweep_cards(sweep)))


def comparison_page(runs: Sequence[Record]) -> str:
    comparison = Comparison.of(runs)
    labelled = [(comparison.label(index), run) for index, run in enumerate(runs)]
    return _render(
        "comparison.html",
        runs=runs,
        comparison=comparison,
        metrics=list(dict.fromkeys([*headlines_of(runs), *comparison.metrics])),
        tags=tags_of(runs),
        cards=[*curve_cards(labelled), *_metric_cards(comparison), *usage_cards(labelled)],
    )


def index_page(runs: Sequence[Record]) -> str:
    tasks: dict[str, list[Record]] = {}
    for run in runs:
        tasks.setdefault(run.task, []).append(run)
    return _render(
        "index.html",
        tables=[(task, own, headlines_of(own)) for task, own in tasks.items()],
        names={run.name for run in runs},
        statuses=Counter(run.status for run in runs),
        tags=tags_of(runs),
    )


def _metric_cards(comparison: Comparison) -> Iterator[Card]:
    """Yields a bar for each run and headline metric, where the runs are few enough to label."""
    for name in headlines_of(comparison.runs) if len(comparison.runs) <= _MOST_BARS else ():
        pairs = zip(comparison.names, comparison.metrics[name], strict=True)
        values = {run: value for run, value in pairs if value is not None}
        if len(values) > 1:
            series = charts.Series(name, list(values), list(values.values()))
            yield Card(f"{name} by run", chart=charts.bars([series], "run", name))


def _render(template: str, **values: object) -> str:
    # The page's policy lets this one script run, and nothing load.
    script = (resources.files("runner.reports") / "templates" / "page.js").read_text("utf-8")
    digest = base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()
    return templates().get_template(template).render(script=script, digest=digest, **values)
