"""The templates that reports and the live page share, and their filters."""

import shlex

from jinja2 import ChoiceLoader, Environment, PackageLoader, StrictUndefined

from runner import terminal
from runner.reports import facts, summary
from runner.storage.lineage import sources_of
from runner.storage.requirements import outcome_of


def templates(*packages: str) -> Environment:
    """Returns those of these packages, and then the reports' own. All of them escape text."""
    environment = Environment(
        loader=ChoiceLoader([PackageLoader(each) for each in (*packages, "runner.reports")]),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        auto_reload=False,
    )
    environment.globals["summary"] = summary
    environment.filters |= {
        "number": terminal.format_number,
        "setting": terminal.format_value,
        "duration": terminal.format_duration,
        "extent": terminal.format_extent,
        "size": terminal.format_size,
        "shell": shlex.join,
        "outcome": outcome_of,
        "code": facts.code_label,
        "brief_settings": facts.brief_settings,
        "sources": sources_of,
    }
    return environment
