"""Holds the device that was asked for against the task's declaration and the machine."""

import os
from functools import cache

from runner.errors import Refused
from runner.machine import has_amd_gpu, usable_gpus
from runner.task.declaration import Task
from runner.terminal import warn


def choose_device(
    name: str, task: Task, settings: object, asked: str, cluster_gpus: int | None
) -> str:
    """Returns "cpu" or "gpu". On a cluster, its GPUs count and this machine's don't."""
    declared = set(task.devices(settings) if callable(task.devices) else task.devices)
    if not declared:
        return "cpu" if asked == "auto" else asked
    if asked not in {"auto", *declared}:
        (only,) = declared
        raise Refused(f"{name} runs only on a {only.upper()}; use device={only}")
    if asked == "cpu" or "gpu" not in declared:
        return "cpu"
    if usable_gpus() if cluster_gpus is None else cluster_gpus:
        return "gpu"
    if has_amd_gpu() and cluster_gpus is None:
        _warn_of_amd()
    if asked == "auto" and "cpu" in declared:
        return "cpu"
    otherwise = ", or use device=cpu" if "cpu" in declared or asked == "gpu" else ""
    if cluster_gpus is not None:
        raise Refused(f"{name} needs a GPU and the cluster has none; add one{otherwise}")
    visible = os.environ.get("CUDA_VISIBLE_DEVICES")
    hidden = "" if visible is None else f" with CUDA_VISIBLE_DEVICES={visible!r}"
    fix = f"check `nvidia-smi`{otherwise}"
    raise Refused(f"{name} needs a GPU and there is none{hidden}; {fix}")


@cache
def _warn_of_amd() -> None:
    warn(
        "this machine has an AMD GPU, and runner sees only NVIDIA's, so its `device` is cpu and "
        "`gpus` has none to give; code that finds the GPU by itself still uses it"
    )
