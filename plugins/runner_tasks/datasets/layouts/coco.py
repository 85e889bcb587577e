"""The layout of COCO's JSON: in a root with its images, as Roboflow exports it, or named alone."""

import codecs
import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from functools import cache
from typing import Any, TypeVar

import msgspec

from runner import File, Refused
from runner_tasks.datasets.annotations import FORMAT
from runner_tasks.datasets.dataset import Dataset
from runner_tasks.datasets.files import Listing, Row, extension, stem
from runner_tasks.datasets.labels import Tag, numbered, plural
from runner_tasks.datasets.layouts.annotated import (
    Annotated,
    Images,
    base_of,
    folder_of,
    label_of,
    missing_image,
    parent_of,
)
from runner_tasks.datasets.layouts.folders import is_image_file
from runner_tasks.datasets.layouts.reader import Claim
from runner_tasks.datasets.splits import same_split, split_in, split_of_path
from runner_tasks.imaging.formats import BAD_ANNOTATION, UNKNOWN_CLASS

T = TypeVar("T")
Id = int | float | str

_NAMED = re.compile(r"(?:instances_.*|.*\.coco)\.json", re.IGNORECASE)
_SIGNS = {
    "images": re.compile(rb'"images"\s*:\s*\['),
    # A file that was cut short may lack its categories, and must not pass for another kind.
    "classes": re.compile(rb'"categor(?:ies"\s*:\s*\[|y_id")'),
    "shapes": re.compile(rb'"(?:bbox|segmentation|keypoints)"\s*:\s*[\[{]'),
}
_MOST_OPENED, _NAMES_TRIED = 1000, 200
_NONE, _EMPTY, _ZERO = msgspec.Raw(b"null"), msgspec.Raw(b"[]"), msgspec.Raw(b"0")


class _Category(msgspec.Struct):
    id: Id
    name: str | int
    keypoints: list[str | int] | None = None


class _Image(msgspec.Struct, gc=False):
    id: Id
    file_name: str = ""
    coco_url: str | None = None  # all that LVIS has
    width: int | float | None = None
    height: int | float | None = None

    @property
    def name(self) -> str:
        return self.file_name or "/".join((self.coco_url or "").split("/")[-2:])


class _Annotation(msgspec.Struct, gc=False):
    """Its shapes stay text: parsing them is most of what opening such a file costs elsewhere."""

    image_id: Id
    category_id: Id
    bbox: msgspec.Raw = _NONE
    area: msgspec.Raw = _NONE
    iscrowd: msgspec.Raw = _ZERO
    segmentation: msgspec.Raw = _EMPTY
    keypoints: msgspec.Raw = _EMPTY


class _Classes(msgspec.Struct):
    categories: list[_Category]


class _Document(_Classes):
    images: list[_Image]
    annotations: list[_Annotation] = []


class Coco(Annotated):
    name = "COCO's layout"

    def claim(self, files: Sequence[File]) -> Sequence[File]:
        self._found = _annotation_files(files)
        return files if self._found else ()

    def read(self, dataset: Dataset, claim: Claim) -> Listing:
        listing, images = Listing(), Images(claim.files, dataset.beside)
        files = [f for f in self._found if not f.listed or base_of(f.name).startswith("instances")]
        files = files or self._found
        if others := [file for file in self._found if file not in files]:
            listing.warnings.append(f"{others[0]} is left out; to read it, give it as data.in")
        splits = {file: split_of_path(file.name) or _own_split(file) for file in files}
        dataset.splits.update(filter(None, splits.values()))
        wanted = [f for f in files if not dataset.split or same_split(splits[f], dataset.split)]
        documents = {f: _decoded(f, _Document if f in wanted else _Classes) for f in files}
        classes, names = _classes(documents, listing)
        owners: dict[str, File] = {}
        for file in wanted:
            document = documents.pop(file)
            assert isinstance(document, _Document)
            folder = _image_folder(file, splits[file], document, images, dataset)
            label = cache(lambda id, own=names[file]: label_of(own[id], classes, dataset.classes))
            for row in _rows(file, document, images, folder, Tag(splits[file]), label):
                first = owners.setdefault(row.image.location, file)
                # In two splits it is a leak, which is counted as one.
                if first is not file and len({splits[first], splits[file]} - {None}) < 2:
                    raise Refused(f"{first} and {file} both have {row.name}; give one as data.in")
                listing.rows.append(row)
        listing.class_lists.append(classes)
        listing.warnings += () if dataset.split else images.left_out("the annotations")
        return listing


def _annotation_files(files: Sequence[File]) -> list[File]:
    """Returns the JSON files in COCO's form, if any has shapes. One beside its image is none."""
    if not (found := [file for file in files if extension(file.name) == "json"]):
        return []
    images = [file.location for file in files if is_image_file(file)]
    stems = {*images, *map(stem, images)}
    if not images and any(file.listed for file in files):
        found = [f for f in found if not f.listed or "annotations" in folder_of(f).lower()]
    found = [file for file in found if stem(file.location) not in stems][:_MOST_OPENED]
    signs = {f: {*_SIGNS} if _NAMED.fullmatch(base_of(f.name)) else _signs_in(f) for f in found}
    lists = [file for file in found if signs[file] >= {"images", "classes"}]
    return lists if any("shapes" in signs[file] for file in lists) else []


def _signs_in(file: File) -> set[str]:
    """They may be anywhere in the file."""
    lacking, tail = set(_SIGNS), b""
    with file.open() as stream:
        while lacking and (chunk := stream.read(1 << 20)):
            lacking = {sign for sign in lacking if not _SIGNS[sign].search(tail + chunk)}
            tail = chunk[-256:]
    return _SIGNS.keys() - lacking


def _decoded(file: File, kind: type[T]) -> T:
    data = file.read_bytes()
    start = len(codecs.BOM_UTF8) if data.startswith(codecs.BOM_UTF8) else 0
    try:
        return msgspec.json.decode(memoryview(data)[start:], type=kind)
    except (ValueError, RecursionError) as error:
        raise Refused(f"{file} is not COCO's JSON of objects: {error}") from None


def _own_split(file: File) -> str | None:
    """Returns the split of Roboflow's `train/_annotations.coco.json`, given without its root."""
    name = base_of(folder_of(file))
    return split_in(name) if name.lower().rstrip("0123456789") == split_in(name) else None


def _classes(
    documents: dict[File, _Classes], listing: Listing
) -> tuple[dict[str, int], dict[File, dict[Id, str]]]:
    """Numbers the classes in the order of their ids. Also returns each file's name for an id."""
    names: dict[File, dict[Id, str]] = {}
    for file, document in documents.items():
        names[file] = {each.id: str(each.name).strip() for each in document.categories}
        if len(names[file]) < len(document.categories):
            raise Refused(f"{file} gives two categories the same id")
    pairs = {pair for own in names.values() for pair in own.items()}
    merged = dict(sorted(pairs, key=lambda pair: (isinstance(pair[0], str), pair)))
    each_once = all(len({*own.values()}) == len(own) for own in names.values())
    if len(merged) == len(pairs) and not (each_once and len({*merged.values()}) < len(merged)):
        classes = numbered(list(merged.values()))
        distinct = dict(zip(merged, classes, strict=True))
        return classes, {file: {id: distinct[id] for id in own} for file, own in names.items()}
    listing.warnings.append("the files give their classes different ids, so they go by name")
    return numbered(sorted({name for _, name in pairs})), names


def _image_folder(
    file: File, split: str | None, document: _Document, images: Images, dataset: Dataset
) -> str:
    """Returns the one of the usual places that holds most of a file's images."""
    own, ending = folder_of(file), stem(base_of(file.location)).rpartition("_")[2]
    roots = [str(dataset.options.root)] if dataset.options.root else [own, parent_of(own)]
    subsets = list(dict.fromkeys(filter(None, [ending, split, split == "val" and "valid"])))
    below = [*(form % name for name in subsets for form in ("/%s", "/images/%s", "/%s/images")), ""]
    below += ["/images", "/data", "/JPEGImages", "/images/default"]
    folders = [root + each for root in roots for each in below]
    tried = document.images[:: len(document.images) // _NAMES_TRIED + 1]
    names = [image.name.replace("\\", "/").removeprefix("./") for image in tried]
    found = {folder: sum(images.has(folder, name) for name in names) for folder in folders}
    best = max(found, key=found.__getitem__)
    if names and not found[best] and not names[0].startswith("/"):
        advice = "give their folder as data.root, or choose another split with data.split"
        raise Refused(f"{file}: none of its images, such as {names[0]}, is in {best}; {advice}")
    return best


def _rows(
    file: File,
    document: _Document,
    images: Images,
    folder: str,
    tag: Tag,
    label: Callable[[Id], int],
) -> Iterator[Row]:
    by_image: dict[Id, list[_Annotation]] = defaultdict(list)
    for annotation in document.annotations:
        by_image[annotation.image_id].append(annotation)
    if len(image_ids := {image.id for image in document.images}) < len(document.images):
        raise Refused(f"{file} gives two images the same id")
    if strays := [id for id in by_image if id not in image_ids]:  # such as "7" for 7
        spelt = {str(id): id for id in image_ids}
        for id in (each for each in strays if str(each) in spelt):
            by_image[spelt[str(id)]] += by_image.pop(id)
    blank = _Annotation(0, 0)
    keys = [
        key
        for key in ("area", "iscrowd", "segmentation", "keypoints")
        if any(getattr(each, key) is not getattr(blank, key) for each in document.annotations)
    ]
    flips = {each.id: _flip_idx(each.keypoints or ()) for each in document.categories}
    for image in document.images:
        row, own = images.take(folder, image.name, tag), by_image.pop(image.id, [])
        ids = [each.category_id for each in own]
        if unknown := [id for id in ids if id not in flips]:
            row.fault = (UNKNOWN_CLASS, f"{file.name} has no category {unknown[0]!r}")
        elif any(each.bbox is _NONE for each in own):
            row.fault = (BAD_ANNOTATION, f"{file.name} gives it an object without a bbox")
        else:
            objects: dict[str, Any] = {"bbox": [each.bbox for each in own]}
            objects |= {"category": list(map(label, ids)), "category_id": ids}
            objects |= {key: [getattr(each, key) for each in own] for key in keys}
            if "keypoints" in keys and any(flips.values()):
                objects["flip_idx"] = [flips[id] for id in ids]
            known = {"image_id": image.id, "width": image.width, "height": image.height}
            text = msgspec.json.encode(known | {"objects": objects, FORMAT: "xywh"})
            # Without the file's own spaces, so that saving it anew changes no other unit.
            row.columns = msgspec.json.format(text, indent=-1)
        yield row
    for id, own in by_image.items():
        why = f"{file.name} has {plural(len(own), 'annotation')} for it, but no such image"
        yield missing_image(folder, f"image_id {id}", tag, why)


def _flip_idx(keypoints: Sequence[str | int]) -> list[int]:
    """Returns the keypoint that each becomes in a mirror, or nothing if none has a side."""
    names, sides = [str(name).lower() for name in keypoints], {"left": "right", "right": "left"}
    mirrored = [re.sub("left|right", lambda side: sides[side[0]], name) for name in names]
    order = [names.index(name) if name in names else n for n, name in enumerate(mirrored)]
    return order if mirrored != names else []
