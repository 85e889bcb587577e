"""`.pulled.json`: where a pulled run came from, and whether its files came too."""

import shlex
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from runner.storage.json_files import read_json, write_json

PULLED = ".pulled.json"


@dataclass(frozen=True)
class Pulled:
    remote: str
    """Without credentials."""
    address: str
    """The run's name there, with the start of its id."""
    outputs: str
    """The root that it was pulled into, which its paths into other runs start with."""
    has_files: bool

    @classmethod
    def read(cls, run: Path) -> Self | None:
        return read_json(run / PULLED, cls)

    def write(self, run: Path) -> None:
        write_json(run / PULLED, self)


def files_not_pulled(run: Path) -> str | None:
    """Returns a sentence on how to get a run's files, if it was pulled without them."""
    if not (pulled := Pulled.read(run)) or pulled.has_files:
        return None
    words = ["runner", "pull", pulled.remote, pulled.address, "--outputs", str(run.parents[1])]
    name = f"{run.parent.name}/{run.name}"
    return f"{name} was pulled without its files; get them with `{shlex.join(words)}`"
