"""The metrics that a run ended with: what it returned, and else the last that it logged."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace

from runner.preflight.plan import Plan
from runner.storage.columns import MAX_NAMES, LastValues, read_columns
from runner.storage.curves import Number, numbers_in
from runner.storage.extremes import Extremes, extremes_of, split_extreme
from runner.storage.found import as_metrics
from runner.storage.ranking import split_objective
from runner.storage.record import Record


@dataclass(frozen=True)
class FinalMetrics:
    values: dict[str, Number]
    """The finite ones."""
    extremes: Extremes
    warnings: list[str]
    error: str | None


def final_metrics(
    plan: Plan, returned: object, run: Record, resumed: Record | None
) -> FinalMetrics:
    """A last value that is no finite number is left out, and no earlier one takes its place."""
    curves = run.path / run.curves if run.curves and (run.path / run.curves).is_file() else None
    given, unreadable = numbers_in(returned)
    logged = LastValues().continued(curves, has_ended=True).values if curves else {}
    warnings = [f"the metric {name} is left out, since it is not one number" for name in unreadable]
    if len(logged) > MAX_NAMES:
        warnings.append(f"over {MAX_NAMES} names were logged, so the metrics stop there")
    final = dict(given)
    for name, value in list(logged.items())[:MAX_NAMES]:
        if name in given or any(f"{name}.".startswith(f"{each}.") for each in unreadable):
            continue
        if value is None:
            warnings.append(f"the metric {name} is left out, since its last value is not a number")
        else:
            final[name] = value
    bad = {name: v for name, v in final.items() if isinstance(v, float) and not math.isfinite(v)}
    finite = {name: value for name, value in final.items() if name not in bad}
    found = {*run.found} - given.keys()
    shown = as_metrics(finite, found, run.settings)
    objective = split_objective(plan.configuration.run_settings.objective or "")[1]
    asked = [objective, *(each.metric for each in plan.requirements)]
    extremes = {
        name: ends
        for name, ends in extremes_of(read_columns(curves) if curves else ()).items()
        if name in final and ends != (shown.get(name), shown.get(name))
    }
    ended = replace(run, metrics=finite, extremes=extremes)
    first = {name: ended.metric(name) for name in asked if name not in final or name in found}
    finite = {name: value for name, value in first.items() if value is not None} | shown
    for name, value in _unbounded(plan, run).items():
        warnings.append(f"the metric {name} is left out, since its curve has {value}")
        finite.pop(name, None)
    warnings += _not_measured_again(plan, run, resumed, given) if resumed else ()
    harmless = set(found)  # A found value fails nothing, since the code never reported it.
    if objective in finite or given:
        wanted = {*given, *asked}
        wanted |= {name for name, each in plan.configuration.task.metrics.items() if each.headline}
        harmless |= bad.keys() - wanted
    for name in [name for name in bad if name in harmless]:
        warnings.append(f"the metric {name} is left out, since it ended as {bad.pop(name)}")
    fault = "; ".join(f"the metric {name} is {value}" for name, value in bad.items())
    error = f"{fault}; a final value must be a finite number" if bad else None
    return FinalMetrics(finite, extremes, warnings, error)


def _unbounded(plan: Plan, run: Record) -> dict[str, Number]:
    """`max(X)<1` speaks of every point, so one that is NaN or infinite breaks it."""
    broken: dict[str, Number] = {}
    for each in plan.requirements:
        way, name = split_extreme(each.metric)
        if way and each.comparison[0] != (">" if way == "max" else "<"):
            odd = (value for _, value in run.curve(name) if not abs(value) < math.inf)
            broken.update((each.metric, value) for value in odd if not each.is_met(value))
    return broken


def _not_measured_again(
    plan: Plan, run: Record, resumed: Record, given: Mapping[str, Number]
) -> Iterator[str]:
    for name in dict.fromkeys(each.metric for each in plan.requirements):
        if name not in given and (points := run.curve(name)) and points == resumed.curve(name):
            yield f"the required {name} is that of {resumed.name}; this run didn't measure it"
