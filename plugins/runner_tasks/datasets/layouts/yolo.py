"""The layout of YOLO's labels: in `labels/` beside `images/`, or each beside its image."""

import json
import os
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import islice
from pathlib import Path
from typing import Any

from runner import File, Refused
from runner_tasks.datasets import yolo_text
from runner_tasks.datasets.annotations import FORMAT, IN_TEXT
from runner_tasks.datasets.dataset import Dataset
from runner_tasks.datasets.files import Listing, Row, extension, is_missing, look_up, stem
from runner_tasks.datasets.labels import Classes, Tag, as_number, numbered, plural
from runner_tasks.datasets.layouts.annotated import (
    Annotated,
    Images,
    base_of,
    files_in,
    folder_of,
    label_of,
    missing_image,
    parent_of,
)
from runner_tasks.datasets.layouts.folders import is_image_file
from runner_tasks.datasets.layouts.reader import Claim
from runner_tasks.datasets.splits import same_split, sort_folders, split_of_path
from runner_tasks.imaging.formats import UNKNOWN_CLASS, BadImage

_NAME_LISTS = re.compile(r"classes\.txt|.*\.names|_darknet\.labels", re.IGNORECASE)
_FILES_TRIED, _LEVELS_UP = 20, 2


@dataclass(frozen=True)
class _Description:
    """What `data.yaml`, or a list of names, says."""

    file: File
    names: dict[str, int]
    pose: dict[str, list[int]] = field(default_factory=dict)
    """Its `kpt_shape` and `flip_idx`."""
    splits: dict[str, list[str]] = field(default_factory=dict)
    """The folders and lists of each split, as they are written."""
    root: str = ""


class Yolo(Annotated):
    name = "YOLO's layout"

    def claim(self, files: Sequence[File]) -> Sequence[File]:
        if len(files) == 1 and extension(files[0].name) in ("yaml", "yml"):
            return files if _describe(files[0]) else ()
        images = list(filter(is_image_file, files))
        labels = _label_files(files, images)
        found = (labels.get(place) for image in images for place in _label_places(image.location))
        tried = islice((file for file in found if file and file.size), _FILES_TRIED)
        if not (labelled := [file for file in tried if yolo_text.is_labels(_text(file))]):
            return ()
        # Class folders keep their labels. Each of their samples finds its objects by itself.
        classes = sort_folders({parent_of(image.name) for image in images}).values()
        is_beside = stem(labelled[0].location) in {stem(image.location) for image in images}
        if is_beside and len({name for _, name in classes}) > 1 and not _description(files, images):
            return ()
        return files

    def read(self, dataset: Dataset, claim: Claim) -> Listing:
        files, listing = claim.files, Listing()
        is_named = not any(map(is_image_file, files))
        told = _description(files, list(filter(is_image_file, files)))
        members = dict(_members(told, is_named)) if told else {}
        if is_named:
            files = _named_files(files[0], members)
        images = Images(files, dataset.beside)
        labels = _label_files(files, list(filter(is_image_file, files)))
        unused, bare = {f.location: f for f in labels.values()}, list[str]()
        for location, tag in _tagged(images, members, listing):
            row = images.take(parent_of(location), base_of(location), tag)
            label = next(filter(None, map(labels.get, _label_places(location))), None)
            if label:
                unused.pop(label.location, None)
            if not dataset.split or same_split(tag.split, dataset.split):
                _annotate(row, label, told, dataset.classes)
                bare += [] if label else [row.name]
            listing.rows.append(row)
        if all(file.listed for file in files):  # else only some of the images were asked for
            listing.rows += _orphans(list(unused.values()), dataset.split)
        if not is_named and told and told.file in claim.files:
            listing.rows += _unfound(members)
        if bare:
            count = plural(len(bare), "image has", "images have")
            listing.warnings.append(f"{count} no label file, and so no objects: {bare[0]}")
        listing.class_lists += [told.names] if told and told.names else []
        return listing


def _label_places(image: str) -> list[str]:
    before, found, after = image.rpartition("/images/")
    return [*([f"{before}/labels/{stem(after)}.txt"] if found else []), f"{stem(image)}.txt"]


def _label_files(files: Sequence[File], images: Sequence[File]) -> dict[str, File]:
    """Returns the text files by location, with those of `labels/` where that wasn't given."""
    found = {f.location: f for f in files if extension(f.name) == "txt"}
    given, folders = {folder_of(file) for file in found.values()}, set(map(folder_of, images))
    for folder in sorted({parent_of(_label_places(f"{each}/a.jpg")[0]) for each in folders}):
        if folder not in given and folder not in folders:
            found |= {f.location: f for f in files_in(folder) if folder_of(f) == folder}
    return {f"{stem(place)}.txt": f for place, f in found.items() if extension(place) == "txt"}


def _text(file: File) -> str:
    return file.read_bytes().decode("utf-8-sig", "replace")


def _description(files: Sequence[File], images: Sequence[File]) -> _Description | None:
    """Looks in the input, and then in the folders above an `images/` that was given alone."""
    found = [f for f in files if extension(f.name) in ("yaml", "yml")]
    found += [f for f in files if _NAME_LISTS.fullmatch(base_of(f.location))]
    root, has_images, _ = images[0].location.rpartition("/images/") if images else ("", "", "")
    if not found and has_images and root[:1] == "/":
        for folder in islice([Path(root), *Path(root).parents], _LEVELS_UP):
            found += map(File.of, [*sorted(folder.glob("*.yaml")), *folder.glob("classes.txt")])
    told = list(filter(None, map(_describe, found)))
    if any(each.splits for each in told):  # a model's YAML has `nc` too
        told = [each for each in told if each.splits or not all(map(str.isdecimal, each.names))]
    for other in told:
        if other.names != told[0].names:
            advice = "give the right data.yaml as data.in, or remove one"
            raise Refused(f"{told[0].file} and {other.file} name different classes; {advice}")
    return told[0] if told else None


def _describe(file: File) -> _Description | None:
    if extension(file.name) not in ("yaml", "yml"):
        return _Description(file, numbered([n.strip() for n in _text(file).strip().splitlines()]))
    import yaml

    text = _text(file)
    if not re.search(r"(?:^|\r)\W*(?:names|nc)\W*:", text, re.MULTILINE):
        return None
    try:
        told = yaml.load(text, yaml.BaseLoader)  # which leaves a class such as `no` as text
        if not told.keys() & {"names", "nc"}:
            return None
        names = told.get("names") or list(map(str, range(int(told["nc"]))))
        if isinstance(names, dict):
            names = [names[str(label)] for label in range(len(names))]
        if not isinstance(names, list):
            raise TypeError("names should be a list")
        pose = {k: list(map(int, told[k])) for k in ("kpt_shape", "flip_idx") if told.get(k)}
        if pose and pose["kpt_shape"][1:] not in ([2], [3]):
            raise ValueError("kpt_shape should be like [17, 3]")
        splits = {s: _as_list(told[s]) for s in ("train", "val", "test") if told.get(s)}
        return _Description(file, numbered(names), pose, splits, str(told.get("path", "")))
    except (yaml.YAMLError, ValueError, TypeError, KeyError, AttributeError) as error:
        why = f"it lacks {error}" if isinstance(error, KeyError) else " ".join(str(error).split())
        raise Refused(f"{file} is not a data.yaml with names for 0, 1, 2, …: {why}") from None


def _as_list(value: Any) -> list[str]:
    return [str(each) for each in (value if isinstance(value, list) else [value]) if each != "null"]


def _members(told: _Description, must_exist: bool) -> Iterator[tuple[str, list[str]]]:
    """Yields each split's folders and listed images."""
    own = folder_of(told.file)
    for split, entries in told.splits.items():
        places: list[str] = []
        for entry in entries:
            if not (path := _locate(entry, own, told.root)):
                if must_exist:
                    raise Refused(f"{told.file}: its {split}, {entry}, is not there")
            elif Path(path).is_dir():
                places.append(path)
            else:
                lines = filter(None, map(str.strip, _text(File.of(path)).splitlines()))
                places += (_locate(n, parent_of(path), own) or f"{own}/{n}" for n in lines)
        yield split, places


def _locate(entry: str, own: str, root: str) -> str | None:
    """A dataset that was moved, and Roboflow's `../train/images`, are found by a path's end."""
    parts = entry.replace("\\", "/").rstrip("/").split("/")
    ends = ["/".join(parts[start:]) for start in range(1, len(parts) - 1)]
    tried = [Path(own, root, "/".join(parts)), Path(own, "/".join(parts))]
    if parts[0] in ("", ".."):  # the copy that was given goes before one elsewhere
        tried = [*(Path(own, end) for end in ends), *tried]
    else:
        tried += [Path(own, end) for end in ends]
    return next((os.path.normpath(path) for path in tried if path.exists()), None)


def _named_files(description: File, members: dict[str, list[str]]) -> list[File]:
    """Returns the files of a `data.yaml` that is the input, named from the folder above all."""
    if not (places := [place for own in members.values() for place in own]):
        raise Refused(f"{description} names no train, val or test; give the folder as data.in")
    found = (file for place in places for file in files_in(place) or [look_up("/", place)])
    root = os.path.commonpath([folder_of(description), *places])
    files = {f.location: replace(f, name=os.path.relpath(f.location, root)) for f in found}
    return list(files.values())


def _tagged(
    images: Images, members: dict[str, list[str]], listing: Listing
) -> Iterator[tuple[str, Tag]]:
    """Yields each image with its split: once for each split that `data.yaml` puts it in."""
    splits: dict[str, dict[Tag, None]] = {}
    for split, places in members.items():
        for place in places:
            splits.setdefault(place, {})[Tag(split)] = None
    by_folder: dict[str, dict[Tag, None]] = {}
    for location in images.rows:
        if (folder := parent_of(location)) not in by_folder:
            above = (splits.get(str(each), ()) for each in Path(location).parents)
            by_folder[folder] = dict.fromkeys(tag for tags in above for tag in tags)
    told = {each: splits.get(each, {}) | by_folder[parent_of(each)] for each in images.rows}
    defined, loose = {tag.split for tags in told.values() for tag in tags}, []
    for location, row in images.rows.items():
        guess = None if told[location] else split_of_path(parent_of(row.name))
        if guess and any(same_split(each, guess) for each in defined):
            guess = None
            loose.append(row.name)
        for tag in told[location] or [Tag(guess)]:
            yield location, tag
    if loose:
        count = plural(len(loose), "image is", "images are")
        listing.warnings.append(f"{count} in no split of data.yaml: {loose[0]}")


def _annotate(row: Row, file: File | None, told: _Description | None, given: Classes) -> None:
    """Gives the row its labels as `txt`, with the classes of `data.classes`."""
    text, pose = _text(file) if file and not is_missing(file) else "", told.pose if told else {}
    own = told.names if told else given.labels
    names = {label: name for name, label in own.items()}
    try:
        labels = yolo_text.parse(text, pose.get("kpt_shape"))["category"]
    except BadImage as fault:
        row.fault = (fault.reason, f"{file}: {fault.detail}")
        return
    if names and (unknown := [label for label in labels if label not in names]):
        whose = told.file.name if told else "data.classes"
        row.fault = (UNKNOWN_CLASS, f"{file} has {unknown[0]}, and {whose} {len(names):,} classes")
        return
    if names and not all(as_number(name) == label for name, label in own.items()):
        labels = [label_of(names[label], own, given) for label in labels]
    rests = (line.split()[1:] for line in text.splitlines() if line.strip())
    lines = (f"{label} {' '.join(rest)}\n" for label, rest in zip(labels, rests, strict=True))
    row.caption, row.columns = "".join(lines), json.dumps({FORMAT: IN_TEXT, **pose}).encode()
    # A caption beside the image has the same extension as the labels.
    row.companions = tuple(
        ("caption.txt" if name == "txt" else name, other)
        for name, other in row.companions
        if not (file and other.location == file.location)
    )


def _unfound(members: dict[str, list[str]]) -> Iterator[Row]:
    for split, places in members.items():
        for place in places:
            if not Path(place).exists():
                yield missing_image(parent_of(place), base_of(place), Tag(split), "a list names it")


def _orphans(labels: Sequence[File], wanted: str | None) -> Iterator[Row]:
    for file in labels:
        tag = Tag(split_of_path("/".join(folder_of(file).split("/")[-2:])))
        if (not wanted or same_split(tag.split, wanted)) and yolo_text.is_labels(_text(file)):
            yield missing_image(folder_of(file), base_of(file.location), tag, "it has only labels")
