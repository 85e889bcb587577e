"""The CPUs and GPUs that this process may use."""

import math
import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path


def usable_cpus(cgroups: Path = Path("/sys/fs/cgroup"), proc: Path = Path("/proc/self")) -> int:
    """The affinity mask, capped by any cgroup's quota."""
    allowed = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return min([allowed or 1, *map(math.ceil, _quotas(cgroups, proc))])


def usable_gpus() -> list[str]:
    """The GPUs, as `CUDA_VISIBLE_DEVICES` would name each. No driver means none."""
    import pynvml

    try:
        pynvml.nvmlInit()
        try:
            handles = map(pynvml.nvmlDeviceGetHandleByIndex, range(pynvml.nvmlDeviceGetCount()))
            uuids = [pynvml.nvmlDeviceGetUUID(handle) for handle in handles]
        finally:
            pynvml.nvmlShutdown()
    except pynvml.NVMLError:
        return []
    return _visible(uuids, os.environ.get("CUDA_VISIBLE_DEVICES"))


def _visible(uuids: list[str], variable: str | None) -> list[str]:
    if variable is None:
        return uuids
    visible: list[str] = []
    for entry in map(str.strip, variable.split(",")):
        by_index = entry.isdecimal() and int(entry) < len(uuids)
        by_uuid = entry.startswith("GPU-") and any(uuid.startswith(entry) for uuid in uuids)
        if not (by_index or by_uuid or (entry.startswith("MIG-") and uuids)):
            break  # as CUDA does: an invalid entry hides those after it
        visible.append(entry)
    return list(dict.fromkeys(visible))


def _quotas(cgroups: Path, proc: Path) -> Iterator[float]:
    groups = {Path()}
    with suppress(OSError):
        for line in (proc / "cgroup").read_text().splitlines():
            _, controllers, path = line.split(":", 2)
            if not controllers or "cpu" in controllers.split(","):
                own = Path(path.lstrip("/"))
                groups |= {own, *own.parents}
    for group in groups:
        version_2 = [cgroups / group / "cpu.max"]
        version_1 = [cgroups / "cpu" / group / f"cpu.cfs_{part}_us" for part in ("quota", "period")]
        for files in (version_2, version_1):
            # No limit is "max" or -1.
            with suppress(OSError, ValueError):
                quota, period = map(int, " ".join(file.read_text() for file in files).split())
                if quota > 0:
                    yield quota / period
