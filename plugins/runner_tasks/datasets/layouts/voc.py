"""The layout of Pascal VOC: XML in `Annotations/` or beside each image, masks and `ImageSets`."""

import codecs
import json
import os
from collections.abc import Iterator, Sequence
from itertools import islice
from typing import Any
from xml.etree.ElementTree import Element, TreeBuilder
from xml.parsers import expat

from runner import File
from runner_tasks.datasets.annotations import FORMAT, MASKS
from runner_tasks.datasets.dataset import Dataset
from runner_tasks.datasets.files import Listing, Row, extension, stem
from runner_tasks.datasets.labels import Tag, number_classes, plural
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
from runner_tasks.imaging.formats import BAD_ANNOTATION, EXTENSIONS

_IMAGES, _XML, _SETS = "JPEGImages", "Annotations", "ImageSets"
_MASK_FIELDS = {"SegmentationClass": "seg.png", "SegmentationObject": "instance.png"}
_SPLITS = ("train", "val", "valid", "test", "trainval")
_FILES_TRIED = 20

Members = dict[str, list[str]]
"""The splits of each image, by its name without the extension."""


class Voc(Annotated):
    name = "VOC's layout"

    def claim(self, files: Sequence[File]) -> Sequence[File]:
        if _named_root(files):
            return files
        folders = set(map(folder_of, files))
        roots = {parent_of(folder) for folder in folders if base_of(folder) == _IMAGES}
        if any(f"{root}/{name}" in folders for root in roots for name in (_XML, *_MASK_FIELDS)):
            return files
        if not (documents := [file for file in files if extension(file.name) == "xml"]):
            return ()
        images = list(filter(is_image_file, files))
        places = {place for image in images for place in _xml_places(image.location)}
        tried = islice((file for file in documents if file.location in places), _FILES_TRIED)
        # Class folders keep their labels: ImageNet has such XML too.
        classes = {name for _, name in sort_folders({parent_of(f.name) for f in images}).values()}
        is_voc = any(b"<bndbox" in file.read_bytes() for file in tried)
        return files if is_voc and len(classes) == 1 else ()

    def read(self, dataset: Dataset, claim: Claim) -> Listing:
        listing, root = Listing(), _named_root(claim.files)
        files = files_in(root) if root else claim.files
        others = {file.location: file for file in files if not _is_photo(file)}
        members = _members(claim.files, listing)
        plain = [f for f in files if extension(f.name) not in ("xml", *EXTENSIONS) or _is_photo(f)]
        images = Images(plain, dataset.beside)
        notes, unused = list[dict[str, Any]](), dict(others)
        for location, own in images.rows.items():
            document = next(filter(None, map(others.get, _xml_places(location))), None)
            unused.pop(document.location if document else "", None)
            listed = members.pop(f"{_root_of(location)}/{stem(base_of(location))}", None)
            for tag in map(Tag, listed) if listed else [Tag(split_of_path(parent_of(own.name)))]:
                row = images.take(parent_of(location), base_of(location), tag)
                row.companions += tuple(_masks(location, others))
                notes.append(_notes(row, document) | {"is_listed": bool(listed)})
                listing.rows.append(row)
        classes = number_classes({n for each in notes for n in _objects(each).get("category", ())})
        pairs = [
            (row, each)
            for row, each in zip(listing.rows, notes, strict=True)
            if each.pop("is_listed") or not root
        ]
        dataset.splits.update(row.tag.split for row, _ in pairs if row.tag.split)
        pairs = [p for p in pairs if not dataset.split or same_split(p[0].tag.split, dataset.split)]
        for row, each in pairs:
            if objects := _objects(each):
                names = objects["category"]
                objects["category"] = [label_of(name, classes, dataset.classes) for name in names]
            row.columns = json.dumps(each).encode() if each else b""
        listing.rows = [row for row, _ in pairs]
        listing.warnings += [*_warnings(pairs, bool(dataset.splits)), *_unread_masks(others)]
        listing.rows += _orphans(members, () if root else list(unused.values()))
        listing.class_lists += [classes] if classes else []
        return listing


def _named_root(files: Sequence[File]) -> str | None:
    """Returns the root if the input is just lists in its `ImageSets`."""
    first = folder_of(files[0]) if files else ""
    if base_of(parent_of(first)) != _SETS or any(folder_of(file) != first for file in files):
        return None
    root = parent_of(parent_of(first))
    return root if root[:1] == "/" and os.path.isdir(f"{root}/{_IMAGES}") else None  # noqa: PTH112


def _is_photo(file: File) -> bool:
    return is_image_file(file) and not base_of(folder_of(file)).startswith("Segmentation")


def _root_of(image: str) -> str:
    return parent_of(parent_of(image))


def _xml_places(image: str) -> list[str]:
    root, name = _root_of(image), stem(base_of(image))
    return [f"{root}/{_XML}/{name}.xml", f"{root}/annotations/{name}.xml", f"{stem(image)}.xml"]


def _masks(image: str, files: dict[str, File]) -> Iterator[tuple[str, File]]:
    for folder, field in _MASK_FIELDS.items():
        if mask := files.get(f"{_root_of(image)}/{folder}/{stem(base_of(image))}.png"):
            yield field, mask


def _members(files: Sequence[File], listing: Listing) -> Members:
    """Reads each root's lists: those of `Main` if it has any. Keys start with the root."""
    folders: dict[str, dict[str, File]] = {}
    for file in files:
        name = stem(base_of(file.location)).lower()
        if base_of(parent_of(folder_of(file))) == _SETS and (name in _SPLITS or not file.listed):
            folders.setdefault(folder_of(file), {})[name] = file
    members, chosen = Members(), dict[str, str]()
    for folder in sorted(
        folders, key=lambda f: (base_of(f) != "Main", base_of(f) != "Segmentation")
    ):
        root, lists = _root_of(folder), folders[folder]
        if chosen.setdefault(root, folder) != folder:
            if base_of(folder) == "Segmentation":
                advice = f"for those of segmentation, give data.in={folder}"
                listing.warnings.append(f"the splits are those of {chosen[root]}; {advice}")
            continue
        for split in sorted(lists, key=lambda name: name == "trainval"):
            for line in lists[split].read_bytes().decode("utf-8-sig", "replace").splitlines():
                if name := line.strip():
                    name = stem(base_of(name)) if extension(name) in EXTENSIONS else name
                    splits = members.setdefault(f"{root}/{name}", [])
                    is_part = split == "trainval" and {*splits} - {"test"}
                    splits += [] if is_part or split in splits else [split]
    return members


def _notes(row: Row, document: File | None) -> dict[str, Any]:
    """Returns a sample's `json`, with its classes as names, or gives the row its fault."""
    masks = [name for name, _ in row.companions if name in _MASK_FIELDS.values()]
    notes: dict[str, Any] = {MASKS: masks} if masks else {}
    try:
        return notes | (_read_xml(_parsed(document.read_bytes())) if document else {})
    except (expat.ExpatError, ValueError, LookupError) as error:
        row.fault = (BAD_ANNOTATION, f"{document}: {error}")
        return notes


def _objects(notes: dict[str, Any]) -> dict[str, Any]:
    return notes.get("objects") or {}


def _parsed(data: bytes) -> Element:
    def refuse_entity(*_: object) -> None:
        raise ValueError("it declares or uses an entity, which is never read")

    builder, parser = TreeBuilder(), expat.ParserCreate()
    parser.StartElementHandler, parser.EndElementHandler = builder.start, builder.end
    parser.CharacterDataHandler = builder.data
    parser.EntityDeclHandler = parser.SkippedEntityHandler = refuse_entity
    parser.Parse(data.removeprefix(codecs.BOM_UTF8).lstrip(), True)
    return builder.close()


def _read_xml(root: Element) -> dict[str, Any]:
    if root.tag != "annotation":
        raise ValueError(f"it should be an <annotation>, not <{root.tag}>")
    objects: dict[str, list[Any]] = {"bbox": [], "category": [], "difficult": []}
    for one in root.findall("object"):
        if not (name := one.findtext("name", "").strip()):
            raise ValueError("an <object> has no <name>")
        x0, y0, x1, y1 = (_number(one, f"bndbox/{tag}") for tag in ("xmin", "ymin", "xmax", "ymax"))
        # VOC counts pixels from 1, and a box includes its last one.
        objects["bbox"].append([max(x0 - 1, min(x0, 0)), max(y0 - 1, min(y0, 0)), x1, y1])
        objects["category"].append(name)
        objects["difficult"].append(int(one.findtext("difficult", "").strip() in ("1", "true")))
    sides = [side for side in ("width", "height") if root.findtext(f"size/{side}", "").strip()]
    size = {side: _number(root, f"size/{side}") for side in sides}
    return size | {"objects": objects, FORMAT: "xyxy"}


def _number(element: Element, path: str) -> float:
    text = element.findtext(path, "")
    try:
        number = float(text)
    except ValueError:
        raise ValueError(f"{path} should be a number, not {text[:40]!r}") from None
    return int(number) if number.is_integer() else number


def _warnings(pairs: Sequence[tuple[Row, dict[str, Any]]], has_splits: bool) -> Iterator[str]:
    bare = [row.name for row, notes in pairs if "objects" not in notes and not row.fault]
    if 0 < len(bare) < len(pairs):
        yield f"{plural(len(bare), 'image has', 'images have')} no XML: {bare[0]}"
    if has_splits and (loose := [row.name for row, _ in pairs if not row.tag.split]):
        yield f"{plural(len(loose), 'image is', 'images are')} in no split: {loose[0]}"


def _unread_masks(not_photos: dict[str, File]) -> Iterator[str]:
    folders = {folder_of(file) for file in not_photos.values() if is_image_file(file)}
    for folder in sorted(folders):
        if base_of(folder) not in _MASK_FIELDS:
            yield f"the masks in {folder} are left out; to read them, name it SegmentationClass"


def _orphans(members: Members, unused: Sequence[File]) -> Iterator[Row]:
    """Yields a row to reject for each name in a list, and each XML, that has no image."""
    for name, splits in members.items():
        folder = f"{parent_of(name)}/{_IMAGES}"
        yield missing_image(folder, f"{base_of(name)}.jpg", Tag(splits[0]), f"{_SETS} lists it")
    for file in unused:
        is_listed = f"{_root_of(file.location)}/{stem(base_of(file.location))}" in members
        if extension(file.name) == "xml" and not is_listed and b"<annotation" in file.read_bytes():
            tag = Tag(split_of_path(parent_of(file.name)))
            yield missing_image(folder_of(file), base_of(file.location), tag, "it has only XML")
