"""Tells splits, and the classes below them, from the names of files and folders."""

import os
import re
from collections.abc import Collection, Iterable, Sequence

from runner import Refused
from runner_tasks.datasets.labels import some

_SYNONYMS = {"training": "train", "valid": "val", "validation": "val", "testing": "test"}
_EVALUATION = frozenset(("eval", "evaluation"))
_NAMES = frozenset(("train", "val", "dev", "test", *_SYNONYMS, *_EVALUATION))
_NUMBERED_PARQUET = re.compile(r"(?:(.*)/)?([^/]+)/\d+\.parquet")
_HUGGING_FACE = re.compile(r"(\w+)-\d{5}-of-\d{5}.*\.parquet")
_IMAGE_FOLDERS = ("images", "imgs", "img", "image", "jpegimages")


def several_configs(names: Sequence[str], root: object) -> Refused:
    advice = f"give one, as in data.in={root}/{names[0]}"
    return Refused(f"{root} holds several configs of a dataset: {some(names)}; {advice}")


def same_split(one: str | None, other: str) -> bool:
    """Returns whether two names mean the same split, as `Validation` and `val` do."""
    return one is not None and plain_split(one) == plain_split(other)


def split_meant(wanted: str, splits: Collection[str]) -> str:
    """Returns `eval` for `test` where there is no such split, as Hugging Face's `datasets` does."""
    if same_split(wanted, "test") and not any(same_split(split, wanted) for split in splits):
        return next((split for split in sorted(splits) if split.lower() in _EVALUATION), wanted)
    return wanted


def split_in(name: str) -> str | None:
    """Returns the one word for a split in a name such as `val2017` or `imagenet-train-000.tar`."""
    words = _NAMES.intersection(re.findall(r"[a-z]+", name.lower()))
    words = words - _EVALUATION or words
    return min(words) if len(words) == 1 else None


def split_of_path(path: str) -> str | None:
    """Returns the split that the last possible part of a path names."""
    found = [word for word in map(split_in, path.split("/")[::-1]) if word]
    return next((word for word in found if word not in _EVALUATION), found[0] if found else None)


def hugging_face_split(path: str) -> str | None:
    match = _HUGGING_FACE.fullmatch(path.rpartition("/")[2])
    return match[1] if match and match[1] != "data" else None


def splits_of_files(paths: Iterable[str]) -> list[str | None]:
    """Returns each file's split. All must name one, or `bullet_train.tar` would be a split."""
    paths = list(paths)
    found = [hugging_face_split(path) or split_of_path(path) for path in paths]
    if all(found):
        return found
    # Hugging Face converts a dataset to `CONFIG/SPLIT/0000.parquet`, whatever a split's name.
    numbered = [match[2] for match in map(_NUMBERED_PARQUET.fullmatch, paths) if match]
    if len(numbered) == len(paths) and any(name.lower() in _NAMES for name in numbered):
        return list(numbered)
    return [None] * len(found)


def configs_of_files(paths: Sequence[str]) -> list[str]:
    """Returns the folders, if there are several, that each hold their own copy of a split."""
    folders: dict[str, set[str]] = {}
    for path, split in zip(paths, splits_of_files(paths), strict=True):
        if split:
            names = path.split("/")[:-1]
            own = (at for at, name in enumerate(names) if split in (name, split_in(name)))
            above = names[: next(own, None)]
            folders.setdefault(plain_split(split), set()).add("/".join(above) or ".")
    return sorted({folder for each in folders.values() if len(each) > 1 for folder in each})


def configs_of_folders(folders: Collection[str]) -> list[str]:
    """Returns the top-level folders, if several hold the same splits of the same classes."""
    below: dict[str, set[tuple[str, ...]]] = {}
    for folder in folders:
        top, *rest = folder.split("/")
        below.setdefault(top, set()).add(tuple(rest[:2]))
    first, *others = below.values() or [set()]
    has_classes = all(len(path) == 2 and path[0].lower() in _NAMES for path in first)
    if others and has_classes and len({path[1] for path in first}) > 1:
        return sorted(below) if all(each == first for each in others) else []
    return []


def wrapper_of(folders: Collection[str]) -> str:
    """Returns the folders that lie above all the splits, such as `data/`, or nothing."""
    root = common_root(folders)
    if "" in folders or not root or _splits_of_folders({root.partition("/")[0]}):
        return ""
    tops = {folder[len(root) :].partition("/")[0] for folder in folders}
    return root if "" not in tops and _splits_of_folders(tops) else ""


def sort_folders(
    folders: Collection[str], empty: Collection[str] = ()
) -> dict[str, tuple[str | None, str]]:
    """Returns the split and the class of each folder that holds images, or nothing at all.

    Folders are paths from the dataset's root. A class of "" is none.
    """
    splits = _splits_of_folders({folder.partition("/")[0] for folder in folders if folder})
    if not splits:
        inner = {folder: folder.partition("/")[2].lower() for folder in folders}
        # Each class holds its splits, as in `cat/train/` and `cat/val/`.
        inner = inner if len(names := {*inner.values()}) > 1 and names <= _NAMES else {}
        return {f: (inner.get(f), f.partition("/")[0]) for f in (*folders, *empty)}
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


def plain_split(name: str) -> str:
    return _SYNONYMS.get(name.lower(), name.lower())
