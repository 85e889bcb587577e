"""The project's files and the libraries that a step's own scripts have an import for.

Those that only a worker process or a command imports are known in no other way.
"""

import sys
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path

from runner.libraries.imports import ImportGraph


@dataclass(frozen=True)
class Imports:
    files: set[str] = field(default_factory=set)
    """The project's modules, and the files that would come to stand for an import."""
    libraries: set[str] = field(default_factory=set)


def imports_of(scripts: Iterable[str], typed: Iterable[str], wide: bool) -> Imports:
    """Follows Python files. Modules may also lie beside those `typed` and in the current folder."""
    here, imports = Path.cwd(), Imports()
    shared = [*(Path(each).resolve().parent for each in typed if each.endswith(".py")), here]
    graphs: dict[Path, ImportGraph] = {}
    for script in (Path(each).resolve() for each in scripts):
        root = _import_root(script)
        # `python -m` can start a module of a package that has no __init__.py.
        start = here if root == script.parent and script.is_relative_to(here) else root
        folders = list(map(str, [root, *shared]))
        graph = graphs.setdefault(root, ImportGraph(folders=folders, wide=wide))
        graph.follow_script(str(script), ".".join(script.parent.relative_to(start).parts))
    for root, graph in graphs.items():
        names = {name for name in graph.modules if "." not in name} - sys.stdlib_module_names
        imports.files.update(f"{root / name}.py" for name in names - {"runner"})
        imports.files.update(each.file for each in graph.modules.values() if each and each.file)
        imports.libraries.update(graph.libraries)
    return imports


def _import_root(module: Path) -> Path:
    """Returns the folder that holds a module's outermost package, or the module itself."""
    return next(folder for folder in module.parents if not (folder / "__init__.py").is_file())
