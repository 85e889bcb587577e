"""`--queue`: checks a command, gives it its directory and its code, and leaves it waiting."""

import json
import os
import shutil
import signal
import subprocess
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, redirect_stdout
from dataclasses import asdict, replace
from pathlib import Path
from typing import Self

from runner import variables
from runner.errors import Refused, describe
from runner.execution.kept_code import keep_code
from runner.execution.recorder import Origin, Recorder
from runner.machine import visible_gpus
from runner.overlay import in_project
from runner.preflight.plan import Resolver
from runner.preflight.target import Configuration, Target
from runner.queue import waiter
from runner.queue.orders import Orders
from runner.queue.tickets import Ticket, TicketEntry
from runner.storage.directory import claim_version, group_writable
from runner.storage.liveness import HEARTBEAT_S, keep_alive, this_process
from runner.storage.record import Record, write_record
from runner.storage.sweep import Sweep
from runner.sweeps.driver import begin_sweep, plan_sweep
from runner.sweeps.plan import code_folders
from runner.sweeps.stdin import shared_input
from runner.terminal import concealing, warn

_RUNNER = [sys.executable, "-P", "-m", "runner.cli.turn"]


class Submission:
    """A command that is being queued. It has its place from the start, however long checks take."""

    def __init__(self, words: list[str] | None) -> None:
        self._words = words
        # Before a library that the checks import has added to it.
        self._environment = {k: v for k, v in os.environ.items() if k != variables.OVERLAY}

    def __enter__(self) -> Self:
        self._ticket = Ticket.take()
        return self

    def __exit__(self, *_: object) -> None:
        self._ticket.close()

    def add_run(self, target: Target, configuration: Configuration, origin: Origin) -> Path:
        with redirect_stdout(sys.stderr), concealing(secrets := configuration.secrets):
            plan = Resolver().resolve(configuration)
        with self._directory(plan.outputs / configuration.name) as path:
            code = keep_code(path, code_folders(target, configuration), secrets, origin.resumes)
            recorder = Recorder(path, plan, origin, None)
            (path / "run.log").touch()
            recorder.update(status="queued", code=code, curves=None)
            recorder.check_reads()
            gpus = configuration.run_settings.gpus or 0
            self._hand_over(recorder.record, self._words or origin.command[1:], target, gpus, 1)
        return path

    def add_sweep(
        self, target: Target, overrides: Sequence[str], command: list[str], resumes: Sweep | None
    ) -> Path:
        with redirect_stdout(sys.stderr):
            plan = plan_sweep(target, overrides, resumes)
        with self._directory(plan.outputs / "sweeps") as path:
            sweep = begin_sweep(path, target, plan, command, resumes, "queued")
            at_once = min(plan.jobs, plan.points or plan.jobs)
            self._hand_over(sweep, command[1:], target, plan.gpus, at_once)
        return path

    @contextmanager
    def _directory(self, parent: Path) -> Iterator[Path]:
        with shared_input() as self._stdin:
            self._umask = os.umask(0o077)
            os.umask(self._umask)
            with group_writable(parent.parent):
                path = claim_version(parent).resolve()
                try:
                    with keep_alive(path) as self._alive:
                        yield path
                except Exception as error:
                    shutil.rmtree(path, ignore_errors=True)
                    raise Refused(f"can't queue a run in {parent}: {describe(error)}") from error

    def _hand_over(
        self, stored: Record | Sweep, words: list[str], target: Target, gpus: float, jobs: int
    ) -> None:
        ticket, pins = self._ticket, {k: v for k, v in target.pins.items() if k != v}
        for typed, pinned in pins.items():
            warn(f"{typed} stays {pinned}, whatever ends meanwhile; a pipeline chains runs")
        visible = list(visible_gpus()) if gpus else []
        taken = min(gpus * jobs, len(visible))
        ticket.write(TicketEntry(os.getpid(), os.fsencode(stored.path), taken, visible))
        place = str(ticket.folder), ticket.number, ticket.descriptors
        orders = Orders(str(stored.path), self._alive.fileno(), *place, gpus, pins)
        reader, writer = os.pipe()
        with os.fdopen(reader, "rb"), os.fdopen(writer, "wb", buffering=0) as go:
            pid = self._start_waiter(orders, reader, words)
            name = "run.json" if isinstance(stored, Record) else "sweep.json"
            write_record(replace(stored, **this_process(pid)), stored.path / name)
            self._alive.close()
            go.write(b".")

    def _start_waiter(self, orders: Orders, go: int, words: list[str]) -> int:
        own = map(str, [orders.queue, orders.number, orders.alive, HEARTBEAT_S, go])
        runner = [*_RUNNER, json.dumps(asdict(orders)), *words]
        blocked = signal.pthread_sigmask(signal.SIG_BLOCK, waiter.STOPS)
        try:
            with self._stdin.as_stdin():
                return subprocess.Popen(
                    [sys.executable, "-I", "-S", waiter.__file__, *own, *runner],
                    pass_fds=[orders.alive, go, *orders.ticket],
                    stdin=None if self._stdin.file else subprocess.DEVNULL,
                    stdout=subprocess.DEVNULL,
                    stderr=subprocess.DEVNULL,
                    cwd=in_project(str(Path.cwd())),
                    env=self._environment,
                    umask=self._umask,
                    start_new_session=True,
                ).pid
        finally:
            signal.pthread_sigmask(signal.SIG_SETMASK, blocked)
