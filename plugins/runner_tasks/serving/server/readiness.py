"""Waits for a prediction. An open port proves nothing: Paddle's opens before its model loads."""

import time

from runner import Failed
from runner_tasks.serving.client import Client
from runner_tasks.serving.fault import Fault
from runner_tasks.serving.model import Model
from runner_tasks.serving.replies import read_reply
from runner_tasks.serving.server.process import Server
from runner_tasks.serving.service import Service
from runner_tasks.serving.settings import ServiceSettings

_PAUSE_S = 0.05
# A prediction has come back; whether it is a good one is for the caller to judge.
_PREDICTED = ("wrong_rows", "too_large")


def await_ready(server: Server, service: Service, settings: ServiceSettings) -> float:
    """Seconds from the start until every endpoint had predicted. Raises Failed."""
    limit = settings.server.start_timeout
    waiting, trouble = list(service.targets), "no reply yet"

    def watch() -> None:
        server.watch()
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
                body = client.exchange(target, target.encode(service.samples[:1]))
                read_reply(target.scheme.decode, body, 1, Model())  # Any output will do.
            except Fault as fault:
                if fault.kind not in _PREDICTED:
                    trouble = fault.message
                    time.sleep(_PAUSE_S)
                    continue
            del waiting[0]
            trouble = "no reply yet"
    return time.monotonic() - server.started
