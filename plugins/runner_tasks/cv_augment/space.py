"""Whether the batches will fit on the disk."""

import contextlib
import shutil
from dataclasses import fields
from pathlib import Path

from runner import Record, Refused
from runner_tasks.cv_augment.settings import Settings
from runner_tasks.cv_augment.transform import Transform

_SHAPING = [field.name for field in fields(Transform)] + ["batch_size"]


def check_space(settings: Settings, transform: Transform, images: int) -> None:
    outputs = settings.outputs.expanduser().absolute() / "cv_augment"
    disk = next(folder for folder in (outputs, *outputs.parents) if folder.exists())
    needed, free = images * settings.epochs * transform.nbytes, shutil.disk_usage(disk).free
    if needed > free and settings.reuse:
        needed -= max((_reusable(run, settings) for run in outputs.glob("v*")), default=0)
    if needed > free:
        raise Refused(
            f"the batches need {needed / 1e9:,.1f} GB and {disk} has {free / 1e9:,.1f} GB free; "
            "choose a smaller dtype, fewer epochs or other outputs, or train from the Loader"
        )


def _reusable(run: Path, settings: Settings) -> int:
    """The bytes that an earlier try at the same job holds. Linking them takes no room."""
    with contextlib.suppress(Refused, FileNotFoundError):  # it is being started or pruned
        earlier = Record.load(run).settings
        now = {name: getattr(settings, name) for name in _SHAPING} | {"data.in": settings.data.in_}
        if all(earlier.get(name) in (value, str(value)) for name, value in now.items()):
            return sum(file.stat().st_size for file in run.glob("batches/*"))
    return 0
