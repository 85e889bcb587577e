"""Reads `data.classes`, in any of its forms."""

import json
import os
from collections.abc import Sequence
from pathlib import Path

from runner import Refused
from runner_tasks.datasets.folders import class_folders
from runner_tasks.datasets.labels import Classes, number_classes, numbered

ClassesSpec = str | os.PathLike[str] | Sequence[str | int]


def read_classes(spec: ClassesSpec) -> Classes:
    """Reads a list of names, a text or JSON file of them, a run, or a folder of class folders."""
    if isinstance(spec, dict):  # another loader's classes
        labels = _from_json(spec)
    elif isinstance(spec, str | os.PathLike):
        labels = _from_path(Path(spec).expanduser())
    else:
        labels = numbered([str(name) for name in spec])
    if not labels:
        raise Refused(f"data.classes={spec} names no classes")
    return Classes(labels, fixed=True)


def _from_path(path: Path) -> dict[str, int]:
    if (path / "run.json").is_file():
        return _from_path(path / "classes.json") if (path / "classes.json").exists() else {}
    try:
        if path.is_dir():
            return number_classes(class_folders(path))
        text = path.read_text("utf-8-sig")
        if path.suffix.lower() == ".json":
            return _from_json(json.loads(text))
    except OSError as error:
        advice = "names are given in brackets, as in [cat,dog]"
        raise Refused(f"data.classes: can't read {path}: {error.strerror}; {advice}") from None
    except (ValueError, RecursionError) as error:
        raise Refused(f"data.classes: {path} is not JSON or text in UTF-8: {error}") from None
    return numbered([name for line in text.splitlines() if (name := line.strip())])


def _from_json(content: object) -> dict[str, int]:
    """Takes a list of names, names with their labels, or labels with their names."""
    if isinstance(content, dict):
        if all(type(label) is int for label in content.values()):
            return dict(sorted(content.items(), key=lambda item: item[1]))
        content = [content.get(str(label)) for label in range(len(content))]
    if isinstance(content, list) and all(isinstance(name, str | int) for name in content):
        return numbered([str(name) for name in content])
    raise Refused('data.classes in JSON should be like ["cat", "dog"] or {"cat": 0, "dog": 1}')
