"""A queued command, from when it is first in line to its end."""

import os
import shutil
import signal
import sys
import traceback
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from runner.environment import with_variables
from runner.errors import describe, is_expected
from runner.execution.kept_code import KeptCode, snapshot_folder
from runner.execution.log import OutputRelay
from runner.execution.recorder import Origin
from runner.leases import lease_gpus
from runner.machine import gpu_variables
from runner.masking import mask
from runner.preflight.target import Configuration
from runner.queue import waiter
from runner.queue.as_typed import code_as_typed
from runner.queue.orders import Orders
from runner.queue.tickets import Ticket
from runner.secrets import Secrets
from runner.signals import Signals, signal_of
from runner.storage.directory import TERMINAL_LOG, group_writable
from runner.storage.liveness import keep_alive
from runner.storage.record import LIVE, Record, now, write_record
from runner.storage.store import load
from runner.storage.sweep import Sweep
from runner.terminal import echo, warn


@dataclass(frozen=True)
class Turn:
    """What a command has from its time in the queue."""

    queued: Record | Sweep
    pins: dict[str, str]
    gpus: list[str] | None
    relay: OutputRelay

    @property
    def sweep(self) -> Sweep | None:
        return self.queued if isinstance(self.queued, Sweep) else None

    def origin_of(self, configuration: Configuration, origin: Origin) -> Origin:
        assert isinstance(self.queued, Record)
        self.relay.secrets = configuration.secrets
        return replace(origin, queued=self.queued, gpus=self.gpus, may_join=False)


def take_turn(orders: Orders, words: list[str], run: Callable[[Turn], object]) -> None:
    """Waits for the turn and calls `run`. However that ends, the record says so."""
    path, ticket = Path(orders.directory), Ticket(Path(orders.queue), orders.number, orders.ticket)
    os.set_inheritable(orders.alive, False)
    (secrets := Secrets()).learn(words)
    with (
        Signals(held=True) as signals,
        keep_alive(path, orders.alive),
        _logging(path, secrets) as relay,
    ):
        try:
            try:
                signal.pthread_sigmask(signal.SIG_UNBLOCK, waiter.STOPS)
                signals.release()
                ticket.wait_for_room()
                _run(load(path), orders, ticket, relay, run)
            finally:
                signals.held = True
        except KeyboardInterrupt as stop:
            reason = f"stopped by {signal.Signals(number := signal_of(stop)).name}"
            _end_unless_ended(path, status="interrupted", error=reason, signal=number)
        except BaseException as error:
            if not is_expected(error):
                traceback.print_exc()
            echo(f"error: {describe(error)}")
            _end_unless_ended(path, status="failed", error=mask(describe(error), relay.secrets))
    ticket.close()


def _run(
    queued: Record | Sweep,
    orders: Orders,
    ticket: Ticket,
    relay: OutputRelay,
    run: Callable[[Turn], object],
) -> None:
    with ExitStack() as stack:
        # Runs that aren't in this queue may have the GPUs. The code loads only once it has them.
        gpus = stack.enter_context(lease_gpus(orders.gpus)) if orders.gpus else None
        if isinstance(queued, Sweep):
            stack.close()  # Each job leases its own.
        else:
            stack.enter_context(with_variables(gpu_variables(gpus)))
        ticket.begin()
        with code_as_typed(queued):
            run(Turn(queued, orders.pins, gpus, relay))
    if isinstance(queued, Record):
        _settle_code(Record.load(queued.path))


def _settle_code(run: Record) -> None:
    """Says if the run read an edit after all. Its snapshot stays only for `resume`."""
    if other := KeptCode(run.path).other_code(run):
        warn(text := f"it read another {', '.join(other[:3])} than it was queued with")
        with group_writable(run.path.parents[1]):
            write_record(replace(run, warnings=[*run.warnings, text]), run.path / "run.json")
    if run.status != "interrupted":
        shutil.rmtree(snapshot_folder(run.path), ignore_errors=True)


def _end_unless_ended(path: Path, **fields: Any) -> None:
    if (stored := load(path)).status in LIVE:
        name = "run.json" if isinstance(stored, Record) else "sweep.json"
        with group_writable(path.parents[1]):
            write_record(replace(stored, ended=now(), **fields), path / name)
        echo(f"{stored.name} {fields['status']}")


@contextmanager
def _logging(path: Path, secrets: Secrets) -> Iterator[OutputRelay]:
    """Keeps all that a terminal would have shown, masked."""
    reader, writer = os.pipe()
    relay, before = OutputRelay(reader, len, secrets), os.dup(2)
    relay.attach(path, TERMINAL_LOG)
    for descriptor in (1, 2):
        os.dup2(writer, descriptor)
    os.close(writer)
    try:
        yield relay
    finally:
        for descriptor, stream in ((1, sys.stdout), (2, sys.stderr)):
            stream.flush()
            os.dup2(before, descriptor)
        relay.finish()
