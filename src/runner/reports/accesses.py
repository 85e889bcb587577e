"""What a run read and wrote, by folder."""

import re
from collections.abc import Callable
from dataclasses import dataclass, field

from runner.terminal import format_size
from runner.traces.trace import Content, Files, Trace

_MOST_FOLDERS = 20
_MOST_NAMES = 4
_PYTHON = re.compile(r"/(bin/python[\d.]*|lib/libpython.*|[^/]*\.pth|__editable__.*)$")


@dataclass
class FolderAccesses:
    folder: str
    files: int = 0
    size: int = 0
    names: list[str] = field(default_factory=list)
    """Of its first few files."""

    @property
    def cells(self) -> list[str]:
        count = f"{self.files:,} file{'s' * (self.files != 1)}, {format_size(self.size)}"
        names = ", ".join([*self.names, *["…"] * (self.files > len(self.names))])
        return [self.folder or "./", count, names]


def read_by_folder(trace: Trace) -> list[FolderAccesses]:
    """Leaves out the interpreter and the system's programs, which every run reads."""
    programs = {each for each in trace.programs.values() if each.startswith("/")}
    return by_folder(trace.read, lambda name: name in programs or bool(_PYTHON.search(name)))


def by_folder(
    files: Files[Content], skips: Callable[[str], bool] = lambda _: False
) -> list[FolderAccesses]:
    """Returns the folders, the project's first. Where there are many, the deepest are merged."""
    folders: dict[str, FolderAccesses] = {}
    for name, contents in files.folders():
        if name.endswith(("bin/", "-packages/", "lib/")):
            contents = {file: each for file, each in contents.items() if not skips(name + file)}
        size = sum(content[0] for content in contents.values())
        _add(folders, FolderAccesses(name, len(contents), size, list(contents)[:_MOST_NAMES]), name)
    while len(folders) > _MOST_FOLDERS and (depth := max(name.count("/") for name in folders)) > 1:
        merged: dict[str, FolderAccesses] = {}
        for name, each in folders.items():
            parts = name.split("/")
            _add(merged, each, "/".join([*parts[:-2], ""]) if len(parts) > depth else name)
        folders = merged
    filled = (each for each in folders.values() if each.files)
    return sorted(filled, key=lambda each: (each.folder.startswith(("/", "..")), each.folder))


def _add(folders: dict[str, FolderAccesses], more: FolderAccesses, name: str) -> None:
    folder = folders.setdefault(name, FolderAccesses(name))
    names = (more.folder.removeprefix(name) + each for each in more.names)
    folder.names = [*folder.names, *names][:_MOST_NAMES]
    folder.files, folder.size = folder.files + more.files, folder.size + more.size
