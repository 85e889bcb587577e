"""Converts FEMNIST once, and reads any client's samples or trainer's rounds from the arrays."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from .readers import Femnist

__all__ = ["Femnist"]


def __getattr__(name: str) -> object:
    # Listing the tasks imports this package, and must not pay for numpy.
    if name == "Femnist":
        from .readers import Femnist

        return Femnist
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
