"""Asks the layouts of the hook `runner_layouts` for an input, and opens it as a dataset."""

import os
from collections.abc import Collection, Sequence
from pathlib import Path

from runner import File, Input, Refused, parts
from runner_tasks.datasets.classes import ClassesSpec, read_classes
from runner_tasks.datasets.dataset import Dataset
from runner_tasks.datasets.download_rules import Limits
from runner_tasks.datasets.layout import Layout
from runner_tasks.datasets.layouts.entries import EntryReader
from runner_tasks.datasets.layouts.reader import Claim, Reader
from runner_tasks.datasets.tables import Options

_OURS = "hydra-task-runner"
_PICTURES_OF_RUNS = ("preview.jpg", "duplicates.jpg")


def open_dataset(
    given: Input,
    split: str | None = None,
    classes: ClassesSpec | None = None,
    image: str | int | None = None,
    label: str | int | None = None,
    root: str | os.PathLike[str] | None = None,
    *,
    beside: Collection[str] = (),
    part_size: int = 10_000,
    download: Limits | None = None,
) -> Dataset:
    """Works out what an input holds, by the `data.*` keys. Raises Refused if that is unclear.

    Loose images named like a field in `beside`, such as `a.seg.png`, join the sample `a`.
    A table's URLs are fetched only with `download`.
    """
    options = Options(
        None if image is None else str(image),
        None if label is None else str(label),
        None if root is None else Path(root).expanduser().absolute(),
        has_classes=classes is not None,
        download=download,
    )
    dataset = Dataset("", options, split, beside=[name.lower() for name in beside])
    if classes is not None:
        dataset.classes = read_classes(classes)
    problems: list[str] = []
    try:
        reader, files = _choose(given, options, problems)
        reader.fill(dataset, Claim(given, files, part_size))
    except Refused as refusal:
        if not problems:
            raise
        raise Refused("\n".join([str(refusal), *problems])) from None
    dataset.warnings += problems
    return dataset


def _choose(given: Input, options: Options, problems: list[str]) -> tuple[Reader, Sequence[File]]:
    """Returns the layout of another package that claims the input, or else the first of ours."""
    previews = {str(run.path / name) for run in given.runs for name in _PICTURES_OF_RUNS}
    files = tuple(f for f in given.files() if not (f.listed and f.location in previews))
    layouts, claims = parts("runner_layouts"), []
    for part in (each for each in layouts if each.package != _OURS):
        try:
            reader = _reader(part.name, part.load())
            if claimed := reader.claim(files):
                claims.append((f"{part.name} of {part.package}", reader, claimed))
        except Exception as error:  # It must not keep any other layout from its input.
            why = error if isinstance(error, Refused) else f"{type(error).__name__}: {error}"
            problems.append(f"the layout {part.name} is left out: {why}")
    if claims[1:]:
        both = " and ".join(sorted(name for name, _, _ in claims))
        raise Refused(f"the layouts {both} each claim {given}; give one's files, or uninstall one")
    if claims:
        return claims[0][1:]
    for part in (each for each in layouts if each.package == _OURS):
        reader = _reader(part.name, part.load())
        if reader.takes(options) and (claimed := reader.claim(files)):
            return reader, claimed
    advice = "check data.in. A table must be named itself, and not by its folder"
    raise Refused(f"{given} holds no tars and no images; {advice}")


def _reader(name: str, layout: object) -> Reader:
    if isinstance(layout, type) and issubclass(layout, Layout):
        return EntryReader(name, layout())
    if isinstance(layout, type) and issubclass(layout, Reader):
        return layout()
    raise Refused("it must be a subclass of runner_tasks.datasets.Layout")
