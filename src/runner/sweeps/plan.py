"""Checks every job of a sweep before the first one starts."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import product
from pathlib import Path

from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import IntervalSweep, Override, RangeSweep
from omegaconf import DictConfig

from runner.config.arguments import name_of
from runner.config.hydra_internals import config_errors, parse_override
from runner.errors import Refused
from runner.modules import is_own
from runner.overlay import in_project
from runner.plugins.keys import PREFIX
from runner.preflight.plan import Plan, Resolver
from runner.preflight.target import Configuration, Target
from runner.progress import progress
from runner.scripts.program import start_of
from runner.secrets import Secrets
from runner.storage.ranking import Job, Objective, is_seed, objective_of, point_of
from runner.sweeps.stdin import SharedInput
from runner.task.outputs import Metric
from runner.task.settings import Role, keys_that
from runner.traces.places import project_root

MAX_JOBS = 10_000
_MOST_IN_TYPED_ORDER = 8
_BUILT_IN = re.compile(r"/runner_(tasks|conf)/")


@dataclass(frozen=True)
class SweepPlan:
    names: list[str]
    """The names of its runs' tasks."""
    outputs: Path
    keys: list[str]
    points: int | None
    """The jobs of one round. None where the sweeper decides as it goes."""
    distinct_points: int
    """How many of those differ in more than a seed; 0 where that isn't known."""
    repeat: int
    jobs: int
    join: bool
    objective: Objective | None
    needs_objective: bool
    """Whether the sweep has failed without it. A task's default may be a rate that reuse omits."""
    metrics: dict[str, Metric]
    deterministic: bool
    timed: bool
    """Whether it exists to be timed, and so reuses nothing."""
    isolated: bool
    """Whether each job needs a new process, to get the GPU that it is given."""
    reads: list[str]
    code_folders: list[Path]
    """Where its code and config lie, the main script's folder first."""
    secrets: Secrets
    choices: dict[str, list[str]]
    """The overrides that each swept key was checked with."""
    gpus: float
    """The most that any job asks for; 0 if any asks for none."""
    early_stop: str | None
    early_stop_after: int | None
    stdin: SharedInput = field(default_factory=SharedInput)

    @property
    def is_shuffled(self) -> bool:
        """Whether its jobs run in random order, so that the first ones set a fair standard."""
        return bool(self.early_stop) and (self.points or 0) > _MOST_IN_TYPED_ORDER

    def job(self, overrides: Sequence[str], number: int) -> Job:
        """Returns the job for what the sweeper has chosen, as it is shown and stored."""
        given = {each.key_or_group: each.value() for each in map(parse_override, overrides)}
        values = {key: self.secrets.settings(given.get(key), key) for key in self.keys}
        # Values that look alike once they are masked are told apart by their place.
        places = {}
        for key in (key for key in self.keys if values[key] != given.get(key)):
            choices = [parse_override(each).value() for each in self.choices[key]]
            places[key] = choices.index(given[key]) if given[key] in choices else f"job {number}"
        return Job(
            values, point_of(values | {k: [values[k], n] for k, n in places.items()}), "running"
        )


def check(target: Target, overrides: Sequence[str], config: DictConfig) -> SweepPlan:
    """Returns the sweep's plan, or raises `Refused` for the first job that can't start."""
    sweeper = config.hydra.sweeper
    is_grid = sweeper._target_.endswith("BasicSweeper")
    preset = [f"{key}={value}" for key, value in (sweeper.get("params") or {}).items()]
    with config_errors():
        parser = OverridesParser.create(target.session.loader)
        last = {each.key_or_group: each for each in parser.parse_overrides([*preset, *overrides])}
    swept = {key: _values(each, is_grid) for key, each in last.items() if each.is_sweep_override()}
    if not is_grid:
        # The ends of each range and every choice, though not in every combination.
        most = max(map(len, swept.values()), default=1)
        points = [tuple(each[n % len(each)] for each in swept.values()) for n in range(most)]
    elif math.prod(map(len, swept.values())) <= MAX_JOBS:
        points = list(product(*swept.values()))
    else:
        raise Refused(f"a sweep can have {MAX_JOBS:,} jobs; sweep fewer values")

    fixed = [str(each.input_line) for key, each in last.items() if key not in swept]
    secrets = target.secrets_in(overrides)
    plans = _check_points(target, fixed, points, list(swept), secrets)
    first = next(iter(plans.values()))
    ours, tasks = first.configuration.run_settings, [p.configuration.task for p in plans.values()]
    metrics = {name: each for task in tasks for name, each in task.metrics.items()}
    amounts = [plan.configuration.run_settings.gpus or 0 for plan in plans.values()]
    return SweepPlan(
        names=list(dict.fromkeys(plan.configuration.name for plan in plans.values())),
        outputs=first.outputs,
        keys=list(swept),
        points=len(points) if is_grid else None,
        distinct_points=is_grid * math.prod(len({*v}) for k, v in swept.items() if not is_seed(k)),
        repeat=ours.repeat,
        needs_objective=bool(ours.objective) or not is_grid,
        jobs=ours.jobs,
        join=ours.join,
        objective=objective_of(ours.objective, metrics),
        metrics=metrics,
        deterministic=all(task.deterministic for task in tasks),
        timed=ours.repeat > 1 or bool(_swept(first, list(swept), Role.SETS_SPEED)),
        isolated=any(plan.configuration.needs_new_process for plan in plans.values()),
        secrets=secrets,
        choices=swept,
        gpus=max(amounts) if all(amounts) else 0,
        early_stop=ours.early_stop,
        early_stop_after=ours.early_stop_after,
        code_folders=code_folders(target, first.configuration),
        reads=sorted({run["run"] for plan in plans.values() for run in plan.reads}),
    )


def code_folders(target: Target, configuration: Configuration) -> list[Path]:
    """Returns where the code and its config lie, the main script's folder first."""
    if program := configuration.program:
        is_pipeline, words = program["kind"] == "pipeline", program["words"]
        start = Path(words[0] if is_pipeline else start_of(program["kind"], words)).resolve()
        return [start if start.is_dir() else start.parent, project_root(start)]
    files = map(in_project, [*configuration.sources, *target.session.config_files()])
    own = (file for file in files if is_own(file) and not _BUILT_IN.search(file))
    return [*dict.fromkeys(Path(file).resolve().parent for file in own if Path(file).is_file())]


def _check_points(
    target: Target,
    fixed: list[str],
    points: list[tuple[str, ...]],
    keys: list[str],
    secrets: Secrets,
) -> dict[object, Plan]:
    """Returns one plan for each way in which the jobs differ for the sweep as a whole.

    `secrets` gains those of every job.
    """
    plans: dict[object, Plan] = {}
    resolver = Resolver()
    with progress("checking the jobs", len(points)) as update:
        for index, point in enumerate(points):
            try:
                overrides = [*fixed, *point, "hydra.job.num=0", "hydra.job.id='0'"]
                plan = resolver.resolve(target.configure(overrides, check_only=True))
            except Refused as refusal:
                shown = " ".join(secrets.words(point))
                raise Refused(f"{shown}: {refusal}" if point else str(refusal)) from None
            for key in _swept(plan, keys, Role.SAME_FOR_A_SWEEP):
                raise Refused(f"{key} is the same for a whole sweep; give it one value")
            reads = tuple(run["run"] for run in plan.reads)
            configuration = plan.configuration
            needs = configuration.needs_new_process, configuration.run_settings.gpus
            plans.setdefault((configuration.name, *needs, reads), plan)
            secrets.include(configuration.secrets)
            update(index + 1)
    return plans


def _swept(plan: Plan, names: list[str], role: Role) -> set[str]:
    """Returns which of runner's settings with that role these typed names set."""
    keys = plan.configuration.keys
    found = (keys.get(name) or keys.get(name_of(name).removeprefix(PREFIX)) for name in names)
    return {*keys_that(role)}.intersection(key.run_setting for key in found if key)


def _values(override: Override, is_grid: bool) -> list[str]:
    """Returns one override for each value."""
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
