"""Seeded crops and mirrors of images: as batches on disk, as a transform and as a loader."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from runner_tasks.cv_augment.loader import Loader
    from runner_tasks.cv_augment.transform import Transform
else:

    def __getattr__(name: str) -> object:
        # Listing the tasks imports this package, and must not pay for numpy.
        if name not in __all__:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(import_module(f"{__name__}.{name.lower()}"), name)


__all__ = ["Loader", "Transform"]
