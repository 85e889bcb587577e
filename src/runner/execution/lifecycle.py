"""Takes a plan through its run: GPUs, directory, task, outputs, record, summary."""

import logging
import os
import shutil
import signal
import threading
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager, nullcontext, suppress
from dataclasses import dataclass, replace
from datetime import timedelta
from functools import partial
from typing import TYPE_CHECKING, Any

from runner.environment import with_variables
from runner.errors import Failed, Refused, describe, is_disk_full
from runner.execution.log import OutputRelay, run_log
from runner.execution.mapping import Mapper
from runner.execution.metrics import final_metrics
from runner.execution.recorder import LiveRun, Origin, Recorder
from runner.execution.rendezvous import Rendezvous
from runner.execution.tracing import Tracing
from runner.execution.usage import Meter
from runner.leases import lease_gpus
from runner.machine import gpu_variables, memory_kills
from runner.observer.region import observing
from runner.observer.watcher import MUTE, PROBE, UNMUTE, note
from runner.plugins.registry import Plugins
from runner.preflight.plan import Plan, Resolver
from runner.preflight.target import Configuration
from runner.signals import Signals, signal_of
from runner.storage.curves import CURVES_FILE
from runner.storage.directory import claim_version, group_writable, scratch_of
from runner.storage.liveness import keep_alive
from runner.storage.record import Record, Status, now
from runner.storage.requirements import check_requirements, unmet_message
from runner.storage.scratch import clear_dead_scratch
from runner.storage.store import Store
from runner.storage.working_folder import settle
from runner.terminal import concealing, echo, format_duration, format_number, write_raw
from runner.variables import METRICS

if TYPE_CHECKING:
    from runner.execution.watchdog import Watchdog

_METRICS_SHOWN = 30
_STYLES = {"succeeded": "green", "failed": "red", "interrupted": "yellow", "stopped": "yellow"}
_OUT_OF_MEMORY = "The kernel killed a process during this run, as it was out of memory."


@dataclass(frozen=True)
class RunResult:
    record: Record
    signal_number: int | None
    """The signal that asked the process to stop, if one came."""
    has_joined: bool = False
    """Whether this is a further rank of another process's run. The status is then its own."""


@dataclass(frozen=True)
class _Outcome:
    """How the task's function ended."""

    status: Status
    error: str | None = None
    returned: Any = None
    whole: bool = True
    """Whether the task ended on its own terms, so that what it wrote can be trusted."""
    signal: int | None = None


def launch(configuration: Configuration, plugins: Plugins, origin: Origin) -> RunResult:
    """Resolves a configuration and runs it."""
    plan = Resolver(origin.jobs).resolve(configuration)
    if origin.queued:  # `outputs` may have the time in it, which has moved on.
        plan = replace(plan, outputs=origin.queued.path.parents[1])
    return execute(plan, plugins, origin)


def execute(plan: Plan, plugins: Plugins, origin: Origin) -> RunResult:
    """Runs a plan and prints its summary. Raises `Refused` only if no directory was made."""
    configuration, amount = plan.configuration, plan.configuration.run_settings.gpus
    with ExitStack() as stack:
        stack.enter_context(concealing(configuration.secrets))
        asked, gpus = now(), origin.gpus
        if gpus is None and amount is not None:
            gpus = stack.enter_context(lease_gpus(amount))
        # A run's time includes loading its code, and not waiting for a GPU.
        loading = timedelta(seconds=code.loading_s if (code := configuration.own_code) else 0)
        origin = replace(origin, started=min(origin.started, asked - loading) + (now() - asked))
        stack.enter_context(with_variables(gpu_variables(gpus)))
        rendezvous = Rendezvous.of(plan) if origin.may_join else None
        if rendezvous and rendezvous.rank:
            with Signals():
                if joined := rendezvous.join():
                    return RunResult(joined, None, has_joined=True)
            rendezvous = None
        signals = stack.enter_context(Signals(held=True))
        stack.enter_context(group_writable(plan.outputs))
        recorder = _start(plan, origin, gpus, stack)
        path = recorder.record.path
        log = stack.enter_context(run_log(path, recorder.secrets))
        log.debug("started")
        _notify(plugins, "runner_run_started", recorder.record, log)
        mapper = Mapper(
            plan.resources, configuration.run_settings.reuse, path, recorder.outputs, log
        )
        kills_before = memory_kills()
        with _surroundings(recorder), _measured(recorder), closing(mapper):
            run = LiveRun(
                path=path,
                log=log,
                device=plan.device,
                workers=plan.resources.workers,
                seed=configuration.run_settings.seed,
                _outputs=recorder.outputs,
                _mapper=mapper,
                _secrets=recorder.secrets,
                recorder=recorder,
            )
            outcome = _call(plan, run, mapper, signals, rendezvous)
        _end(recorder, outcome, mapper, log, kills_before)
        _notify(plugins, "runner_run_finished", recorder.record, log)
    _summarise(recorder.record, origin.brief)
    return RunResult(recorder.record, signals.received)


def _start(plan: Plan, origin: Origin, gpus: list[str] | None, stack: ExitStack) -> Recorder:
    parent = plan.outputs / plan.configuration.name
    clear_dead_scratch(parent)
    if origin.queued:
        (recorder := Recorder(origin.queued.path, plan, origin, gpus)).start()
        return recorder
    path = claim_version(parent).resolve()
    try:
        stack.enter_context(keep_alive(path))
        recorder = Recorder(path, plan, origin, gpus)
        recorder.start()
        if origin.on_start:
            origin.on_start(recorder.record)
    except Exception as error:
        with suppress(OSError):
            settle(path)
        for folder in (path, scratch_of(path)):
            shutil.rmtree(folder, ignore_errors=True)
        raise Refused(f"can't start a run in {parent}: {describe(error)}") from error
    return recorder


@contextmanager
def _surroundings(recorder: Recorder) -> Iterator[None]:
    """Sets the task's variables and, where runs share the terminal, logs what it prints."""
    record, configuration = recorder.record, recorder.plan.configuration
    variables = {**configuration.environment, METRICS: str(recorder.curves)}
    with with_variables(variables), ExitStack() as stack:
        stack.callback(CURVES_FILE.reset, CURVES_FILE.set(variables[METRICS]))
        if recorder.origin.jobs > 1:
            reader, writer = os.pipe()
            relay = OutputRelay(reader, write_raw, recorder.secrets)
            relay.attach(record.path)
            stack.callback(relay.finish)
            for descriptor in (1, 2):
                stack.callback(os.close, saved := os.dup(descriptor))
                stack.callback(os.dup2, saved, descriptor)
                os.dup2(writer, descriptor)
            os.close(writer)
        yield


@contextmanager
def _measured(recorder: Recorder) -> Iterator[None]:
    """Records the usage of a task that runs in this process. Own code's is its supervisor's."""
    if recorder.plan.configuration.own_code:
        yield
        return
    meter = Meter(recorder.record, None, may_use_gpu=recorder.plan.device == "gpu")
    try:
        yield
    finally:
        recorder.change(usage=meter.stop())


@contextmanager
def _observed(recorder: Recorder) -> Iterator[None]:
    """Traces what a plugin's task does in this process, if that is a step's."""
    if not (observation := recorder.origin.observation):
        yield
        return
    tracing, observe = Tracing(recorder, observation), recorder.plan.resources.observe
    note(UNMUTE)
    try:
        with with_variables(observing(observation.accesses.region, observe)):
            yield
    finally:
        note(PROBE)
        note(MUTE)
        tracing.finish(has_succeeded=False)


def _call(
    plan: Plan, run: LiveRun, mapper: Mapper, signals: Signals, rendezvous: Rendezvous | None
) -> _Outcome:
    watchdog = _watchdog(run.recorder, signals)
    try:
        try:
            signals.release()
            with watchdog or nullcontext(), _observed(run.recorder):
                with rendezvous.leading(run.path) if rendezvous else nullcontext():
                    returned = plan.function(plan.configuration.settings, run)
                outcome = _Outcome("succeeded", returned=returned)
                mapper.finish()
        finally:
            signals.held = True
    except Failed as error:
        outcome = _Outcome("failed", str(error), error.metrics)
    except KeyboardInterrupt as stop:
        if not (watchdog and watchdog.halt):
            signals.received = signals.received or signal_of(stop)
        outcome = _Outcome("interrupted", whole=False)
    except BaseException as error:
        run.log.debug("the task raised", exc_info=True)
        expected = isinstance(error, Refused) or is_disk_full(error)
        message = describe(error) + ("" if expected else " (run.log has the traceback)")
        outcome = _Outcome("failed", message, whole=False)
    if signals.received:
        name = signal.Signals(signals.received).name
        error_text = f"stopped by {name}"
        return replace(outcome, status="interrupted", error=error_text, signal=signals.received)
    if watchdog and (halt := watchdog.halt):
        return replace(outcome, status=halt.status, error=halt.reason)
    return outcome


def _watchdog(recorder: Recorder, signals: Signals) -> "Watchdog | None":
    timeout, judge = recorder.plan.configuration.run_settings.timeout, recorder.origin.judge
    if not (timeout or judge):
        return None
    if threading.current_thread() is not threading.main_thread():
        recorder.warn("timeout and early_stop are ignored, since this isn't the main thread")
        return None
    from runner.execution.watchdog import Watchdog

    return Watchdog(signals, timeout, partial(judge, recorder.record.path) if judge else None)


def _end(
    recorder: Recorder, outcome: _Outcome, mapper: Mapper, log: logging.Logger, kills_before: int
) -> None:
    # A failed unit comes first: it is the likely cause of whatever the task then ran into.
    errors = [mapper.failure(), outcome.error]
    if any(errors) and outcome.status in ("failed", "succeeded") and memory_kills() > kills_before:
        errors.append(_OUT_OF_MEMORY)
    recorder.sources |= mapper.sources
    try:
        recorder.close_files(outcome.whole)
    except OSError as error:
        errors.append(describe(error))
    final = final_metrics(recorder.plan, outcome.returned, recorder.record, recorder.origin.resumes)
    for warning in final.warnings:
        log.debug(warning)
        recorder.warn(warning)
    if not any(errors) and (missing := recorder.outputs.missing()):
        errors.append(f"the task didn't write its declared output {', '.join(missing)}")
    requirements = check_requirements(recorder.plan.requirements, final.values)
    if not any(errors):
        errors.append(final.error or unmet_message(requirements))
    message = "\n".join(dict.fromkeys(filter(None, errors)))
    status = "failed" if message and outcome.status == "succeeded" else outcome.status
    log.debug("%s%s", status, f": {message}" if message else "")
    units = {name: count + mapper.counts[name] for name, count in recorder.record.units.items()}
    path = recorder.record.path
    try:
        if status == "succeeded" and recorder.origin.step:
            recorder.origin.step.settle(recorder)
        recorder.update(
            status=status,
            error=message or None,
            signal=outcome.signal,
            metrics=final.values,
            extremes=final.extremes,
            requirements=requirements,
            units=units,
            ended=now(),
        )
    except OSError as error:
        raise Failed(f"can't write the record of {path}: {describe(error)}") from None
    try:
        Store.holding(path).update_latest(path)
    except OSError as error:
        log.warning("can't update the link `latest` (%s); remove what is there", error.strerror)


def _notify(plugins: Plugins, hook: str, record: Record, log: logging.Logger) -> None:
    for complaint in plugins.notify(hook, record):
        log.warning(complaint)


def _summarise(record: Record, brief: bool) -> None:
    line = f"{record.name} {record.status} in {format_duration(record.seconds or 0)}"
    if units := [f"{count:,} {what}" for what, count in record.units.items() if count]:
        line += f"; units: {', '.join(units)}"
    metrics = record.headlines if brief else record.metrics
    shown = list(metrics.items())[: _METRICS_SHOWN if record.program else None]
    width = max((len(name) for name, _ in shown), default=0)
    echo(line, _STYLES[record.status])
    for name, value in shown:
        echo(f"  {name:<{width}}  {format_number(value)}")
    if len(metrics) > len(shown):
        echo(f"  `runner show {record.name}` has {len(metrics) - len(shown):,} more")
    if record.steps:
        echo(f"Each step's run is {record.path}/steps/NAME.")
    if record.status == "failed":
        echo(f"error: {record.error}", "red")
    elif record.status == "stopped":
        echo(f"It was stopped early: {record.error}.")
    elif record.status == "interrupted" and any(
        o["path"] == "files/" for o in record.outputs.values()
    ):
        echo(f"`runner resume {record.name}` carries on with its files.")
    elif record.status == "interrupted" and (units or record.steps):
        echo("The same command carries on from here.")
