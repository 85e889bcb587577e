"""The project's files and the libraries that a step's own scripts have an import for.

Those that only a worker process or a command imports are known in no other way.
"""

import shutil
import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import pairwise
from pathlib import Path

from runner.libraries.imports import ImportGraph


@dataclass(frozen=True)
class Imports:
    files: set[str] = field(default_factory=set)
    """The project's modules, and the files that would come to stand for an import."""
    libraries: set[str] = field(default_factory=set)


def imports_of(scripts: Iterable[str], typed: Iterable[str], command: Sequence[str]) -> Imports:
    """Follows Python files, and the modules that a step's command starts, if it has one.

    Modules may also lie beside the scripts that were `typed`, and in the current folder.
    """
    here, imports = Path.cwd(), Imports()
    shared = [*(Path(each).resolve().parent for each in typed if each.endswith(".py")), here]
    shared += _editable_folders(command[0]) if command else ()
    graphs: dict[Path, ImportGraph] = {}

    def graph_from(root: Path) -> ImportGraph:
        # An app or a function reports what it really imported; a command can't.
        folders = list(map(str, [root, *shared]))
        return graphs.setdefault(root, ImportGraph(folders=folders, wide=bool(command)))

    started = [name for flag, name in pairwise(command) if flag == "-m" and "/" not in name]
    graph_from(here).follow(f"{name}.__main__" for name in started if all(name.split(".")))
    for script in (Path(each).resolve() for each in [*scripts, *_python_program(command)]):
        root = _import_root(script)
        # `python -m` can start a module of a package that has no __init__.py.
        start = here if root == script.parent and script.is_relative_to(here) else root
        graph_from(root).follow_script(
            str(script), ".".join(script.parent.relative_to(start).parts)
        )
    for root, graph in graphs.items():
        names = {name for name in graph.modules if "." not in name} - sys.stdlib_module_names
        imports.files.update(f"{root / name}.py" for name in names - {"runner"})
        imports.files.update(each.file for each in graph.modules.values() if each and each.file)
        imports.libraries.update(graph.libraries)
    return imports


def sites_of(program: str) -> list[Path]:
    """Returns where the libraries lie of a program's environment, PATH's Python and `.venv`."""
    programs = filter(None, map(shutil.which, [program, "python"]))
    prefixes = [*(Path(each).parent.parent for each in programs), Path(".venv")]
    return [site for each in prefixes for site in each.glob("lib/python3*/site-packages")]


def _editable_folders(program: str) -> Iterator[Path]:
    for file in (file for site in sites_of(program) for file in sorted(site.glob("*.pth"))):
        lines = file.read_text(errors="replace").splitlines()
        yield from (Path(line) for line in lines if line.startswith("/"))


def _python_program(command: Sequence[str]) -> list[str]:
    """Returns the command's program if that is a Python script, as a package's entry point is."""
    if program := shutil.which(command[0]) if command else None:
        with suppress(OSError), Path(program).open("rb") as stream:
            if (line := stream.readline(512)).startswith(b"#!") and b"python" in line:
                return [program]
    return []


def _import_root(module: Path) -> Path:
    """Returns the folder that holds a module's outermost package, or the module itself."""
    return next(folder for folder in module.parents if not (folder / "__init__.py").is_file())
