"""Tells splits, and the classes below them, from the names of files and folders."""

import os
import re
from collections.abc import Collection, Iterable

_SYNONYMS = {"training": "train", "valid": "val", "validation": "val", "testing": "test"}
_NAMES = frozenset(("train", "val", "dev", "test", *_SYNONYMS))
_HUGGING_FACE = re.compile(r"(\w+)-\d{5}-of-\d{5}.*\.parquet")
_IMAGE_FOLDERS = ("images", "imgs", "img", "image", "jpegimages")


def same_split(one: str | None, other: str) -> bool:
    """Returns whether two names mean the same split, as `Validation` and `val` do."""
    return one is not None and _plain(one) == _plain(other)


def split_in(name: str) -> str | None:
    """Returns the one word for a split in a name such as `val2017` or `imagenet-train-000.tar`."""
    words = _NAMES.intersection(re.findall(r"[a-z]+", name.lower()))
    return min(words) if len(words) == 1 else None


def hugging_face_split(path: str) -> str | None:
    match = _HUGGING_FACE.fullmatch(path.rpartition("/")[2])
    return match[1] if match and match[1] != "data" else None


def splits_of_files(paths: Iterable[str]) -> list[str | None]:
    """Returns each file's split. All must name one, or `bullet_train.tar` would be a split."""
    found = [
        hugging_face_split(path) or next(filter(None, map(split_in, path.split("/")[::-1])), None)
        for path in paths
    ]
    return found if all(found) else [None] * len(found)


def sort_folders(
    folders: Collection[str], empty: Collection[str] = ()
) -> dict[str, tuple[str | None, str]]:
    """Returns the split and the class of each folder that holds images, or nothing at all.

    Folders are paths from the dataset's root. A class of "" is none.
    """
    splits = _splits_of_folders({folder.partition("/")[0] for folder in folders if folder})
    if not splits:
        return {folder: (None, folder.partition("/")[0]) for folder in (*folders, *empty)}
    found = {}
    for folder in (*folders, *empty):
        top, name, *_ = f"{folder}/".split("/")
        found[folder] = (splits.get(top), name if top in splits else "")
    classes: dict[str | None, set[str]] = {}
    for split, name in found.values():
        classes.setdefault(split, set()).add(name)
    # Tiny ImageNet has `train/<class>/` beside `val/images/`.
    flat = {split for split, names in classes.items() if is_image_folder(names - {""})}
    return {
        folder: (split, "" if split in flat else name) for folder, (split, name) in found.items()
    }


def is_image_folder(names: Collection[str]) -> bool:
    """Returns whether these folders are just one, named like `images`, and so not a class."""
    return len(names) == 1 and min(names).lower() in _IMAGE_FOLDERS


def common_root(folders: Iterable[str]) -> str:
    """Returns what a tar's folders start with, down to a split: `pets/` of `pets/train/cat`."""
    root = ""
    for part in os.path.commonprefix([folder.split("/") for folder in folders if folder]):  # noqa: RUF071
        if part.lower() in _NAMES:
            break
        root += f"{part}/"
    return root


def _splits_of_folders(names: Collection[str]) -> dict[str, str]:
    """Returns each top-level folder's split, or nothing if they are classes, such as `train`."""
    exact = [name for name in names if name.lower() in _NAMES]
    if len(exact) > 1 or len(exact) == len(names):
        return {name: name.lower() for name in names}
    words = {name: word for name in names if (word := split_in(name))}
    return words if len(words) == len(names) == len(set(words.values())) > 1 else {}


def _plain(name: str) -> str:
    return _SYNONYMS.get(name.lower(), name.lower())
