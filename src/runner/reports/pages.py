"""One self-contained HTML page for a run or a sweep."""

import base64
import hashlib
import shlex
from importlib import resources

from jinja2 import Environment, PackageLoader, StrictUndefined

from runner import terminal
from runner.reports import summary
from runner.reports.exhibits import exhibits_of
from runner.storage.record import Record
from runner.storage.sweep import Sweep


def run_page(record: Record) -> str:
    return _render("run.html", subject=record, exhibits=list(exhibits_of(record)))


def sweep_page(sweep: Sweep) -> str:
    from runner.reports.sweep_charts import sweep_charts

    return _render("sweep.html", subject=sweep, charts=list(sweep_charts(sweep)), summary=summary)


def _render(template: str, **values: object) -> str:
    environment = Environment(
        loader=PackageLoader("runner.reports"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {
        "number": terminal.format_number,
        "setting": terminal.format_value,
        "duration": terminal.format_duration,
        "extent": terminal.format_extent,
        "shell": shlex.join,
    }
    # The page's policy lets this one script run, and nothing load.
    script = (resources.files("runner.reports") / "templates" / "sort.js").read_text()
    digest = base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()
    return environment.get_template(template).render(script=script, digest=digest, **values)
