"""Runs a sweep through Hydra's sweeper and launcher, and always ends it with a summary."""

import os
import shutil
import sys
from collections import Counter
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from dataclasses import replace
from importlib.util import find_spec
from pathlib import Path

from omegaconf import DictConfig, flag_override

from runner import ranks
from runner.config.arguments import is_hydra_setting
from runner.errors import Refused, describe
from runner.execution.kept_code import keep_code
from runner.guest.imports import source_of_runner
from runner.libraries.installed import DISTRIBUTION
from runner.overlay import in_project
from runner.preflight.target import Target
from runner.reports.pages import sweep_page
from runner.reports.summary import summary_csv
from runner.signals import Signals, signal_of
from runner.storage.directory import claim_version, group_writable, point_link, prune_lock
from runner.storage.files import write_atomically
from runner.storage.liveness import keep_alive, this_process
from runner.storage.ranking import Job, Objective, is_unmeasured, sweep_failed
from runner.storage.record import Record, Status, now, read_record, write_record
from runner.storage.sweep import JOBS, Sweep, write_job
from runner.sweeps.early_stop import lacks_curves, telling_optuna
from runner.sweeps.job import JobFunction, Launcher, job_key
from runner.sweeps.plan import SweepPlan, check
from runner.sweeps.stdin import shared_input
from runner.terminal import warn

_DIRECTION = "hydra.sweeper.direction"
_RUNS_LOOKED_AT = 3


def plan_sweep(target: Target, overrides: Sequence[str], resumes: Sweep | None) -> SweepPlan:
    """Checks all that can be known before the first job."""
    target.pins.update(resumes.pins if resumes else {})
    config = target.sweep_config(overrides, Path.cwd())
    plan = check(target, overrides, config)
    if "direction" in config.hydra.sweeper:
        plan = replace(plan, objective=_optimised(plan, overrides, config))
    if plan.early_stop and not plan.objective:
        raise Refused("early_stop needs a metric to go by; add objective=min:NAME or max:NAME")
    if plan.early_stop_after is not None and not plan.early_stop:
        warn("early_stop_after counts only with early_stop=median or early_stop=asha")
    if ranks.launch() and plan.join:
        warn(
            "each rank makes a sweep and runs of its own; for one, start runner once, as in "
            "`runner -m lr=0.1,0.01 -- torchrun ... lr={lr}`"
        )
    _check_launcher(plan, config)
    return plan


def run_sweep(
    target: Target,
    plan: SweepPlan,
    overrides: Sequence[str],
    command: list[str],
    resumes: Sweep | None = None,
    queued: Sweep | None = None,
) -> tuple[Sweep, int | None]:
    """Returns the finished sweep, and the signal that stopped it if one did."""
    with Signals(held=True) as signals, group_writable(plan.outputs), ExitStack() as stack:
        stdin = stack.enter_context(shared_input())
        if queued:  # `outputs` may have the time in it, which has moved on.
            plan = replace(plan, outputs=queued.path.parents[1])
            sweep = replace(queued, status="running", started=now())
            write_record(sweep, sweep.path / "sweep.json")
        else:
            stack.enter_context(keep_alive(path := claim_version(plan.outputs / "sweeps")))
            sweep = begin_sweep(path.resolve(), target, plan, command, resumes, "running")
        try:
            try:
                signals.release()
                _launch(target, overrides, replace(plan, stdin=stdin), sweep, resumes)
                sweep = replace(
                    sweep, error=stdin.fault() if plan.points != 1 or plan.repeat > 1 else None
                )
            finally:
                signals.held = True
        except KeyboardInterrupt as stop:
            signals.received = signal_of(stop)
        except Exception as error:
            sweep = replace(sweep, error=plan.secrets.text(describe(error)))
        return _end(sweep, plan, signals.received), signals.received


def _optimised(plan: SweepPlan, overrides: Sequence[str], config: DictConfig) -> Objective:
    """Returns what an optimiser is to optimise. A direction that it was given stands."""
    direction = config.hydra.sweeper.direction
    if plan.objective is None and plan.metrics:
        raise Refused("this sweeper needs a metric to optimise; add objective=max:NAME")
    objective = plan.objective or Objective("result", "lower")  # the number that the code returns
    if (name := getattr(direction, "name", direction)) not in ("minimize", "maximize"):
        raise Refused(f"a sweep has one objective; give {_DIRECTION} one value")
    if name == "maximize" or any(each.startswith(f"{_DIRECTION}=") for each in overrides):
        return Objective(objective.metric, "higher" if name == "maximize" else "lower")
    return objective


def _check_launcher(plan: SweepPlan, config: DictConfig) -> None:
    launcher = config.hydra.launcher
    for part in (launcher, config.hydra.sweeper):
        _check_installed(part._target_)
    is_basic = _is_basic(launcher)
    if plan.jobs > 1 and not is_basic:
        raise Refused("jobs= and a launcher both say how jobs run; give only one of them")
    in_turn = plan.jobs == 1 if is_basic else launcher.get("n_jobs") == 1
    if not in_turn and (plan.timed or (plan.metrics and not plan.deterministic)):
        warn(
            "the jobs run side by side; where they share a machine or a server, they disturb "
            "each other's timings"
        )


def _check_installed(plugin: str) -> None:
    """Refuses a sweeper or launcher that only the app's environment has."""
    namespace, name = plugin.split(".")[:2]
    if namespace == "hydra_plugins" and not (
        find_spec(namespace) and find_spec(f"{namespace}.{name}")
    ):
        package = name.replace("_", "-")
        fix = f"{sys.executable} -m pip install {package}"
        if Path(sys.prefix, "uv-receipt.toml").exists():
            fix = f"uv tool install '{source_of_runner()}' --with {package}"
        elif Path(sys.prefix, "pipx_metadata.json").exists():
            fix = f"pipx inject {DISTRIBUTION} {package}"
        raise Refused(f"runner runs the sweep, so it needs {package} beside it: {fix}")


def begin_sweep(
    path: Path,
    target: Target,
    plan: SweepPlan,
    command: list[str],
    resumes: Sweep | None,
    status: Status,
) -> Sweep:
    """Gives a new directory the sweep's code and its first record."""
    taken_over = [job.run for job in _by_key(resumes, plan).values() if job.run]
    sweep = Sweep(
        path=path,
        task=",".join(plan.names),
        status=status,
        command=plan.secrets.words(command),
        keys=plan.keys,
        repeat=plan.repeat,
        planned_points=plan.distinct_points,
        objective=plan.objective,
        declared_metrics=plan.metrics,
        deterministic=plan.deterministic,
        reads=[*plan.reads, *taken_over],
        pins={path: pinned for path, pinned in target.pins.items() if path != pinned},
        cwd=in_project(str(Path.cwd())),
        resumed_from=resumes.name if resumes else None,
        started=now(),
        **this_process(),
    )
    (path / JOBS).mkdir()
    sweep = replace(sweep, code=keep_code(path, plan.code_folders, plan.secrets, resumes))
    with prune_lock(plan.outputs, shared=True):
        write_record(sweep, path / "sweep.json")
    with suppress(OSError):
        # Hydra would store the arguments here, credentials and all.
        (path / "multirun.yaml").symlink_to(os.devnull)
    return sweep


def _launch(
    target: Target, overrides: Sequence[str], plan: SweepPlan, sweep: Sweep, resumes: Sweep | None
) -> None:
    config, earlier = target.sweep_config(overrides, sweep.path), _by_key(resumes, plan)
    target.close()
    sweeper = config.hydra.sweeper
    with flag_override(config.hydra, "readonly", False):
        if plan.objective and "direction" in sweeper:
            sweeper.direction = "maximize" if plan.objective.better == "higher" else "minimize"
        if plan.jobs > 1 and "n_jobs" in sweeper:
            sweeper.n_jobs = plan.jobs
        if earlier and "n_trials" in sweeper and not _replays(sweeper):
            done = [job for job in earlier.values() if job.status in ("succeeded", "stopped")]
            for index, job in enumerate(done):
                write_job(sweep.path, f"0000-+{index:06}", job)
            sweeper.n_trials = max(1, sweeper.n_trials - len(done) // plan.repeat)
            earlier = {}
    # A grid is swept once for each repeat, so that drift in the machine hits every point alike.
    # An optimiser needs a point's median before it picks the next.
    passes = [range(n, n + 1) for n in range(plan.repeat)] if plan.points else [range(plan.repeat)]
    ours = list(filter(is_hydra_setting, overrides))
    for rounds in passes:
        function = JobFunction(target, plan, sweep.path, sweep.command, ours, rounds, earlier)
        function = replace(function, started=sweep.started.timestamp())
        with ExitStack() as stack:
            if plan.early_stop and plan.objective and "optuna" in sweeper._target_:
                stack.enter_context(telling_optuna(sweep.path, plan.objective, plan.repeat))
            is_ours = plan.jobs > 1 or (plan.is_shuffled and _is_basic(config.hydra.launcher))
            target.session.sweep(
                config, function, Launcher(function, plan.jobs) if is_ours else None
            )


def _is_basic(launcher: DictConfig) -> bool:
    return bool(launcher._target_.endswith("BasicLauncher"))


def _replays(sweeper: DictConfig) -> bool:
    """Says whether an optimiser will choose the same points again, given the same results."""
    sampler = sweeper.get("sampler") or {}
    return sampler.get("seed") is not None or "Grid" in sampler.get("_target_", "")


def _by_key(sweep: Sweep | None, plan: SweepPlan) -> dict[tuple[str, int], Job]:
    """Returns an earlier sweep's jobs whose runs are still there, by their key and round."""
    rounds: Counter[str] = Counter()
    jobs = {}
    if sweep and sweep.resumed_from:  # It may have been stopped before it took those over.
        with suppress(Refused):
            jobs = _by_key(Sweep.load(plan.outputs / sweep.resumed_from), plan)
    for job in sweep.jobs if sweep else ():
        if job.run and (plan.outputs / job.run).exists():
            jobs[job_key(job), rounds[job_key(job)]] = job
        rounds[job_key(job)] += 1
    return jobs


def _last_runs(sweep: Sweep) -> list[Record]:
    runs = []
    for name in [job.run for job in sweep.jobs if job.run][-_RUNS_LOOKED_AT:]:
        with suppress(Refused):
            runs.append(Record.load(sweep.path.parents[1] / name))
    return runs


def _end(sweep: Sweep, plan: SweepPlan, signal_number: int | None) -> Sweep:
    sweep = replace(sweep, status="interrupted" if signal_number else "succeeded").with_jobs()
    if plan.early_stop and plan.objective and lacks_curves(sweep.path, sweep.jobs, plan.objective):
        name = plan.objective.metric
        warn(f"early_stop stopped nothing, since {name} has no curve; log it as the job goes")
    if plan.objective and is_unmeasured(sweep.points, plan.objective) and plan.jobs > 1:
        for warning in dict.fromkeys(each for run in _last_runs(sweep) for each in run.warnings):
            warn(warning)
    with suppress(Refused):  # A job may have masked more of the command.
        sweep = replace(sweep, command=read_record(Sweep, sweep.path, "sweep.json").command)
    wanted = plan.objective if plan.needs_objective else None
    failed = (
        sweep.error or sweep_failed(sweep.jobs) or (wanted and is_unmeasured(sweep.points, wanted))
    )
    sweep = replace(
        sweep,
        status="interrupted" if signal_number else "failed" if failed else "succeeded",
        signal=signal_number,
        ended=now(),
    )
    # submitit's pickles hold the arguments too; its logs stay.
    for leftover in [sweep.path / "multirun.yaml", *sweep.path.glob(".submitit/**/*.pkl")]:
        leftover.unlink(missing_ok=True)
    write_atomically(sweep.path / "summary.csv", summary_csv(sweep))
    write_atomically(sweep.path / "report.html", sweep_page(sweep))
    write_record(sweep, sweep.path / "sweep.json")
    shutil.rmtree(sweep.path / JOBS, ignore_errors=True)
    with suppress(OSError):
        point_link("latest", sweep.path)
    return sweep
