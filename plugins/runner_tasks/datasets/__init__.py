"""Reads a dataset in any layout, so that every task sees the same samples and labels.

The names here are all that a plugin needs to add a layout with the hook `runner_layouts`.
"""

from importlib import import_module
from typing import TYPE_CHECKING

__all__ = ["Entry", "Layout"]

if TYPE_CHECKING:
    from runner_tasks.datasets.layout import Entry, Layout
else:

    def __getattr__(name: str) -> object:
        # Listing the tasks imports this package. As the name is computed, a unit's fingerprint
        # covers every module here, and so the layouts, which are loaded by name.
        if name in __all__:
            return getattr(import_module(f"{__name__}.{_HOME}"), name)
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


_HOME = "layout"
