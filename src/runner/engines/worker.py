"""The local engine's worker process."""

import os
import pickle
import signal
import sys
import threading
from contextlib import suppress
from multiprocessing.connection import Connection
from queue import SimpleQueue
from typing import Any

from runner.storage.journal import UnitRecord
from runner.units.inside import ACTIVITY, Activity
from runner.units.work import MapCall, UnitFailure, run_unit

_REPORT_S = 0.2


class Worker:
    def __init__(self, connection: "Connection[Any, Any]") -> None:
        self._connection = connection
        self._sending = threading.Lock()
        self._orders: SimpleQueue[tuple[str, bytes]] = SimpleQueue()
        self._activity = Activity()
        self._busy = False

    def serve(self) -> None:
        sys.path[:] = self._connection.recv()
        threading.Thread(target=self._listen, daemon=True).start()
        ACTIVITY.set(self._activity)
        step: MapCall | UnitFailure = UnitFailure("the worker was given no step")
        while True:
            kind, message = self._orders.get()
            if kind == "step":
                step = _loaded(message)
                continue
            self._activity.fraction, self._activity.items, self._busy = 0.0, 0, True
            order = step if isinstance(step, UnitFailure) else _loaded(message)
            if isinstance(order, UnitFailure) or isinstance(step, UnitFailure):
                self._report(order)
            else:
                self._report(run_unit(step, *order))

    def _listen(self) -> None:
        """Takes orders and reports progress. When the driver is gone, ends this whole group."""
        with suppress(EOFError, OSError):
            while True:
                if not self._connection.poll(_REPORT_S):
                    self._report(None)
                elif (message := self._connection.recv())[0] == "threads":
                    self._activity.threads = message[1]
                else:
                    self._orders.put(message)
        os.killpg(0, signal.SIGKILL)

    def _report(self, outcome: UnitRecord | UnitFailure | None) -> None:
        with self._sending, suppress(OSError):
            if self._busy:
                self._busy = outcome is None
                sys.stdout.flush()
                self._connection.send((outcome, self._activity))


def _loaded(message: bytes) -> Any:
    """What the driver sent. Loading it imports the task's code, which can fail."""
    try:
        return pickle.loads(message)
    except Exception as error:
        return UnitFailure.of(error)


if __name__ == "__main__":
    os.set_inheritable(descriptor := int(sys.argv[1]), False)
    with suppress(EOFError):
        Worker(Connection(descriptor)).serve()
