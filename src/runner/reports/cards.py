"""The cards of a run's page: its outputs as pictures, tables and charts."""

import base64
import csv
import json
import os
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field, replace
from itertools import islice
from pathlib import Path
from typing import Any

import msgspec
from markupsafe import Markup

from runner.errors import Refused, describe
from runner.inputs.patterns import natural_order
from runner.reports import charts
from runner.reports.thinning import ThinnedCurve
from runner.storage.record import Record
from runner.storage.requirements import as_number
from runner.task.outputs import Chart, Table
from runner.terminal import format_number, format_value

MAX_ROWS = 200
MAX_SPANS = 1000
MAX_PICTURES = 24
MAX_BYTES = 32 << 20
"""For a JSON document, a picture, and all of `files/`'s. JSON Lines and CSV can be any size."""

PICTURES = {".jpg": "jpeg", ".jpeg": "jpeg", ".png": "png", ".webp": "webp", ".gif": "gif"}
PICTURES[".svg"] = "svg+xml"  # as a picture, it can run no script and load nothing
_UNREADABLE = (OSError, ValueError, KeyError, TypeError, OverflowError, RecursionError, csv.Error)


@dataclass(frozen=True)
class Card:
    title: str
    subtitle: str = ""
    chart: Markup | None = None
    pictures: dict[str, str] = field(default_factory=dict)
    """A URL for each caption."""
    header: list[str] = field(default_factory=list)
    rows: list[list[str]] = field(default_factory=list)
    note: str | None = None
    group: str = ""
    """The heading that it stands under, with the cards beside it."""


def output_cards(record: Record, url_of: Callable[[str], str] | None = None) -> Iterator[Card]:
    """Yields a card for each picture, table and chart that the task declared.

    A picture is embedded, unless `url_of` gives an address for its path in the run.
    """
    for output in record.outputs.values():
        file = Path(os.path.realpath(record.path / output["path"]))
        described = output["description"].rstrip(".")
        title = described or file.stem.replace("_", " ").capitalize()
        for view in [None] if file.suffix.lower() in PICTURES else output["show"]:
            card = Card(title, output["path"])
            try:
                if not file.is_relative_to(record.path):
                    raise ValueError("it lies outside the run")
                if view is None:
                    url = url_of(output["path"]) if url_of and file.is_file() else _data_url(file)
                    card = replace(card, pictures={"": url})
                elif view["view"] == "Chart":
                    card = _with_chart(card, file, msgspec.convert(view, Chart))
                else:
                    card = _with_table(card, file, msgspec.convert(view, Table))
            except _UNREADABLE as error:
                card = replace(card, note=f"This can't be shown: {describe(error)}")
            if card.title != title and described:
                card = replace(card, subtitle=f"{described} · {card.subtitle}")
            yield card


def picture_cards(record: Record, url_of: Callable[[str], str] | None = None) -> Iterator[Card]:
    """Yields a card with the pictures in `files/`. Of many, it takes evenly spaced ones."""
    top = record.path / "files"
    declared = {output["path"] for output in record.outputs.values()}
    names = [
        f"{folder}/{name}".removeprefix(f"{top}/")
        for folder, _, names in os.walk(top)
        for name in names
        if name[name.rfind(".") :].lower() in PICTURES
    ]
    names = sorted((name for name in names if f"files/{name}" not in declared), key=natural_order)
    count = min(len(names), MAX_PICTURES)
    pictures, room = {}, MAX_BYTES
    for name in (names[n * (len(names) - 1) // max(count - 1, 1)] for n in range(count)):
        with suppress(OSError, ValueError, Refused):
            file = Path(os.path.realpath(top / name))
            inside = file.is_relative_to(record.path) and file.is_file()
            if url_of:
                pictures[name] = url_of(f"files/{name}")
            elif (
                inside and file.suffix.lower() in PICTURES and (size := file.stat().st_size) <= room
            ):
                pictures[name], room = _data_url(file), room - size
    if names:
        note = f"{len(pictures)} of {len(names):,} are shown." * (len(pictures) < len(names))
        yield Card("Pictures", "files/", pictures=pictures, note=note)


def _with_table(card: Card, file: Path, table: Table) -> Card:
    rows = _rows(file, table.rows)
    if table.count_by:
        counts = Counter(_text(row.get(table.count_by)) for row in rows)
        rows = iter([{table.count_by: key, "count": count} for key, count in counts.most_common()])
        card = replace(card, title=f"Count by {table.count_by}")
    first = list(islice(rows, MAX_ROWS))
    header = list(table.columns or dict.fromkeys(name for row in first for name in row))
    more = sum(1 for _ in rows)
    return replace(
        card,
        header=header,
        rows=[[_text(row.get(name)) for name in header] for row in first],
        note=f"And {more:,} more." if more else None if first else "None.",
    )


def _with_chart(card: Card, file: Path, chart: Chart) -> Card:
    names = [chart.y] if isinstance(chart.y, str) else chart.y
    curves = {name: ThinnedCurve(MAX_SPANS) for name in names}
    rows = _rows(file, chart.rows)
    while batch := list(islice(rows, 10_000)):
        for name, curve in curves.items():
            known = [row for row in batch if row.get(name) not in (None, "")]
            xs = [_number_or_name(row[chart.x]) for row in known]
            curve.extend(xs, [float(row[name]) for row in known])
    card = replace(card, title=f"{chart.y_label or ', '.join(names)} by {chart.x_label or chart.x}")
    series = [charts.Series(name, *curve.points()) for name, curve in curves.items() if curve.count]
    if not series:
        return replace(card, note="Nothing was measured.")
    draw = charts.bars if chart.kind == "bar" else charts.lines
    return replace(card, chart=draw(series, chart.x_label, chart.y_label, chart.log_x))


def _rows(file: Path, key: str | None) -> Iterator[dict[str, Any]]:
    with file.open(encoding="utf-8-sig", newline="") as lines:
        if file.suffix == ".json":
            document = json.loads(_read_whole(file))
            rows = document[key] if key else document
        elif file.suffix == ".csv":
            rows = csv.DictReader(lines)
        else:
            rows = (json.loads(line) for line in lines if line.strip())
        yield from map(dict, rows)


def _data_url(file: Path) -> str:
    encoded = base64.b64encode(_read_whole(file)).decode()
    return f"data:image/{PICTURES[file.suffix.lower()]};base64,{encoded}"


def _read_whole(file: Path) -> bytes:
    if file.stat().st_size > MAX_BYTES:
        raise ValueError(f"it is over {MAX_BYTES >> 20} MB")
    return file.read_bytes()


def _number_or_name(value: object) -> object:
    number = as_number(value)  # CSV has only text
    return format_value(value) if number is None else number


def _text(value: object) -> str:
    if value is None:
        return ""
    return format_number(value) if isinstance(value, float) else format_value(value)
