"""Filters and sorts runs by their metrics and settings."""

from collections.abc import Sequence

from runner.errors import Refused, nearest
from runner.storage.record import Record
from runner.storage.requirements import as_number, parse_requirement, split_comparison
from runner.terminal import format_value

_MISSING = object()


def matching(runs: Sequence[Record], condition: str, baseline: Record | None) -> list[Record]:
    """Returns the runs that meet a requirement, or where `NAME==TEXT` holds."""
    name, comparison, right = split_comparison(condition)
    if comparison == "==" and as_number(right) is None and not right.startswith("baseline"):
        text = right.strip("'\"")
        return [run for run in runs if _equals(_value(run, name), text)]
    requirement = parse_requirement(condition)
    if requirement.uses_baseline and baseline is None:
        raise Refused(f"{condition} needs a run to compare with; add --baseline TASK/v0003")
    requirement = requirement.against(baseline)
    return [run for run in runs if requirement.is_met(as_number(_value(run, name)))]


def sorted_by(runs: Sequence[Record], order: str) -> list[Record]:
    """Returns the runs by rising `NAME` or falling `-NAME`: numbers, then text, then the rest."""
    name, descending = order.removeprefix("-"), order.startswith("-")
    numbers, texts, rest = [], [], []
    for run in runs:
        value = _value(run, name)
        if (number := as_number(value)) is not None:
            numbers.append((number, run))
        elif value is _MISSING or value is None:
            rest.append(run)
        else:
            texts.append((format_value(value), run))
    numbers.sort(key=lambda pair: pair[0], reverse=descending)
    texts.sort(key=lambda pair: pair[0], reverse=descending)
    return [run for _, run in [*numbers, *texts]] + rest


def check_name(runs: Sequence[Record], name: str) -> None:
    """Refuses a name that no run has, since a misspelt one would silently match nothing."""
    if runs and all(_value(run, name) is _MISSING for run in runs):
        known = {each for run in runs for each in (*run.metrics, *run.settings)}
        advice = nearest(name, sorted(known), "`runner show RUN` lists those of a run")
        raise Refused(f"none of these runs has a metric or setting {name!r}; {advice}")


def _value(run: Record, name: str) -> object:
    """Returns a metric, or else a setting. `settings.NAME` reaches one that a metric hides."""
    if name in run.metrics:
        return run.metrics[name]
    for key in (name, name.removeprefix("settings."), name.removeprefix("runner.")):
        if key in run.settings:
            return run.settings[key]
    return run.status if name == "status" else _MISSING


def _equals(value: object, text: str) -> bool:
    if isinstance(value, str):
        return value == text
    return value is not _MISSING and format_value(value) in (text, text.lower().replace(" ", ""))
