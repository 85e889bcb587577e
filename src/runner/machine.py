"""The CPUs and GPUs that this process may use."""

import math
import os
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path


def usable_cpus(cgroups: Path = Path("/sys/fs/cgroup"), proc: Path = Path("/proc/self")) -> int:
    """Returns the size of the affinity mask, capped by any cgroup's quota."""
    allowed = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return min([allowed or 1, *map(math.ceil, _quotas(cgroups, proc))])


def memory_kills(cgroups: Path = Path("/sys/fs/cgroup"), proc: Path = Path("/proc/self")) -> int:
    """Counts the processes that the kernel has killed for memory: in our cgroup, else anywhere."""
    groups = _groups("memory", proc)
    files = [cgroups / group / "memory.events" for group in groups]
    files += [cgroups / "memory" / group / "memory.oom_control" for group in groups]
    for file in (*files, proc.parent / "vmstat"):
        with suppress(OSError, ValueError):
            words = file.read_text().split()
            return int(words[words.index("oom_kill") + 1])
    return 0


def usable_gpus() -> list[str]:
    """Returns the GPUs, as `CUDA_VISIBLE_DEVICES` would name each. No driver means none."""
    return list(visible_gpus().values())


def gpu_variables(gpus: Sequence[str] | None) -> dict[str, str]:
    """Returns the variables that give a process these GPUs, numbered in NVML's order."""
    if gpus is None:
        return {}
    order = {"CUDA_DEVICE_ORDER": "PCI_BUS_ID"} if gpus else {}
    return {"CUDA_VISIBLE_DEVICES": ",".join(gpus), **order}


def has_amd_gpu(device: Path = Path("/dev/kfd")) -> bool:
    return device.exists()


def visible_gpus() -> dict[str, str]:
    """Returns each usable GPU's name in `CUDA_VISIBLE_DEVICES`, by its UUID."""
    installed = _installed_gpus()
    uuids = [uuid for uuid in installed if uuid]  # CUDA numbers only those that it may use
    if (variable := os.environ.get("CUDA_VISIBLE_DEVICES")) is None:
        return {uuid: str(number) for number, uuid in enumerate(uuids)}
    visible: dict[str, str] = {}
    for entry in map(str.strip, variable.split(",")):
        if entry.isdecimal():
            matches = uuids[int(entry) :][:1]
        elif entry.startswith("MIG-") and installed:
            matches = [entry]
        else:
            matches = [uuid for uuid in uuids if entry[4:] and uuid.startswith(entry)]
        if len(matches) != 1:
            break  # as CUDA does: an invalid entry hides those after it
        # Numbers, since launchers call `int` on them. A MIG instance has none.
        visible.setdefault(
            matches[0], str(uuids.index(matches[0])) if matches[0] in uuids else entry
        )
    return visible


def _installed_gpus() -> list[str | None]:
    """Returns each GPU's UUID, or None for one that the driver refuses to this process."""
    import pynvml

    def uuid_at(index: int) -> str | None:
        with suppress(pynvml.NVMLError):
            return str(pynvml.nvmlDeviceGetUUID(pynvml.nvmlDeviceGetHandleByIndex(index)))
        return None

    try:
        pynvml.nvmlInit()
        try:
            return [uuid_at(index) for index in range(pynvml.nvmlDeviceGetCount())]
        finally:
            pynvml.nvmlShutdown()
    except pynvml.NVMLError:
        return []


def _groups(controller: str, proc: Path) -> list[Path]:
    """Returns this process's cgroups and those above them, innermost first."""
    groups = {Path()}
    with suppress(OSError):
        for line in (proc / "cgroup").read_text().splitlines():
            _, controllers, path = line.split(":", 2)
            if not controllers or controller in controllers.split(","):
                own = Path(path.lstrip("/"))
                groups |= {own, *own.parents}
    return sorted(groups, key=lambda group: -len(group.parts))


def _quotas(cgroups: Path, proc: Path) -> Iterator[float]:
    for group in _groups("cpu", proc):
        version_2 = [cgroups / group / "cpu.max"]
        version_1 = [cgroups / "cpu" / group / f"cpu.cfs_{part}_us" for part in ("quota", "period")]
        for files in (version_2, version_1):
            # No limit is "max" or -1.
            with suppress(OSError, ValueError):
                quota, period = map(int, " ".join(file.read_text() for file in files).split())
                if quota > 0:
                    yield quota / period
