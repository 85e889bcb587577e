"""What the client knows about a served model, as plain values."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

Sample = Mapping[str, Any]
"""One line of the data set: a value for each input."""

Outputs = dict[str, Any]
"""A decoded reply: for each output a list or array with one row for each sample, or plain text."""


@dataclass(frozen=True)
class Variable:
    """An input or output of the model."""

    alias: str
    """What feeds and replies call it."""
    name: str
    """What the model's graph calls it."""
    dtype: str
    """A numpy type's name, or `str`."""
    shape: tuple[int, ...] = ()
    """Of one sample, or of one step of a sequence; empty when unknown."""
    lod: bool = False
    """Whether samples are sequences, sent end to end with their offsets."""


@dataclass(frozen=True)
class Signature:
    """The inputs and outputs that a client conf or a server's metadata declares."""

    inputs: tuple[Variable, ...] = ()
    outputs: tuple[Variable, ...] = ()


@dataclass(frozen=True)
class Model:
    """All that encoding a batch needs besides the batch."""

    path: str = ""
    """The endpoint's path without its outer slashes: usually the model's name."""
    inputs: Mapping[str, Variable] = field(default_factory=dict)
    fetch: tuple[str, ...] = ()
    batch_separator: str = ";"
    fetch_all: bool = False
    """Whether outputs beyond `fetch` count too, as when the user has named none."""
