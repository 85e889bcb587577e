"""Holds the device that was asked for against the task's declaration and the machine."""

import os
from collections.abc import Callable

from runner.config.settings import Config
from runner.errors import Refused
from runner.task import Task


def choose_device(task: Task, settings: Config, asked: str, has_gpu: Callable[[], bool]) -> str:
    declared = set(task.devices(settings) if callable(task.devices) else task.devices)
    if not declared:
        return "cpu" if asked == "auto" else asked
    if asked not in {"auto", *declared}:
        (only,) = declared
        raise Refused(f"{task.name} runs only on a {only.upper()}; use device={only}")
    if asked == "cpu" or "gpu" not in declared:
        return "cpu"
    if has_gpu():
        return "gpu"
    if asked == "auto" and "cpu" in declared:
        return "cpu"
    visible = os.environ.get("CUDA_VISIBLE_DEVICES")
    hidden = "" if visible is None else f" with CUDA_VISIBLE_DEVICES={visible!r}"
    fix = "check `nvidia-smi`" + (
        ", or use device=cpu" if "cpu" in declared or asked == "gpu" else ""
    )
    raise Refused(f"{task.name} needs a GPU and there is none{hidden}; {fix}")
