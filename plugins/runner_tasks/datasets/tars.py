"""Tars as parts of a dataset. Their labels and splits are known only once they have been read."""

import json
import re
from collections import Counter
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path

from runner import File, Refused
from runner_tasks.datasets.annotations import recategorised
from runner_tasks.datasets.labels import Tag, fields_of, json_of, stated_label
from runner_tasks.datasets.splits import common_root, same_split, sort_folders, split_in
from runner_tasks.imaging.formats import BadImage
from runner_tasks.shards.samples import Sample, is_image, read_samples
from runner_tasks.shards.tar import open_archive

_FOLDER_DEPTH = 8
_HIDDEN = re.compile(r"(?:^|/)(?:\.[^./]|__MACOSX)")


@dataclass
class Survey:
    """What reading a tar showed, of all its splits."""

    counts: Counter[Tag] = field(default_factory=Counter)
    keys: dict[Tag, str] = field(default_factory=dict)
    """The first sample with each tag."""
    empty_folders: list[str] = field(default_factory=list)
    fields: str = ""
    """What its first sample holds, for a message."""

    def save(self, folder: Path) -> None:
        """Writes it to a unit's folder, since it may be too large for the unit's value."""
        tags = [(tag, count, self.keys[tag]) for tag, count in self.counts.items()]
        (folder / "survey.json").write_text(json.dumps([tags, self.empty_folders, self.fields]))

    @classmethod
    def load(cls, folder: Path) -> "Survey":
        tags, empty_folders, fields = json.loads((folder / "survey.json").read_bytes())
        counts = Counter({Tag(*tag): count for tag, count, _ in tags})
        return cls(counts, {Tag(*tag): key for tag, _, key in tags}, empty_folders, fields)


@dataclass(frozen=True)
class Tar:
    file: File
    split: str | None = None
    """The split that its name gives to samples that tell none themselves."""
    label: str | None = None
    """As `data.label`."""
    only_split: str | None = None
    """As `data.split`."""
    categories: tuple[tuple[int, int | None], ...] = ()
    """The labels that its objects' become, where it lies in a run that has other classes."""

    def read(
        self, survey: Survey, scratch: Path | None = None, with_data: bool = True
    ) -> Iterator[tuple[Tag, Sample]]:
        """Yields the samples that may be in the wanted split, and enters all in `survey`.

        Without data, only the fields that may hold labels or objects are read.
        """
        small = {"cls", "json", "txt", (self.label or "cls").lower()}
        with open_archive(self.file, scratch) as archive:
            for sample in read_samples(archive, lambda name: with_data or name.lower() in small):
                tag = self._tag(sample)
                if tag.label is not None or any(is_image(each.name) for each in sample.fields):
                    survey.fields = survey.fields or f"{sample.key} has {fields_of(sample)}"
                    survey.keys.setdefault(tag, sample.key)
                    survey.counts[tag] += 1
                if self._may_be_wanted(tag):
                    self._recategorise(sample)
                    yield tag, sample
            survey.empty_folders = sorted(archive.empty_folders)

    def survey(self) -> Survey:
        survey = Survey()
        for _ in self.read(survey, with_data=False):
            pass
        return survey

    def source(self, position: int) -> File:
        return self.file

    def __str__(self) -> str:
        return str(self.file)

    def _recategorise(self, sample: Sample) -> None:
        # Where a sample has a label, the run's classes are not its objects'.
        if self.categories and not sample.get("cls") and (notes := sample.get("json")):
            try:
                changed = notes._replace(data=recategorised(notes.data, dict(self.categories)))
                sample.fields = [changed if each is notes else each for each in sample.fields]
            except BadImage as fault:
                sample.fault = fault

    def _tag(self, sample: Sample) -> Tag:
        known = json_of(sample) or {}
        split = known["split"] if isinstance(known.get("split"), str) else None
        try:
            label = stated_label(sample, self.label)
        except BadImage as fault:
            label = None
            sample.fault = sample.fault or (fault if self.label else None)
        if self.label and self.label.lower() != "cls":
            sample.fields = [each for each in sample.fields if each.name.lower() != "cls"]
        # wds_resize and img2dataset write that key, and a label if the sample has one.
        folders = [] if "original_width" in known else sample.key.split("/")[:-1]
        # Whether a folder is a split is decided later, from all the folders.
        split = split or (None if any(map(split_in, folders)) else self.split)
        return Tag(split, label, "/".join(folders[:_FOLDER_DEPTH]))

    def _may_be_wanted(self, tag: Tag) -> bool:
        if self.only_split is None:
            return True
        folders = tag.folder.split("/")
        splits = [tag.split] if tag.split else [self.split, *folders, *map(split_in, folders)]
        return any(same_split(split, self.only_split) for split in splits)


def name_tags(
    surveys: Mapping[Tar, Survey], run_classes: Mapping[str, Mapping[str, int]]
) -> tuple[dict[Tar, dict[Tag, Tag]], set[str]]:
    """Returns each tar's tags with their splits and class names, and all class folders' names.

    `run_classes` has the classes of the run that a tar lies in, by the tar's location.
    """
    tags = {tag for survey in surveys.values() for tag in survey.counts}
    empty = {folder for survey in surveys.values() for folder in survey.empty_folders}
    places = _places({tag.folder for tag in tags}, empty)
    has_labels = any(tar.label for tar in surveys) or any(tag.label is not None for tag in tags)
    if has_labels or not any(places[tag.folder][1] for tag in tags if tag.folder in places):
        places = {folder: (split, "") for folder, (split, _) in places.items()}
    named: dict[Tar, dict[Tag, Tag]] = {tar: {} for tar in surveys}
    for tar, survey in surveys.items():
        names = {label: name for name, label in run_classes.get(tar.file.location, {}).items()}
        for tag in survey.counts:
            split, name = places.get(tag.folder, (None, ""))
            named[tar][tag] = Tag(tag.split or split or tar.split, tag.label, name).named(names)
    return named, {name for _, name in places.values()}


def label_source(surveys: Collection[Survey], label: str | None) -> str:
    """Returns where the tars' labels came from. Raises Refused if no sample has `label`."""
    kinds = {type(tag.label) for survey in surveys for tag in survey.counts}
    if label and kinds == {type(None)}:
        raise Refused(f"no sample has data.label={label}; {max(each.fields for each in surveys)}")
    stated = [name for kind, name in ((int, "cls"), (str, "json.label")) if kind in kinds]
    return label or " and ".join(stated) or "class folders"


def _places(folders: set[str], empty: set[str]) -> dict[str, tuple[str | None, str]]:
    """Returns the split and class of each visible folder, below the root that all images share."""
    visible = {folder for folder in folders | empty if not _HIDDEN.search(folder)}
    root = common_root(folders & visible)
    inside = {folder: folder[len(root) :] for folder in visible if f"{folder}/".startswith(root)}
    full = {inside[folder] for folder in folders & inside.keys()}
    places = sort_folders(full, {*inside.values()} - full)
    return {folder: places[path] for folder, path in inside.items()}
