"""Runs a sweep through Hydra's sweeper and launcher, and always ends it with a summary."""

import os
import shutil
import signal
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

from hydra.core.override_parser.types import Quote, QuotedString
from hydra.types import RunMode
from omegaconf import DictConfig

from runner.config.composer import Composer, config_errors
from runner.config.quoting import uninterpolated
from runner.errors import Refused, describe
from runner.masking import mask
from runner.reports.pages import sweep_page
from runner.reports.summary import summary_csv
from runner.signals import Interrupted, Signals
from runner.storage.directory import claim_version, point_latest
from runner.storage.files import write_atomically
from runner.storage.ranking import Objective
from runner.storage.record import now, this_process, write_stored
from runner.storage.sweep import JOBS, Sweep
from runner.sweeps.checking import SweepPlan, check
from runner.sweeps.job import JobFunction
from runner.terminal import echo

_DIRECTION = "hydra.sweeper.direction"


def run_sweep(
    composer: Composer, overrides: Sequence[str], command: list[str]
) -> tuple[Sweep, int | None]:
    """The finished sweep, and the signal that stopped it if one did."""
    config = composer.compose(overrides, RunMode.MULTIRUN)
    plan = check(composer, overrides, config)
    if "direction" in config.hydra.sweeper:
        plan = replace(plan, objective=_optimised(plan, overrides, config))
    _warn_if_side_by_side(plan, config)

    with Signals(held=True) as signals:
        sweep = _begin(plan, command)
        try:
            try:
                signals.release()
                _launch(composer, overrides, config, plan, sweep)
            finally:
                signals.held = True
        except KeyboardInterrupt as stop:
            signals.received = (
                stop.signal_number if isinstance(stop, Interrupted) else signal.SIGINT
            )
        except Exception as error:
            sweep = replace(sweep, error=mask(describe(error)))
        return _end(sweep, interrupted=bool(signals.received)), signals.received


def _optimised(plan: SweepPlan, overrides: Sequence[str], config: DictConfig) -> Objective:
    """A direction that the user gave the sweeper stands; otherwise the metric's own does."""
    direction = config.hydra.sweeper.direction
    if plan.objective is None:
        raise Refused("this sweeper needs a metric to optimise; add objective=max:NAME")
    if (name := getattr(direction, "name", direction)) not in ("minimize", "maximize"):
        raise Refused(f"a sweep has one objective; give {_DIRECTION} one value")
    if name == "maximize" or any(each.startswith(f"{_DIRECTION}=") for each in overrides):
        return Objective(plan.objective.metric, "higher" if name == "maximize" else "lower")
    return plan.objective


def _warn_if_side_by_side(plan: SweepPlan, config: DictConfig) -> None:
    launcher = config.hydra.launcher
    in_turn = launcher._target_.endswith("BasicLauncher") or launcher.get("n_jobs") == 1
    if not in_turn and (plan.timed or not all(task.deterministic for task in plan.tasks)):
        echo(
            "warning: this launcher runs jobs side by side; where they share a machine or a "
            "server, they disturb each other's timings",
            "yellow",
        )


def _begin(plan: SweepPlan, command: list[str]) -> Sweep:
    sweep = Sweep(
        path=claim_version(plan.outputs / "sweeps").resolve(),
        task=",".join(task.name for task in plan.tasks),
        status="running",
        command=command,
        keys=plan.keys,
        repeat=plan.repeat,
        objective=plan.objective,
        declared_metrics={name: each for t in plan.tasks for name, each in t.metrics.items()},
        started=now(),
        **this_process(),
    )
    write_stored(sweep, sweep.path / "sweep.json")
    (sweep.path / JOBS).mkdir()
    with suppress(OSError):
        # Hydra would store the arguments here, credentials and all.
        (sweep.path / "multirun.yaml").symlink_to(os.devnull)
    return sweep


def _launch(
    composer: Composer, overrides: Sequence[str], config: DictConfig, plan: SweepPlan, sweep: Sweep
) -> None:
    folder = QuotedString(uninterpolated(str(sweep.path)), Quote.single).with_quotes()
    # Also where the user's own primary config has left them as Hydra has them.
    ours = ["mode=MULTIRUN", "sweep.subdir=.", "output_subdir=null", "job.chdir=false"]
    overrides = [*overrides, *(f"hydra.{each}" for each in [f"sweep.dir={folder}", *ours])]
    if plan.objective and "direction" in config.hydra.sweeper:
        direction = "maximize" if plan.objective.better == "higher" else "minimize"
        overrides.append(f"{_DIRECTION}={direction}")
    # A grid is swept once for each repeat, so that drift in the machine hits every point alike.
    # An optimiser needs a point's median before it picks the next.
    passes = [range(n, n + 1) for n in range(plan.repeat)] if plan.jobs else [range(plan.repeat)]
    total = plan.jobs and plan.jobs * plan.repeat
    for rounds in passes:
        function = JobFunction(
            sweep=sweep.path,
            command=sweep.command,
            keys=plan.keys,
            timed=plan.timed,
            objective=plan.objective,
            rounds=rounds,
            points=plan.jobs,
            total=total,
        )
        with config_errors():
            composer.hydra.multirun(composer.config_name, function, overrides, False)


def _end(sweep: Sweep, interrupted: bool) -> Sweep:
    sweep = sweep.with_jobs()
    failed = sweep.error or any(job.status != "succeeded" for job in sweep.jobs)
    sweep = replace(
        sweep,
        status="interrupted" if interrupted else "failed" if failed else "succeeded",
        ended=now(),
    )
    # submitit's pickles hold the arguments too; its logs stay.
    for leftover in [sweep.path / "multirun.yaml", *sweep.path.glob(".submitit/**/*.pkl")]:
        leftover.unlink(missing_ok=True)
    write_atomically(sweep.path / "summary.csv", summary_csv(sweep))
    write_atomically(sweep.path / "report.html", sweep_page(sweep))
    write_stored(sweep, sweep.path / "sweep.json")
    shutil.rmtree(sweep.path / JOBS, ignore_errors=True)
    with suppress(OSError):
        point_latest(sweep.path)
    return sweep
