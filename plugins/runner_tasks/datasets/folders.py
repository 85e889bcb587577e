"""Folders of images: the files beside each image, class folders and Hugging Face's metadata."""

import os
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from runner import File, Refused
from runner_tasks.datasets.files import Listing, Row, extension, is_missing, stem
from runner_tasks.datasets.labels import Tag, fields_of, some, stated_label
from runner_tasks.datasets.splits import (
    configs_of_folders,
    is_image_folder,
    same_split,
    several_configs,
    sort_folders,
    split_in,
    wrapper_of,
)
from runner_tasks.datasets.tables import Options, read_metadata
from runner_tasks.imaging.formats import EXTENSIONS, BadImage
from runner_tasks.shards.samples import SYSTEM_FILES

_INDEXES = ("json", "jsonl", "parquet")
_UNJOINED = Tag()
_METADATA = ("metadata.jsonl", "metadata.csv", "metadata.parquet")


def read_folders(
    images: Sequence[File],
    others: Sequence[File],
    roots: Sequence[Path],
    options: Options,
    beside: Collection[str] = (),
) -> Listing:
    """Lists loose images. `roots` are the folders that were given, which may hold empty classes.

    Images named like one of the fields `beside`, such as `a.seg.png`, join the sample `a`.
    """
    listing = Listing(image_rows(images, others, beside))
    rows = listing.rows
    tables = [file for file in others if _base(file).lower() in _METADATA]
    by_name = {row.name: row for row in rows} if tables else {}
    joined = [file for file in tables if _join(listing, by_name, file, options)]
    if fields := {file.location for row in rows for _, file in row.companions if joined}:
        rows[:] = [r for r in rows if r.tag is not _UNJOINED or r.image.location not in fields]
    if joined and (bare := [r.name for r in rows if r.tag is _UNJOINED]):
        listing.warnings.append(
            f"{len(bare):,} images have no row in {_base(joined[0])}: {bare[0]}"
        )

    used = {file.location for row in rows for _, file in row.companions}
    used.update(file.location for file in joined)
    listing.warnings += _stray_warnings([file for file in others if file.location not in used])
    listing.warnings += _mask_warnings(rows)
    with_classes = not (listing.label_source or options.label or _is_img2dataset(rows, others))
    _read_folder_names(listing, roots, with_classes, bool(joined))
    if not joined or not listing.label_source:
        _read_label_files(listing, options.label)
    return listing


def class_folders(root: Path) -> set[str]:
    """Returns the classes of a folder of class folders, or of splits, without listing it all."""
    for depth in (1, 2):
        found = dict(_subfolders(root, depth))
        full, empty = ([p for p in found if found[p] == kind] for kind in ("images", "nothing"))
        places = sort_folders(full, empty).values()
        if not any(split for split, _ in places):
            break
    return {name for _, name in places if name}


def sibling_warnings(root: Path, classes: Collection[str]) -> Iterator[str]:
    """Warns if `root` is one split of a dataset, and another split there has more classes."""
    if not classes or not (own := split_in(root.name)):
        return
    with suppress(OSError):
        for sibling in sorted(root.parent.iterdir()):
            if (
                sibling.is_dir()
                and (other := split_in(sibling.name))
                and not same_split(other, own)
            ):
                theirs = class_folders(sibling)
                if not theirs.isdisjoint(classes) and (lacking := sorted(theirs - {*classes})):
                    yield (
                        f"{root.name} lacks classes that {sibling.name} has ({some(lacking)}), so "
                        f"its labels will differ from {sibling.name}'s; give data.in={root.parent} "
                        f"data.split={own}, or data.classes={sibling}"
                    )
                    return


def image_rows(
    images: Sequence[File], others: Sequence[File], beside: Collection[str]
) -> list[Row]:
    """`a.jpg` is joined by `a.txt`, `a.json` and the like, and by `a.jpg.txt`."""
    by_stem: dict[str, list[tuple[str, File]]] = {}
    for file in others:
        if ending := extension(file.name):
            by_stem.setdefault(stem(file.location), []).append((ending, file))
    endings = sorted(beside, key=len, reverse=True)
    fields = [next((e for e in endings if f.name.lower().endswith(f".{e}")), "") for f in images]
    stems = [
        file.location[: -len(name) - 1] if name else stem(file.location)
        for file, name in zip(images, fields, strict=True)
    ]
    owned = {start for start, name in zip(stems, fields, strict=True) if not name}
    owners = []
    for file, name, start in zip(images, fields, stems, strict=True):
        if name and start in owned:
            by_stem.setdefault(start, []).append((name, file))
        else:
            owned.add(start)
            owners.append((file, name, start))
    return [
        Row(
            file.name,
            file,
            _UNJOINED,
            companions=(*by_stem.get(start, ()), *by_stem.get(file.location, ())),
            field=name,
        )
        for file, name, start in owners
    ]


def _join(listing: Listing, by_name: dict[str, Row], table: File, options: Options) -> bool:
    """Gives the images their rows of a metadata file. Returns False if it has no `file_name`."""
    if not (found := read_metadata(table, options)):
        return False
    folder = table.name[: -len(_base(table))]
    for row in found.rows:
        name = os.path.normpath(folder + row.name.replace("\\", "/"))
        own = by_name.get(name)
        if own and own.tag is _UNJOINED:
            own.tag, own.columns, own.caption = row.tag, row.columns, row.caption
            own.companions += row.companions
        elif own or is_missing(row.image):  # a second caption, or a sample to be rejected by name
            row.name, row.place = name, own.place if own else row.image
            listing.rows.append(row)
    listing.label_source = listing.label_source or found.label_source
    listing.class_lists += found.class_lists
    return True


def _read_folder_names(
    listing: Listing, roots: Sequence[Path], with_classes: bool, has_metadata: bool
) -> None:
    folders = {row.name.rpartition("/")[0] for row in listing.rows}
    if len(roots) == 1 and (configs := configs_of_folders(folders)):
        raise several_configs(configs, roots[0])
    if wrapper := wrapper_of(folders):
        folders = {folder[len(wrapper) :] for folder in folders}
        roots = [root / wrapper for root in roots if (root / wrapper).is_dir()]
    places = sort_folders(folders)
    names = {name for _, name in places.values() if name}
    if with_classes and names and not (has_metadata and is_image_folder(names)):
        depth = 2 if _has_splits_on_top(places) else 1
        full = {"/".join(folder.split("/")[:depth]) for folder in folders}
        rest = [each for root in roots for each in _subfolders(root, depth, known=full)]
        places = sort_folders(folders, [path for path, holds in rest if holds == "nothing"])
        listing.unused_classes = {name for _, name in places.values() if name}
        listing.label_source = "class folders"
        listing.warnings += _folder_warnings(folders, places)
    else:
        places = {folder: (split, "") for folder, (split, _) in places.items()}
        parents = {
            row.place.location.rpartition("/")[0]
            for row in listing.rows
            if isinstance(row.place, File)
        }
        if folders == {""} and len(parents) > 1:
            listing.warnings.append(
                "folders that are named one by one are not classes; for that, give their parent"
            )
    tags: dict[Tag, Tag] = {}
    for row in listing.rows:
        split, name = places[row.name[len(wrapper) :].rpartition("/")[0]]
        tag = Tag(row.tag.split or split, row.tag.label, name or row.tag.folder)
        row.tag = tags.setdefault(tag, tag)


def _read_label_files(listing: Listing, where: str | None) -> None:
    """Reads labels from the files beside the images: `cls`, `json`, or the field `where`."""

    def label_of(row: Row, fields: Collection[str]) -> int | str | None:
        if any(name in fields for name, _ in row.companions):
            try:
                return stated_label(row.load("").read(fields), where)
            except BadImage as fault:
                row.bad_label = fault.detail
        return None

    rows, fields = listing.rows, {(where or "cls").lower()}
    # Reading every JSON file takes long, so the first ones must show that it is worth it.
    if where or (not listing.label_source and any(label_of(r, ["json"]) for r in rows[:100])):
        fields.add("json")
    found = False
    for row in rows:
        if row.companions and (label := label_of(row, fields)) is not None:
            row.tag, found = row.tag._replace(label=label), True
    if found:
        listing.label_source = where or ("json.label" if "json" in fields else "cls files")
    elif where and rows:
        has = fields_of(rows[0].load("").read())
        raise Refused(f"no sample has data.label={where}; {rows[0].name} has {has}")


def _subfolders(
    root: Path, depth: int, known: Collection[str] = (), above: str = ""
) -> Iterator[tuple[str, str]]:
    """Yields the folders down to `depth`, each with "images", "other files" or "nothing"."""
    for folder in sorted(filter(Path.is_dir, root.iterdir())):
        path = above + folder.name
        if folder.name.startswith((".", "__MACOSX")) or path in known:
            continue
        if depth > 1:
            yield from _subfolders(folder, depth - 1, known, f"{path}/")
        holds = "nothing"
        for _, _, names in os.walk(folder):
            visible = [n for n in names if n[0] != "." and n.lower() not in SYSTEM_FILES]
            if any(extension(name) in EXTENSIONS for name in visible):
                holds = "images"
                break
            holds = "other files" if visible else holds
        yield path, holds


def _is_img2dataset(rows: Sequence[Row], others: Sequence[File]) -> bool:
    """Returns whether the folders are img2dataset's shards, as in `00012/000120034.jpg`."""
    if any(f.name.endswith("_stats.json") and _base(f)[:-11].isdecimal() for f in others):
        return True
    paths = (stem(row.name).split("/")[-2:] for row in rows)
    return all(row.companions for row in rows) and all(
        len(path) == 2 and len(path[0]) == 5 and path[1].startswith(path[0]) and path[1].isdecimal()
        for path in paths
    )


def _has_splits_on_top(places: dict[str, tuple[str | None, str]]) -> bool:
    return any(split and name != path.partition("/")[0] for path, (split, name) in places.items())


def _folder_warnings(
    folders: Collection[str], places: dict[str, tuple[str | None, str]]
) -> Iterator[str]:
    if any(split for split, _ in places.values()):
        return
    tops = {name for _, name in places.values() if name}
    nested = sorted({folder.partition("/")[0] for folder in folders if "/" in folder})
    if suspect := [name for name in nested if len(tops) == 1 or split_in(name) == name.lower()]:
        yield (
            f"the folder {suspect[0]} is taken as one class, though it holds folders; "
            "if those are the classes, give it as data.in"
        )


def _stray_warnings(unused: Sequence[File]) -> Iterator[str]:
    strays = [
        file
        for file in unused
        if extension(file.name) not in _INDEXES and _base(file).lower() not in SYSTEM_FILES
    ]
    if strays:
        count = "1 file is" if len(strays) == 1 else f"{len(strays):,} files are"
        is_table = extension(strays[0].name) in ("csv", "tsv")
        advice = "; to read labels from a table, give it as data.in" if is_table else ""
        reason = "not named as an image, a tar or an image's field"
        yield f"{count} left out, {reason}: {strays[0]}{advice}"


def _mask_warnings(rows: Sequence[Row]) -> Iterator[str]:
    stems = {stem(row.name) for row in rows}
    dotted = (
        row.name for row in rows if extension(row.name) == "png" and extension(stem(row.name))
    )
    if mask := next((name for name in dotted if stem(stem(name)) in stems), None):
        field = mask[len(stem(stem(mask))) + 1 :]
        yield f"{mask} is read as a sample; if it is a mask, give wds_resize image.masks=[{field}]"


def _base(file: File) -> str:
    return file.name.rpartition("/")[2]
