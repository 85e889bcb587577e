"""What a run's declared outputs have to show: pictures, tables and charts."""

import base64
import csv
import json
import math
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path
from typing import Any

import msgspec

from runner.errors import describe
from runner.storage.record import Record
from runner.task.outputs import Chart, Table
from runner.terminal import format_number, format_value

MAX_ROWS = 200
MAX_POINTS = 2000
MAX_BYTES = 32 << 20
"""For a picture or a JSON document. JSON Lines and CSV are streamed, and can be any size."""

_PICTURES = {".jpg": "jpeg", ".jpeg": "jpeg", ".png": "png", ".webp": "webp", ".gif": "gif"}


@dataclass(frozen=True)
class Exhibit:
    title: str
    description: str
    picture: str | None = None
    """A data URL."""
    svg: str | None = None
    header: list[str] = field(default_factory=list)
    rows: list[list[str]] = field(default_factory=list)
    note: str | None = None


def exhibits_of(record: Record) -> Iterator[Exhibit]:
    for output in record.outputs.values():
        file = (record.path / output["path"]).resolve()
        views = [{"view": "picture"}] if file.suffix.lower() in _PICTURES else output["show"]
        for view in views:
            try:
                if not file.is_relative_to(record.path):
                    raise ValueError("it lies outside the run")
                content = _shown(file, view)
            except (OSError, ValueError, KeyError, TypeError, RecursionError, csv.Error) as error:
                content = {"note": f"This can't be shown: {describe(error)}"}
            yield Exhibit(output["path"], output["description"], **content)


def _shown(file: Path, view: dict[str, Any]) -> dict[str, Any]:
    if view["view"] == "picture":
        encoded = base64.b64encode(_whole(file)).decode()
        return {"picture": f"data:image/{_PICTURES[file.suffix.lower()]};base64,{encoded}"}
    if view["view"] == "Chart":
        return _chart(file, msgspec.convert(view, Chart))
    return _table(file, msgspec.convert(view, Table))


def _table(file: Path, table: Table) -> dict[str, Any]:
    rows = _rows(file, table.rows)
    if table.count_by:
        counts = Counter(_text(row.get(table.count_by)) for row in rows)
        rows = iter([{table.count_by: key, "count": count} for key, count in counts.most_common()])
    first = list(islice(rows, MAX_ROWS))
    header = list(table.columns or dict.fromkeys(name for row in first for name in row))
    more = sum(1 for _ in rows)
    return {
        "header": header,
        "rows": [[_text(row.get(name)) for name in header] for row in first],
        "note": f"And {more:,} more." if more else None if first else "None.",
    }


def _chart(file: Path, chart: Chart) -> dict[str, Any]:
    from runner.reports import charts

    step = math.ceil(sum(1 for _ in _rows(file, chart.rows)) / MAX_POINTS) or 1
    rows = list(islice(_rows(file, chart.rows), 0, None, step))
    series = []
    for name in [chart.y] if isinstance(chart.y, str) else chart.y:
        if known := [row for row in rows if row.get(name) not in (None, "")]:
            x = [_number_or_name(row[chart.x]) for row in known]
            series.append(charts.Series(name, x, [float(row[name]) for row in known]))
    if not series:
        return {"note": "Nothing was measured."}
    draw = charts.bars if chart.kind == "bar" else charts.lines
    note = f"One row in {step:,} is drawn." if step > 1 else None
    return {"svg": draw(series, chart.x_label, chart.y_label, chart.log_x), "note": note}


def _rows(file: Path, key: str | None) -> Iterator[dict[str, Any]]:
    with file.open(encoding="utf-8-sig", newline="") as lines:
        if file.suffix == ".json":
            document = json.loads(_whole(file))
            rows = document[key] if key else document
        elif file.suffix == ".csv":
            rows = csv.DictReader(lines)
        else:
            rows = (json.loads(line) for line in lines if line.strip())
        yield from map(dict, rows)


def _whole(file: Path) -> bytes:
    if file.stat().st_size > MAX_BYTES:
        raise ValueError(f"it is over {MAX_BYTES >> 20} MB")
    return file.read_bytes()


def _number_or_name(value: object) -> object:
    if isinstance(value, str):
        with suppress(ValueError):
            value = json.loads(value)  # CSV has only text
    return value if type(value) in (int, float) else format_value(value)


def _text(value: object) -> str:
    return (
        ""
        if value is None
        else format_number(value)
        if isinstance(value, float)
        else format_value(value)
    )
