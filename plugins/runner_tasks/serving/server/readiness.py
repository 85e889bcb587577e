"""Waits for a prediction. An open port proves nothing: Paddle's opens before its model loads."""

import time

from runner import Failed
from runner_tasks.serving.client import Client
from runner_tasks.serving.fault import Fault
from runner_tasks.serving.server.process import Server
from runner_tasks.serving.service import Service
from runner_tasks.serving.settings import ServiceSettings

_PAUSE_S = 0.05
# The server has answered; whether it answered well is for the caller to judge.
_ANSWERED = ("missing_output", "wrong_rows", "malformed", "too_large")


def await_ready(server: Server, service: Service, settings: ServiceSettings) -> float:
    """Seconds from the start until every endpoint had predicted. Raises Failed."""
    limit = settings.server.start_timeout
    waiting, trouble = list(service.targets), "no reply yet"

    def watch() -> None:
        if death := server.death():
            raise Failed(death)
        if time.monotonic() - server.started > limit:
            raise Failed(
                f"{waiting[0]} gave no prediction within server.start_timeout={limit:g} s "
                f"({trouble}); {server.last_words()}"
            )

    with Client(settings.timeout, watch) as client:
        while waiting:
            watch()
            try:
                target = waiting[0] if service.conf else client.described(waiting[0])
                client.predict(target, service.samples[:1])
            except Fault as fault:
                if fault.kind not in _ANSWERED:
                    trouble = fault.message
                    time.sleep(_PAUSE_S)
                    continue
            del waiting[0]
            trouble = "no reply yet"
    return time.monotonic() - server.started
