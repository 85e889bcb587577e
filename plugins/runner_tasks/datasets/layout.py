"""The interface of a layout: which files are its own, what samples they hold, and their bytes."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field

from runner import File


@dataclass(frozen=True, slots=True)
class Entry:
    """What is known of a sample before its image is read."""

    key: str
    """What `Layout.read` finds it by. It also names the sample."""
    file: File
    """The file that holds its image."""
    _: KW_ONLY
    label: int | str | None = None
    """A label, or a class's name."""
    split: str | None = None
    fields: Mapping[str, bytes] = field(default_factory=dict)
    """Fields that come from anywhere but `file`, such as `txt` from a list of captions."""


class Layout(ABC):
    """A way to store a dataset. It is made without arguments, anew in each process."""

    @abstractmethod
    def claim(self, files: Sequence[File]) -> Iterable[File]:
        """Returns those of an input's files that it reads: none if the input is not its own."""

    @abstractmethod
    def entries(self, files: Sequence[File]) -> Iterable[Entry]:
        """Lists the samples of the claimed files, in order, or raises `Refused`."""

    @abstractmethod
    def read(self, file: File, keys: Sequence[str]) -> Iterable[Mapping[str, bytes]]:
        """Yields the fields of each key in turn, such as `{"jpg": data}`, from this file alone."""
