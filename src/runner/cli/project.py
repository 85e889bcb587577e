"""Finds the folder in which to run something again: the project that the command is typed in."""

import os
from collections.abc import Iterator, Sequence
from pathlib import Path

from runner.errors import Refused
from runner.scripts.program import SCRIPT_SUFFIXES
from runner.terminal import echo


def project_for(name: str, then: Path, words: Sequence[str], beside_outputs: Path | None) -> Path:
    """Returns the folder for a run or a sweep that started in `then`, and says which it is.

    `beside_outputs` is where that folder lies now if it has moved along with its outputs.
    """
    here, scripts = Path.cwd(), [each for word in words for each in _files_for(word, then)]
    if existing := [each for each in scripts if (then / each).is_file()]:
        scripts = existing[:1]

    def has_script(folder: Path) -> bool:
        return any((folder / each).is_file() for each in scripts)

    top = _git_top(here)
    is_authors = here.is_relative_to(then) and top == _git_top(then)
    candidates = [] if is_authors else list(filter(has_script, _counterparts(then, here, top)))
    if beside_outputs and beside_outputs.is_dir():
        is_it = has_script(beside_outputs) or here.is_relative_to(beside_outputs)
        candidates += [beside_outputs] * (is_it or not then.exists())
    if not (folder := next(iter(candidates), then)).is_dir():
        fix = "type this in a copy of its project, or start it by its command"
        raise Refused(f"{name} ran in {then}, which is gone; {fix}")
    echo(f"Running in {folder}" + f"; {name} ran in {then}" * (folder != then))
    return folder


def project_now(root: str, then: str | Path, folder: Path) -> Path:
    """Returns where a project's folder is, given that what ran in `then` now runs in `folder`."""
    return (folder / os.path.relpath(root, then)).resolve()


def moved_words(words: Sequence[str], then: Path, folder: Path) -> list[str]:
    """Points the scripts that were typed with their whole path at this project's."""
    inside = (next(_files_for(word, then), None) if word[:1] == "/" else None for word in words)
    return [
        word.replace(str(then), str(folder), 1) if each and (folder / each).is_file() else word
        for word, each in zip(words, inside, strict=True)
    ]


def _files_for(word: str, then: Path) -> Iterator[Path]:
    """Yields the files of a project that a word may stand for, relative to where it ran."""
    for part in dict.fromkeys([word, *word.split()]):  # as after `sh -c`
        yield from _files_named(part.partition(":")[0], then)


def _files_named(word: str, then: Path) -> Iterator[Path]:
    if word.startswith(f"{then}/"):
        word = os.path.join(".", os.path.relpath(word, then))  # noqa: PTH118
    if word.startswith(("/", "-")) or "=" in word or len(os.fsencode(word)) > 250:
        return
    if word.lower().endswith((*SCRIPT_SUFFIXES, ".yaml", ".yml")) or word.startswith("./"):
        yield Path(word)
    elif word == "make":
        yield Path("Makefile")
    elif all(map(str.isidentifier, parts := word.split("."))):  # a module
        for module in (Path(*parts), Path("src", *parts)):
            yield from (module.with_suffix(".py"), module / "__main__.py", module / "__init__.py")
    if "." not in word:  # such as `bin/train`
        yield Path(word)


def _counterparts(then: Path, here: Path, top: Path | None) -> Iterator[Path]:
    """Yields the folders of this project that may be what `then` was in its own."""
    above = [each for each in here.parents if top and each.is_relative_to(top)]
    for base in (here, *above):
        for start in range(1, len(then.parts) + 1):
            yield base.joinpath(*then.parts[start:])


def _git_top(folder: Path) -> Path | None:
    return next((each for each in (folder, *folder.parents) if (each / ".git").exists()), None)
