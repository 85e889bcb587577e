"""The local engine's worker process."""

import pickle
import sys
import threading
from contextlib import suppress
from multiprocessing.connection import Connection
from queue import SimpleQueue
from typing import Any

from runner.units.inside import ACTIVITY, Activity
from runner.units.work import Outcome, UnitFailure, run_unit

_REPORT_S = 0.2


def serve(connection: "Connection[Any, Any]") -> None:
    """Computes the units that the driver sends, until it kills this process."""
    channel = _Channel(connection)
    threading.Thread(target=channel.listen, daemon=True).start()
    ACTIVITY.set(channel.activity)
    call = None
    while True:
        kind, pickled = channel.inbox.get()
        if kind == "call":
            pickled_call, call = pickled, None
            continue
        channel.begin()
        try:
            call = call or pickle.loads(pickled_call)
            outcome = run_unit(call, pickle.loads(pickled))
        except Exception as error:
            outcome = UnitFailure.of(error)
        channel.report(outcome)


class _Channel:
    """The connection to the driver, which stays responsive while a unit runs."""

    def __init__(self, connection: "Connection[Any, Any]") -> None:
        self.inbox: SimpleQueue[tuple[str, bytes]] = SimpleQueue()
        self.activity = Activity()
        self._connection = connection
        self._sending = threading.Lock()
        self._busy = False

    def begin(self) -> None:
        self.activity.fraction, self.activity.items, self._busy = 0.0, 0, True

    def listen(self) -> None:
        """Takes the driver's messages, and reports progress between them."""
        with suppress(EOFError, OSError):
            while True:
                if not self._connection.poll(_REPORT_S):
                    self.report(None)
                elif (message := self._connection.recv())[0] == "threads":
                    self.activity.threads = message[1]
                else:
                    self.inbox.put(message)

    def report(self, outcome: Outcome | None) -> None:
        with self._sending:
            if self._busy:
                self._busy = outcome is None
                with suppress(OSError):  # standard error may be a closed pipe
                    sys.stdout.flush()
                with suppress(OSError):
                    self._connection.send((outcome, self.activity))
