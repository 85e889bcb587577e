"""One look at what a run's processes are using. It is loaded once a run has lasted a moment."""

import os
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path
from statistics import fmean
from typing import Any

import psutil

from runner.machine import visible_gpus
from runner.storage.record import RecordedUsage


class Sampler:
    def __init__(self, supervisor: int | None, may_use_gpu: bool, cpu_before: float) -> None:
        self._top, self._counts_top = psutil.Process(supervisor), supervisor is None
        self._gpus = _Gpus() if may_use_gpu else None
        self._cpu_before, self._cpu_seconds, self._elapsed = cpu_before, 0.0, 0.0
        self._peak_memory = self._peak_gpu_memory = 0
        self._gpu_seconds = self._gpu_percent_seconds = 0.0

    def sample(self, elapsed: float) -> dict[str, float]:
        processes = [*[self._top] * self._counts_top, *self._top.children(recursive=True)]
        ended = self._top.cpu_times()[2:4] * (not self._counts_top)
        seconds, memory = sum(ended) - self._cpu_before, 0
        for process in processes:
            with suppress(psutil.Error):
                seconds += sum(process.cpu_times()[:4])  # with the children that it has waited for
                memory += _memory_of(process, is_alone=len(processes) == 1)
        interval, used = elapsed - self._elapsed, max(0, seconds - self._cpu_seconds)
        self._elapsed, self._cpu_seconds = elapsed, self._cpu_seconds + used
        self._peak_memory = max(self._peak_memory, memory)
        values = {"cpu_cores": round(used / interval, 2), "memory": memory} if memory else {}
        if self._gpus and (gpu := self._gpus.sample({each.pid for each in processes})):
            self._peak_gpu_memory = max(self._peak_gpu_memory, gpu[0])
            self._gpu_seconds += interval
            self._gpu_percent_seconds += gpu[1] * interval
            values |= {"gpu_memory": gpu[0], "gpu_utilisation": gpu[1]}
        return values

    def close(self, counted: RecordedUsage) -> RecordedUsage:
        """Adds the samples to what the kernel counted, which misses orphans and any sum."""
        usage = RecordedUsage(
            cpu_seconds=max(counted["cpu_seconds"], round(self._cpu_seconds, 3)),
            peak_memory=max(counted["peak_memory"], self._peak_memory),
        )
        if self._gpus:
            self._gpus.close()
        if self._gpu_seconds:
            usage["gpu_peak_memory"] = self._peak_gpu_memory
            usage["gpu_utilisation"] = round(self._gpu_percent_seconds / self._gpu_seconds, 1)
        return usage


def _memory_of(process: psutil.Process, is_alone: bool) -> int:
    """A page that forked workers share counts once, where the system can tell."""
    if not is_alone and psutil.LINUX:
        with suppress(psutil.AccessDenied):
            return int(process.memory_full_info().pss)
    return int(process.memory_info().rss)


class _Gpus:
    def __init__(self) -> None:
        import pynvml

        self._nvml = pynvml
        self._handles: list[Any] = []
        with suppress(pynvml.NVMLError):
            if uuids := visible_gpus():
                pynvml.nvmlInit()
                self._handles = [pynvml.nvmlDeviceGetHandleByUUID(uuid) for uuid in uuids]

    def sample(self, pids: Collection[int]) -> tuple[int, float] | None:
        """Returns the bytes that these processes hold, and how busy their GPUs are in percent."""
        nvml = self._nvml
        with suppress(nvml.NVMLError):
            users = [(h, nvml.nvmlDeviceGetComputeRunningProcesses(h)) for h in self._handles]
            held = [(h, [p.usedGpuMemory or 0 for p in on if p.pid in pids]) for h, on in users]
            used = [(handle, sum(sizes)) for handle, sizes in held if sizes]
            # In a container the driver may name other pids, and then whole GPUs count.
            if users and not used and any(map(_has_started_cuda, pids)):
                used = [(h, nvml.nvmlDeviceGetMemoryInfo(h).used) for h, on in users if on]
            if used:
                busy = fmean(nvml.nvmlDeviceGetUtilizationRates(handle).gpu for handle, _ in used)
                return sum(size for _, size in used), busy
        return None

    def close(self) -> None:
        with suppress(self._nvml.NVMLError):
            if self._handles:
                self._nvml.nvmlShutdown()


def _has_started_cuda(pid: int) -> bool:
    with suppress(OSError):
        files = Path(f"/proc/{pid}/fd").iterdir()
        return any(os.path.realpath(file) == "/dev/nvidia-uvm" for file in files)
    return False
