"""Checks every job of a sweep before the first one starts."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import product
from pathlib import Path

from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import IntervalSweep, Override, RangeSweep
from omegaconf import DictConfig

from runner.config.composer import Composer, config_errors
from runner.config.secrets import masked_command
from runner.errors import Refused
from runner.preflight.plan import preflight
from runner.progress import progress
from runner.storage.ranking import Objective, objective_of
from runner.task.declaration import Task

MAX_JOBS = 10_000


@dataclass(frozen=True)
class SweepPlan:
    tasks: list[Task]
    outputs: Path
    keys: list[str]
    jobs: int | None
    """In one round. None where the sweeper decides as it goes."""
    repeat: int
    objective: Objective | None

    @property
    def timed(self) -> bool:
        """Such a sweep exists to be timed, so it reuses nothing."""
        return self.repeat > 1 or bool({"workers", "engine"} & set(self.keys))


def check(composer: Composer, overrides: Sequence[str], config: DictConfig) -> SweepPlan:
    sweeper = config.hydra.sweeper
    is_grid = sweeper._target_.endswith("BasicSweeper")
    preset = [f"{key}={value}" for key, value in (sweeper.get("params") or {}).items()]
    with config_errors():
        parsed = OverridesParser.create(composer.hydra.config_loader).parse_overrides(
            [*preset, *overrides]
        )
    last = {override.key_or_group: override for override in parsed}
    swept = {key: _values(each, is_grid) for key, each in last.items() if each.is_sweep_override()}
    fixed = [str(each.input_line) for key, each in last.items() if key not in swept]
    for key in {"repeat", "objective", "outputs"} & swept.keys():
        raise Refused(f"{key} is the same for a whole sweep; give it one value")

    if not is_grid:
        # The ends of each range and every choice, though not in every combination.
        most = max(map(len, swept.values()), default=1)
        points = [tuple(each[n % len(each)] for each in swept.values()) for n in range(most)]
    elif math.prod(map(len, swept.values())) <= MAX_JOBS:
        points = list(product(*swept.values()))
    else:
        raise Refused(f"a sweep can have {MAX_JOBS:,} jobs; sweep fewer values")
    plan = _check_points(composer, fixed, points)
    return replace(plan, keys=list(swept), jobs=len(points) if is_grid else None)


def _check_points(composer: Composer, fixed: list[str], points: list[tuple[str, ...]]) -> SweepPlan:
    tasks: dict[str, Task] = {}
    with progress("checking the jobs", len(points)) as update:
        for index, point in enumerate(points):
            try:
                plan = preflight(composer.compose([*fixed, *point]), composer.plugins)
            except Refused as refusal:
                shown = " ".join(masked_command(point, composer.keys))
                raise Refused(f"{shown}: {refusal}" if point else str(refusal)) from None
            tasks[plan.task.name] = plan.task
            update(index + 1)
    declared = {name: each for task in tasks.values() for name, each in task.metrics.items()}
    objective = objective_of(plan.run_settings.objective, declared)
    return SweepPlan([*tasks.values()], plan.outputs, [], None, plan.run_settings.repeat, objective)


def _values(override: Override, is_grid: bool) -> list[str]:
    """One override for each value."""
    key, sweep = override.get_key_element(), override.value()
    if isinstance(sweep, IntervalSweep):
        if is_grid:
            raise Refused(f"{key}: an interval needs hydra/sweeper=optuna; or list the values")
        return [f"{key}={end:.15g}" for end in (sweep.start, sweep.end)]
    if isinstance(sweep, RangeSweep) and not is_grid:
        return [f"{key}={sweep.start}", f"{key}={sweep.stop}"]  # Optuna includes the end
    if isinstance(sweep, RangeSweep) and sweep.step:
        count = ((sweep.stop or 0) - (sweep.start or 0)) / sweep.step
        if count > MAX_JOBS:
            raise Refused(f"a sweep can have {MAX_JOBS:,} jobs; sweep fewer values of {key}")
    values = [f"{key}={value}" for value in override.sweep_string_iterator()]
    if not values:
        raise Refused(f"{override.input_line} has no values; check it")
    return values
