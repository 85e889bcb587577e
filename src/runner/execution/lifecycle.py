"""Takes a checked plan through its run: directory, task, outputs, record."""

import logging
import math
import numbers
import shutil
import signal
import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass, field, replace
from pathlib import Path

from omegaconf import OmegaConf

from runner.errors import Failed, Refused, describe, is_disk_full
from runner.execution.context import Run
from runner.execution.log import run_log
from runner.execution.mapping import Mapper
from runner.execution.outputs import OutputFiles
from runner.masking import mask
from runner.plugins.registry import Plugins
from runner.preflight.plan import Plan
from runner.signals import Signals
from runner.storage.directory import claim_version, clear_dead_scratch, scratch_of, update_latest
from runner.storage.files import write_atomically
from runner.storage.record import Record, Status, now, this_process, write_stored

_HEARTBEAT_S = 20
# Freed at the end, so that a run that filled the disk can still say so.
_RESERVE_BYTES = 128 * 1024


@dataclass(frozen=True)
class Origin:
    """Who asked for a run."""

    command: list[str]
    sweep: str | None = None
    on_start: Callable[[Record], None] = lambda _: None


@dataclass(frozen=True)
class RunResult:
    record: Record
    signal_number: int | None
    """The signal that asked the process to stop, if one came."""


@dataclass(frozen=True)
class _Outcome:
    status: Status
    error: str | None = None
    metrics: dict[str, float] = field(default_factory=dict)
    whole: bool = True
    """Whether the task ended on its own terms, so that what it wrote can be trusted."""


def execute(plan: Plan, plugins: Plugins, origin: Origin) -> RunResult:
    with Signals(held=True) as signals:
        record = _begin(plan, origin)
        with run_log(record.path, plan.secrets) as log, _heartbeat(record.path):
            log.debug("started: %s", " ".join(origin.command))
            for complaint in plugins.notify("runner_run_started", record):
                log.warning(complaint)
            outputs = OutputFiles(record.path, plan.task.outputs)
            with closing(
                Mapper(plan.resources, plan.run_settings.reuse, record.path, outputs, log)
            ) as mapper:
                run = Run(
                    path=record.path,
                    log=log,
                    device=plan.device,
                    workers=plan.workers,
                    seed=plan.run_settings.seed,
                    _outputs=outputs,
                    _mapper=mapper,
                    _secrets=plan.secrets,
                )
                outcome = _call(plan, run, signals)
            record = _end(record, outcome, outputs, mapper, plan.secrets)
            log.debug("%s%s", record.status, f": {record.error}" if record.error else "")
            _save(record, log)
            for complaint in plugins.notify("runner_run_finished", record):
                log.warning(complaint)
    return RunResult(record, signals.received)


def _begin(plan: Plan, origin: Origin) -> Record:
    clear_dead_scratch(plan.outputs / plan.task.name)
    path = claim_version(plan.outputs / plan.task.name).resolve()
    record = Record(
        path=path,
        task=plan.task.name,
        status="running",
        units={"computed": 0, "reused": 0, "failed": 0},
        inputs=plan.inputs,
        settings=plan.flat_settings,
        changed=plan.changed,
        declared_metrics=dict(plan.task.metrics),
        device=plan.device,
        workers=plan.workers,
        command=origin.command,
        sweep=origin.sweep,
        started=now(),
        versions=plan.versions,
        **this_process(),
    )
    try:
        write_stored(record, path / "run.json")
        write_atomically(path / "config.yaml", OmegaConf.to_yaml(plan.config))
        (path / "run.log").touch()
        scratch_of(path).mkdir(parents=True, exist_ok=True)
        (scratch_of(path) / "reserve").write_bytes(bytes(_RESERVE_BYTES))
        origin.on_start(record)
    except OSError as error:
        for folder in (path, scratch_of(path)):
            shutil.rmtree(folder, ignore_errors=True)
        raise Refused(f"can't start a run in {path.parent}: {describe(error)}") from None
    return record


def _call(plan: Plan, run: Run, signals: Signals) -> _Outcome:
    try:
        try:
            signals.release()
            metrics = plan.function(plan.settings, run)
        finally:
            signals.held = True
        outcome = _Outcome("succeeded", metrics=_checked(metrics or {}, run.log))
    except Failed as error:
        outcome = _Outcome("failed", str(error), _checked(error.metrics, run.log))
    except KeyboardInterrupt:
        signals.received = signals.received or signal.SIGINT
        outcome = _Outcome("interrupted", whole=False)
    except BaseException as error:
        run.log.debug("the task raised", exc_info=True)
        expected = isinstance(error, Refused) or is_disk_full(error)
        message = describe(error) + ("" if expected else " (run.log has the traceback)")
        outcome = _Outcome("failed", message, whole=False)
    if signals.received:
        name = signal.Signals(signals.received).name
        return replace(outcome, status="interrupted", error=f"stopped by {name}")
    return outcome


def _end(
    record: Record, outcome: _Outcome, outputs: OutputFiles, mapper: Mapper, secrets: frozenset[str]
) -> Record:
    # A failed unit comes first: it is the likely cause of whatever the task then ran into.
    errors = [mapper.failure(), outcome.error]
    recorded = {}
    try:
        if outcome.whole:
            outputs.publish()
        shutil.rmtree(scratch_of(record.path), ignore_errors=True)
        recorded = outputs.record()
    except OSError as error:
        shutil.rmtree(scratch_of(record.path), ignore_errors=True)
        errors.append(describe(error))
    if not any(errors) and (missing := outputs.missing()):
        errors.append(f"the task didn't write its declared output {', '.join(missing)}")
    message = "\n".join(dict.fromkeys(filter(None, errors)))
    return replace(
        record,
        status="failed" if message and outcome.status == "succeeded" else outcome.status,
        error=mask(message, secrets) or None,
        metrics=outcome.metrics,
        units=dict(mapper.counts),
        outputs=recorded,
        ended=now(),
    )


def _save(record: Record, log: logging.Logger) -> None:
    try:
        write_stored(record, record.path / "run.json")
    except OSError as error:
        raise Failed(f"can't write the record of {record.path}: {describe(error)}") from None
    try:
        update_latest(record.path.parent)
    except OSError as error:
        log.warning("can't update the link `latest` (%s); remove what is there", error.strerror)


def _checked(metrics: Mapping[str, object], log: logging.Logger) -> dict[str, float]:
    checked: dict[str, float] = {}
    for name, value in metrics.items():
        if isinstance(value, numbers.Integral):
            checked[str(name)] = int(value)
        elif isinstance(value, numbers.Real) and math.isfinite(value):
            checked[str(name)] = float(value)
        else:
            log.warning("the metric %s is left out: %r is not a finite number", name, value)
    return checked


@contextmanager
def _heartbeat(run: Path) -> Iterator[None]:
    """Touches the record, by which other hosts tell that the run is alive."""
    stopped = threading.Event()

    def beat() -> None:
        while not stopped.wait(_HEARTBEAT_S):
            with suppress(OSError):
                (run / "run.json").touch()

    threading.Thread(target=beat, daemon=True).start()
    try:
        yield
    finally:
        stopped.set()
