"""Proof that a server is on a GPU. Right answers are none: Paddle falls back to the CPU."""

from collections.abc import Collection

import pynvml

from runner import Failed


def gpu_evidence(pids: Collection[int]) -> str:
    """Which of these processes NVML shows on which GPU. Raises Failed if none."""
    try:
        pynvml.nvmlInit()
        try:
            users = [
                (process.pid, index)
                for index in range(pynvml.nvmlDeviceGetCount())
                for process in pynvml.nvmlDeviceGetComputeRunningProcesses(
                    pynvml.nvmlDeviceGetHandleByIndex(index)
                )
            ]
        finally:
            pynvml.nvmlShutdown()
    except pynvml.NVMLError as error:
        raise Failed(f"NVML can't show the server on a GPU: {error}") from None
    if ours := [f"pid {pid} is on GPU {index}" for pid, index in users if pid in pids]:
        return ", ".join(ours)
    hint = "; NVML reports the host's pids, so a container needs --pid=host" if users else ""
    raise Failed(f"none of the server's {len(pids)} processes is on a GPU{hint}")
