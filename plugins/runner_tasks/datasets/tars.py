"""Tars as parts of a dataset. Their labels and splits are known only once they have been read."""

import json
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from runner import File
from runner_tasks.datasets.labels import Tag, fields_of, json_of, stated_label
from runner_tasks.datasets.splits import same_split, split_in
from runner_tasks.imaging.formats import BadImage
from runner_tasks.shards.samples import Sample, is_image, read_samples
from runner_tasks.shards.tar import open_archive

_FOLDER_DEPTH = 8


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
    """The split that its name gives to all its samples."""
    label: str | None = None
    """As `data.label`."""
    only_split: str | None = None
    """As `data.split`, if its samples must tell their own."""

    def read(
        self, survey: Survey, scratch: Path | None = None, with_data: bool = True
    ) -> Iterator[tuple[Tag, Sample]]:
        """Yields the samples that may be in the wanted split, and enters all in `survey`.

        Without data, only the fields that hold labels are read.
        """
        small = {"cls", "json", (self.label or "cls").lower()}
        with open_archive(self.file, scratch) as archive:
            for sample in read_samples(archive, lambda name: with_data or name.lower() in small):
                tag = self._tag(sample)
                if tag.label is not None or any(is_image(each.name) for each in sample.fields):
                    survey.fields = survey.fields or f"{sample.key} has {fields_of(sample)}"
                    survey.keys.setdefault(tag, sample.key)
                    survey.counts[tag] += 1
                if self._may_be_wanted(tag):
                    yield tag, sample
            survey.empty_folders = sorted(archive.empty_folders)

    def survey(self) -> Survey:
        survey = Survey()
        for _ in self.read(survey, with_data=False):
            pass
        return survey

    def __str__(self) -> str:
        return str(self.file)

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
        return Tag(self.split or split, label, "/".join(folders[:_FOLDER_DEPTH]))

    def _may_be_wanted(self, tag: Tag) -> bool:
        if self.only_split is None:
            return True
        folders = tag.folder.split("/")
        splits = [tag.split] if tag.split else [*folders, *map(split_in, folders)]
        return any(same_split(split, self.only_split) for split in splits)
