"""Proves that a started server is ready: it predicts, and it is on the GPU that was asked for."""

import time
from collections.abc import Collection

import pynvml

from runner import Failed
from runner_tasks.serving.client import Client
from runner_tasks.serving.fault import Fault
from runner_tasks.serving.replies import read_reply
from runner_tasks.serving.scheme import Model
from runner_tasks.serving.server.process import Server
from runner_tasks.serving.service import Service, Target
from runner_tasks.serving.settings import ServiceSettings

_PAUSE_S = 0.05
# A prediction has come back; whether it is a good one is for the caller to judge.
_PREDICTED = ("wrong_rows", "too_large")


def await_ready(server: Server, service: Service, settings: ServiceSettings) -> float:
    """Waits until every endpoint has predicted, and returns the seconds since the start.

    An open port proves nothing: Paddle's opens before its model loads. Raises Failed.
    """
    limit = settings.server.start_timeout
    waiting, last_error = list(service.targets), "no reply yet"

    sample = service.samples[0]

    def watch() -> None:
        server.watch()
        if time.monotonic() - server.started > limit:
            raise Failed(
                f"{waiting[0]} gave no prediction within server.start_timeout={limit:g} s "
                f"({last_error}); {server.log_tail()}"
            )

    with Client(settings.timeout, watch) as client:
        while waiting:
            watch()
            try:
                target = waiting[0] if service.conf else client.with_metadata(waiting[0], sample)
                body = client.exchange(target, target.encode([sample]))
                read_reply(target.scheme.decode, body, 1, _any_output(target))
            except Fault as fault:
                if fault.kind not in _PREDICTED:
                    last_error = fault.message
                    time.sleep(_PAUSE_S)
                    continue
            del waiting[0]
            last_error = "no reply yet"
    return time.monotonic() - server.started


def _any_output(target: Target) -> Model:
    """Returns rules by which any output will do, but for an error or text that isn't fetched."""
    model = target.model
    text = model.fetch if target.scheme.freeform and model.fetch in (("bytes",), ("text",)) else ()
    return Model(fetch=text, expected=model.expected, batch_axis=model.batch_axis)


def gpu_evidence(pids: Collection[int]) -> str:
    """Says which of these processes NVML shows on which GPU. Raises Failed if none.

    Right answers are no proof, since Paddle falls back to the CPU.
    """
    try:
        pynvml.nvmlInit()
        try:
            users, refusals = [], list[str]()
            for index in range(count := pynvml.nvmlDeviceGetCount()):
                try:
                    gpu = pynvml.nvmlDeviceGetHandleByIndex(index)
                    processes = pynvml.nvmlDeviceGetComputeRunningProcesses(gpu)
                    users += [(process.pid, index) for process in processes]
                except pynvml.NVMLError as error:  # as under MIG, or in a job that lacks this GPU
                    if len(refusals) + 1 == count:
                        raise
                    refusals.append(f"; warning: NVML can't show GPU {index}: {error}")
        finally:
            pynvml.nvmlShutdown()
    except pynvml.NVMLError as error:
        raise Failed(f"NVML can't show the server on a GPU: {error}") from None
    if ours := [f"pid {pid} is on GPU {index}" for pid, index in users if pid in pids]:
        return ", ".join(ours) + "".join(refusals)
    hint = "; NVML reports the host's pids, so a container needs --pid=host" if users else ""
    raise Failed(f"none of the server's {len(pids)} processes is on a GPU{hint}{''.join(refusals)}")
