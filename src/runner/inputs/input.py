"""The type of a setting that names what a task reads."""

import os
import re
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from runner.errors import Refused
from runner.inputs.file import PIPE, File, InputKind, kind_of
from runner.inputs.local import Finder
from runner.inputs.patterns import expand, natural_order
from runner.masking import mask
from runner.storage.record import Record
from runner.storage.store import pin

if TYPE_CHECKING:
    from pydantic_core import core_schema

Spec = str | os.PathLike[str]

_URL = re.compile(r"[a-z][a-z0-9+.-]*://", re.IGNORECASE)
# Not the `::` of an IPv6 address.
_SEPARATOR = re.compile(r"::(?![0-9a-f:.]*\])", re.IGNORECASE)


class Input:
    """A file, folder, glob, brace pattern, `pipe:` command, URL or run directory, or a list."""

    def __init__(self, spec: Spec | Sequence[Spec], *, outputs: Path | None = None) -> None:
        given = [spec] if isinstance(spec, str | os.PathLike) else spec
        self.specs = tuple(part for each in given for part in _anchored(os.fspath(each)))
        """What was given, with local paths made absolute."""
        self._finder = Finder(outputs)

    def files(self) -> Sequence[File]:
        """Returns each file once, in natural order. They are looked up on the first call only."""
        return self._files

    @property
    def path(self) -> Path:
        """The one local file or folder that was named."""
        if len(self.specs) != 1 or not Path(self.specs[0]).exists():
            raise Refused(f"{self} is not one local file or folder")
        return Path(self.specs[0])

    @property
    def runs(self) -> Sequence[Record]:
        """The runs that the files lie in."""
        self.files()
        return list(self._finder.runs.records.values())

    @property
    def damage(self) -> Sequence[str]:
        """How the files differ from what those runs recorded."""
        self.files()
        return self._finder.runs.damage

    @cached_property
    def _files(self) -> tuple[File, ...]:
        found: dict[str, File] = {}
        try:
            for file in self._find():
                found.setdefault(file.location, file)
        except OSError as error:
            raise Refused(f"can't read {error.filename}: {error.strerror}") from None
        return tuple(found[location] for location in sorted(sorted(found), key=natural_order))

    def _find(self) -> Iterator[File]:
        urls: dict[InputKind, list[str]] = {}
        for spec in self.specs:
            if spec.startswith("/"):
                yield from self._finder.find(spec)
            else:
                urls.setdefault(kind_of(spec), []).append(spec)
        for kind, specs in urls.items():
            yield from self._find_at(kind, specs)

    def _find_at(self, kind: InputKind, specs: Sequence[str]) -> Iterable[File]:
        return kind.find_files(specs)

    def __str__(self) -> str:
        return mask("::".join(self.specs))

    def __repr__(self) -> str:
        return f"{type(self).__name__}({str(self)!r})"

    @classmethod
    def __get_pydantic_core_schema__(cls, *_: object) -> "core_schema.CoreSchema":
        from pydantic_core import core_schema

        return core_schema.with_info_plain_validator_function(
            cls._validate, serialization=core_schema.to_string_ser_schema()
        )

    @classmethod
    def _validate(cls, value: Any, info: "core_schema.ValidationInfo") -> Self:
        if isinstance(value, cls):
            return value
        items = value if isinstance(value, list | tuple) else [value]
        if not items or not all(item and isinstance(item, str | os.PathLike) for item in items):
            raise ValueError("it should be a path, a pattern or a list of them")
        return cls(items, outputs=getattr(info.context, "outputs", None))


def lineage_of(given: Input) -> list[Record]:
    """Returns the runs that its files lie in, and those that links among them lead into."""
    return list(({run.path: run for run in given.runs} | given._finder.runs.linked).values())


def _anchored(spec: str) -> list[str]:
    """Returns the parts of `a::b`, with local ones made absolute."""
    local = os.path.expanduser(spec)  # noqa: PTH111
    if os.path.lexists(local):
        parts = [spec]
    elif spec.startswith("{") and "/" in spec.partition("}")[0]:
        parts = expand(spec)
    else:
        parts = [part for part in _SEPARATOR.split(spec) if part]
    if parts != [spec]:
        return [each for part in parts for each in _anchored(part)]
    if not os.path.lexists(local) and spec.startswith(PIPE):
        return [spec]
    if not os.path.lexists(local) and (scheme := _URL.match(spec)):
        return [scheme[0].lower() + spec[scheme.end() :]]
    return [pin(os.path.abspath(local))]  # noqa: PTH100
