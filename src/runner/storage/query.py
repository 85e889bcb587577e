"""Filters and sorts runs by their metrics, their settings, and who started them when."""

import re
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Any

from runner.durations import duration_of
from runner.errors import Refused, nearest
from runner.storage.record import Record, now
from runner.storage.requirements import (
    COMPARISONS,
    as_number,
    parse_requirement,
    split_comparison,
)
from runner.terminal import format_value, warn

MISSING = object()
OWN_COLUMNS = ("user", "commit", "tag", "started")
"""What these names mean where no run has such a metric or setting. `runner.NAME` always does."""


@dataclass(frozen=True)
class RunColumns:
    """Runs as columns. Each has a value for every run, or `MISSING`."""

    columns: dict[str, list[Any]]
    names: Callable[[], Collection[str]]
    """Returns the name of every metric and setting."""
    warn: Callable[[str], None] = warn


@dataclass(frozen=True)
class Query:
    """What `ls` is asked."""

    where: Sequence[str] = ()
    sort: Sequence[str] = ()
    limit: int | None = None
    baseline: Record | None = None
    live_first: bool = False

    @property
    def names(self) -> list[str]:
        """The names that it sorts and filters by."""
        sorting = [order.removeprefix("-") for order in self.sort]
        return [*sorting, *(split_comparison(condition)[0] for condition in self.where)]

    @property
    def columns(self) -> set[str]:
        """The columns that answering it takes."""
        own = {name.removeprefix("runner.") for name in self.names} & {*OWN_COLUMNS}
        own |= {"live"} if self.live_first else set()
        return {"started", *own, *(each for name in self.names for each in _meanings(name))}

    def answer(self, table: RunColumns) -> list[int]:
        """Returns the places in the table of all the runs that match, in order."""
        values = {name: _values_of(name, table) for name in dict.fromkeys(self.names)}
        started = table.columns["started"]
        places: Any = range(len(started))
        for condition in self.where:
            column, is_own = values[split_comparison(condition)[0]]
            test = _own_test(condition) if is_own else self._test(condition)
            places = [place for place in places if test(column[place])]
        for name, (column, _) in values.items():
            if column and not _has_value(column):
                # A misspelt name would silently match nothing.
                advice = nearest(name, table.names(), "`runner show RUN` lists those of a run")
                raise Refused(f"none of these runs has a metric or setting {name!r}; {advice}")
        ordered = sorted(places, key=started.__getitem__, reverse=True)
        for order in reversed(self.sort):
            ordered = _sorted(ordered, values[order.removeprefix("-")][0], order.startswith("-"))
        if self.live_first and True in (live := table.columns["live"]):
            ordered.sort(key=lambda place: live[place] is not True)
        return ordered

    def _test(self, condition: str) -> Callable[[Any], bool]:
        """Returns the test of a requirement, or of `NAME==TEXT`."""
        _, comparison, right = split_comparison(condition)
        if comparison == "==" and as_number(right) is None and not right.startswith("baseline"):
            return lambda value: _equals(value, right.strip("'\""))
        requirement = parse_requirement(condition)
        if requirement.uses_baseline and self.baseline is None:
            raise Refused(f"{condition} needs a run to compare with; add --baseline TASK/v0003")
        is_met = requirement.against(self.baseline).is_met
        return lambda value: is_met(as_number(value))


def _meanings(name: str) -> list[str]:
    """Returns the columns that a name may mean. A run has the value of the first that it is in."""
    settings = (name, name.removeprefix("settings."), name.removeprefix("runner."))
    columns = [f"metrics.{name}", *(f"settings.{each}" for each in settings)]
    if name.removeprefix("runner.") in OWN_COLUMNS:
        columns = columns[:2]
    columns += [name] if name == "status" or name.startswith("metrics.") else []
    return list(dict.fromkeys(columns))


def _values_of(name: str, table: RunColumns) -> tuple[list[Any], bool]:
    """Returns each run's value, and whether the name is one of runner's own columns."""
    columns = [table.columns[column] for column in _meanings(name)]
    filled = list(filter(_has_value, columns))
    if not filled and (own := name.removeprefix("runner.")) in OWN_COLUMNS:
        return table.columns[own], True
    if all(map(_has_value, columns[:2])):
        table.warn(
            f"{name} means the metric here; for the setting of that name, write settings.{name}"
        )
    values, *others = filled or columns[:1]
    for other in others:
        values = [b if a is MISSING else a for a, b in zip(values, other, strict=True)]
    return values, False


def _has_value(column: list[Any]) -> bool:
    return bool(column) and (column[0] is not MISSING or column.count(MISSING) < len(column))


def _own_test(condition: str) -> Callable[[Any], bool]:
    name, comparison, right = split_comparison(condition)
    name, text = name.removeprefix("runner."), right.strip("'\"")
    if name == "started":
        return _time_test(comparison, text)
    if comparison != "==":
        raise Refused(f"{name} can only be compared with ==, as in {name}=={text}")
    if name == "commit":
        return lambda commit: _equals(commit, text) or (commit or "").startswith(text.lower())
    return lambda value: text in (value or ()) if name == "tag" else _equals(value, text)


def _time_test(comparison: str, text: str) -> Callable[[Any], bool]:
    try:
        age = duration_of(text)
        time = datetime.fromisoformat(text) if age is None else now() - age
        bound, next_day = time.timestamp(), (time + timedelta(days=1)).timestamp()
    except (ValueError, OverflowError):
        raise Refused(
            f"started can't be compared with {text!r}; give a date such as 2026-12-01 or "
            "2026-12-01T14:30, or an age such as 90min, 12h, 7d or 8w"
        ) from None
    if comparison != "==":
        return lambda started: bool(COMPARISONS[comparison](started, bound))
    if not re.fullmatch(r"\d{4}-?\d\d-?\d\d", text):
        raise Refused(f"started== takes a whole day, such as 2026-12-01; use > or < with {text}")
    return lambda started: bool(bound <= started < next_day)


def _sorted(places: list[int], column: list[Any], descending: bool) -> list[int]:
    """Sorts by a column: numbers, then text, then the runs without a value."""
    numbers: dict[int, Any] = {}
    texts: dict[int, Any] = {}
    rest = []
    for place in places:
        if (number := as_number(value := column[place])) is not None:
            numbers[place] = number
        elif value is MISSING or value is None:
            rest.append(place)
        else:
            texts[place] = format_value(value)
    ordered = (sorted(each, key=each.__getitem__, reverse=descending) for each in (numbers, texts))
    return [*next(ordered), *next(ordered), *rest]


def _equals(value: object, text: str) -> bool:
    if isinstance(value, str):
        return value == text
    return value is not MISSING and format_value(value) in (text, text.lower().replace(" ", ""))
