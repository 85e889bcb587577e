"""Runs whole jobs side by side, each in a worker process and with one line on the terminal."""

import codecs
import os
import select
from collections.abc import Callable, Hashable, Mapping
from contextlib import ExitStack, suppress
from functools import partial
from multiprocessing.connection import Connection
from typing import Any, Generic, Self, TypeVar

from runner.errors import Failed, describe
from runner.execution.log import Screen
from runner.machine import usable_cpus
from runner.processes import ForgivingStream, WorkerDied, WorkerProcess, can_fork
from runner.progress import progress, reset_display
from runner.signals import Signals, signal_of
from runner.terminal import console, write_raw

A = TypeVar("A")
R = TypeVar("R")


class JobPool(Generic[A, R]):
    """Calls `function` in up to `size` processes. A signal reaches every running job."""

    def __init__(self, function: Callable[[A], R], size: int) -> None:
        self._function, self._size = function, size
        self._idle: list[_Worker] = []
        self._busy: dict[_Worker, Hashable] = {}

    @property
    def has_room(self) -> bool:
        return len(self._busy) < self._size

    @property
    def is_busy(self) -> bool:
        return bool(self._busy)

    def submit(
        self,
        ticket: Hashable,
        label: str,
        argument: A,
        isolated: bool = False,
        environment: Mapping[str, str] | None = None,
    ) -> None:
        """Starts a job. Call it only while the pool has room.

        An `isolated` job gets a process to itself, since one that has used a GPU can't change it.
        With an `environment`, that process is no fork, and starts with these variables.
        """
        if self._idle and not isolated:
            worker = self._idle.pop()
        else:
            worker = _Worker(self._function, self._size, isolated, environment)
        self._busy[worker] = ticket
        worker.begin(label, argument)

    def next_result(self) -> tuple[Any, R | Failed]:
        """Waits for a job to end, and returns its ticket with its result or its failure."""
        while True:
            ends = [end for each in self._busy for end in (each.output, each.process.connection)]
            ready, _, _ = select.select(ends, [], [])
            for worker in list(self._busy):
                if worker.output in ready:
                    worker.show_output()
                if worker.process.connection in ready:
                    result = worker.result()
                    ticket = self._busy.pop(worker)
                    if worker.isolated or isinstance(result, Failed):
                        worker.stop()
                    else:
                        self._idle.append(worker)
                    return ticket, result

    def interrupt(self, stop: KeyboardInterrupt) -> list[tuple[Any, R | Failed]]:
        """Passes a signal on to the running jobs, and returns their results when all have ended."""
        number = signal_of(stop)
        results = []
        while True:
            for worker in self._busy:
                worker.process.send_signal(number)
            with suppress(KeyboardInterrupt):  # a second one is passed on too
                while self._busy:
                    results.append(self.next_result())
                return results

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        for worker in [*self._idle, *self._busy]:
            worker.stop()


class _Worker:
    def __init__(
        self, function: object, size: int, isolated: bool, environment: Mapping[str, str] | None
    ) -> None:
        self.isolated = isolated
        self.output, theirs = os.pipe()
        threads = os.environ.get("OMP_NUM_THREADS", str(max(1, usable_cpus() // size)))
        variables = {"OMP_NUM_THREADS": threads} if size > 1 else {}
        variables |= environment or {}
        self._unsent = [] if environment is None and can_fork() else [function]
        serving = f"{__name__}:serve" if self._unsent else partial(serve, function=function)
        # Alone, it may draw its progress on the terminal.
        is_direct = size == 1 and os.isatty(2)
        self.process = WorkerProcess(serving, variables, output=None if is_direct else theirs)
        self._unused = [theirs] if is_direct else []
        if not is_direct:
            os.close(theirs)
        os.set_blocking(self.output, False)
        self._is_alone = size == 1
        self._decoder = codecs.getincrementaldecoder("utf-8")("replace")
        self._line = ExitStack()

    def begin(self, label: str, argument: object) -> None:
        self._screen = Screen()
        if not self._is_alone:
            self._update = self._line.enter_context(progress(label))
        with suppress(WorkerDied):  # `result` says so
            for message in [*self._unsent, argument]:
                self.process.send(message)
        self._unsent = []

    def show_output(self) -> None:
        with suppress(BlockingIOError):
            text = self._decoder.decode(os.read(self.output, 1 << 16))
            if self._is_alone:
                write_raw(text)
                return
            lines = f"{self._screen.feed(text)}{self._screen.line}".strip()
            if lines:
                self._update(0, lines.rpartition("\n")[2][:200])

    def result(self) -> Any:
        try:
            return self.process.receive()
        except WorkerDied as death:
            return Failed(f"its process {death}; if memory ran out, lower jobs")
        finally:
            self._line.close()

    def stop(self) -> None:
        self._line.close()
        self.process.stop()
        for descriptor in (self.output, *self._unused):
            os.close(descriptor)


def serve(connection: "Connection[Any, Any]", function: Any = None) -> None:
    """Runs in a worker: takes its function, unless a fork has it, and then one job at a time."""
    reset_display()
    # While a job runs, descriptors 1 and 2 lead to its log; runner's own lines must bypass that.
    console().file = ForgivingStream.text(os.dup(2))
    with Signals(held=True) as signals:
        function = function or connection.recv()
        while True:
            argument = connection.recv()
            try:
                try:
                    signals.release()
                    result = function(argument)
                finally:
                    signals.held = True
            except (Exception, KeyboardInterrupt) as error:
                stopped = isinstance(error, KeyboardInterrupt)
                result = Failed("it was stopped before it started" if stopped else describe(error))
            connection.send(result)
