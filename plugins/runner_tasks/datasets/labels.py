"""What a sample says of its split and class, and how class names become labels."""

import json
import math
import re
import unicodedata
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from runner import Refused
from runner_tasks.imaging.formats import BadImage
from runner_tasks.shards.samples import Field, Sample

UNLABELLED = -1
NUMBER = r"[-+]?[0-9]+(?:\.[0-9]*)?(?:[eE][-+]?[0-9]+)?"
_NAMES_SHOWN = 12


class Tag(NamedTuple):
    """A sample's split and class. A resolved tag has only a split and an int, or None."""

    split: str | None = None
    label: int | str | None = None
    """An int is a label already. Text may be a number or a class's name."""
    folder: str = ""
    """The class's name, for a sample without a label. In a tar, at first the member's folder."""

    @property
    def number(self) -> int | None:
        return as_number(self.label) if isinstance(self.label, str) else self.label

    def named(self, names: Mapping[int, str]) -> "Tag":
        """Returns the tag with its number replaced by the name that its source has for it."""
        if self.number is None or self.number not in names:
            return self
        return Tag(self.split, None, names[self.number])


@dataclass(frozen=True)
class Classes:
    labels: dict[str, int] = field(default_factory=dict)
    fixed: bool = False
    """Whether the user gave them, so that no other class may turn up."""

    def resolve(
        self, tags: Collection[Tag], unused: Iterable[str] = ()
    ) -> tuple["Classes", dict[Tag, Tag]]:
        """Returns these classes with any new names after them, and each tag resolved.

        `unused` are classes that have no sample. Raises Refused for a class that can't be.
        """
        texts = {tag.label for tag in tags if isinstance(tag.label, str)}
        words = {text for text in texts if as_number(text) is None}
        if words and words != texts and not self.fixed:
            raise Refused(
                f"some labels are numbers, such as {min(texts - words)}, and some are names, such "
                f"as {min(words)!r}; if all are names, list them in data.classes"
            )
        numeric_names = self.fixed and None not in map(as_number, self.labels)
        are_names = bool(words) or numeric_names
        labels = dict(self.labels)
        if not self.fixed:
            new = {*words, *unused, *(tag.folder for tag in tags)} - {"", *labels}
            start = max(labels.values(), default=-1) + 1
            labels |= {name: start + n for name, n in number_classes(new).items()}
        classes, taken = Classes(labels, self.fixed), {UNLABELLED, *labels.values()}
        return classes, {tag: Tag(tag.split, classes._label(tag, are_names, taken)) for tag in tags}

    def _label(self, tag: Tag, texts_are_names: bool, taken: set[int]) -> int | None:
        name = tag.label if isinstance(tag.label, str) and texts_are_names else None
        if name is None and tag.label is not None:
            if self.fixed and tag.number not in taken:
                count = len(self.labels)
                raise Refused(f"the label {tag.label} is not among the {count:,} of data.classes")
            return tag.number
        if not (name := name or tag.folder):
            return None
        for spelling in (name, str(as_number(name))):
            if spelling in self.labels:
                return self.labels[spelling]
        raise Refused(f"the class {name!r} is not in data.classes, which has {some(self.labels)}")


def number_classes(names: Collection[str]) -> dict[str, int]:
    """Numbers names in sorted order, as torchvision does. The names 0 to n−1 keep their values."""
    counted = [str(number) for number in range(len(names))]
    return numbered(counted if set(counted) == set(names) else sorted(names))


def numbered(names: Sequence[str]) -> dict[str, int]:
    """Numbers names in their order. Those that repeat, like ImageNet's cranes, get their number."""
    counts = Counter(names)
    return {name if counts[name] == 1 else f"{name} ({n})": n for n, name in enumerate(names)}


def named_tags(tags: Iterable[Tag], classes: Mapping[str, int]) -> dict[Tag, Tag]:
    """Returns each tag of a ClassLabel with its class's name. Hidden labels, −1, become none."""
    names = {label: name for name, label in classes.items()}
    return {tag: Tag(tag.split) if tag.number == UNLABELLED else tag.named(names) for tag in tags}


def as_number(label: str) -> int | None:
    """Returns a whole number, which pandas may save as `3.0` and numpy as `3.0e+00`, or None."""
    if re.fullmatch(r"[-+]?[0-9]{1,18}", label):
        return int(label)
    if re.fullmatch(NUMBER, label) and (value := float(label)).is_integer() and abs(value) < 2**53:
        return int(value)
    return None


def as_text(value: object) -> str | None:
    """Returns a label or a split as text, or None if it is blank. Raises ValueError if it's odd."""
    if isinstance(value, str):
        return value.strip() or None
    if value is None or (isinstance(value, float) and math.isnan(value)):
        return None
    if isinstance(value, int) or (isinstance(value, float) and value.is_integer()):
        return str(value)
    raise ValueError(f"{str(value)[:80]!r}; it should be one whole number or name")


def dig(value: Any, path: Sequence[str]) -> Any:
    """Returns what lies at a path of keys in parsed JSON, or None."""
    for key in path:
        value = value.get(key) if isinstance(value, dict) else None
    return value


def json_of(sample: Sample) -> dict[str, Any] | None:
    """Returns the sample's JSON object, an empty one if it has none, or None for other JSON."""
    with suppress(ValueError, RecursionError):
        parsed = json.loads(found.data) if (found := sample.get("json")) else {}
        return parsed if isinstance(parsed, dict) else None
    return None


def stated_label(sample: Sample, where: str | None) -> int | str | None:
    """Returns the label in the field or JSON path `where`: by default `cls`, else `json.label`.

    Raises BadImage for one that is neither a whole number nor a name.
    """
    if found := sample.get((where or "cls").lower()):
        text = found.data.decode("utf-8-sig", "replace").strip()
        if found.name.lower() == "cls" and (number := as_number(text)) is not None:
            return number
        if where is None:
            raise BadImage("bad label", f"cls should be a whole number, not {found.data[:40]!r}")
        return text or None
    try:
        return as_text(dig(json_of(sample), (where or "label").removeprefix("json.").split(".")))
    except ValueError as error:
        if where is None:
            return None
        raise BadImage("bad label", f"{where} is {error}") from None


def fields_of(sample: Sample) -> str:
    """Returns the places that `data.label` could name, for a message."""
    keys = (f"json.{key}" for key in json_of(sample) or ())
    return some([*(each.name for each in sample.fields), *keys])


def stamp(sample: Sample, tag: Tag) -> None:
    """Writes a resolved tag into a sample: the label as `cls`, and the split into `json`."""
    if tag.label is not None:
        old = sample.get("cls")
        if not old or as_number(old.data.decode("utf-8-sig", "replace").strip()) != tag.label:
            sample.put(Field("cls", str(tag.label).encode()))
    if tag.split and (known := json_of(sample)) is not None and "split" not in known:
        sample.put(Field("json", json.dumps({**known, "split": tag.split}).encode()))


def count_rows(counts: Mapping[Tag, int], classes: Mapping[str, int]) -> list[dict[str, Any]]:
    """Returns a row for each split and class of these resolved tags."""
    names: dict[object, str] = {label: name for name, label in classes.items()}
    ordered = sorted(counts, key=lambda tag: (tag.split or "", tag.label is None, tag.label))
    return [
        {"split": t.split, "class": names.get(t.label), "label": t.label, "samples": counts[t]}
        for t in ordered
    ]


def write_counts(rows: Iterable[Mapping[str, Any]], path: Path) -> None:
    path.write_text("".join(json.dumps(row) + "\n" for row in rows))


def class_warnings(classes: Classes) -> Iterator[str]:
    """Warns of names that we numbered: two spellings of one, or numbers out of their order."""
    names, spellings = list(classes.labels), dict[str, str]()
    for name in names:
        plain = unicodedata.normalize("NFKC", name).casefold().strip(". \0")
        if (other := spellings.setdefault(plain, name)) != name:
            yield f"{other!r} and {name!r} are two classes; if they are one, spell them alike"
            break
    if all(map(str.isdecimal, names)) and names != sorted(names, key=int):
        yield (
            f"the classes are numbered in the order of text, not of numbers: {some(names)}; "
            "for another order, give data.classes"
        )


def some(names: Collection[str]) -> str:
    """Returns the first few names, for a message."""
    shown = ", ".join(name[:60] for name, _ in zip(names, range(_NAMES_SHOWN), strict=False))
    more = len(names) - _NAMES_SHOWN
    return f"{shown} and {more:,} more" if more > 0 else shown or "none"


def plural(number: int, one: str, many: str = "") -> str:
    return f"1 {one}" if number == 1 else f"{number:,} {many or f'{one}s'}"
