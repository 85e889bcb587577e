"""Works out all that a module's code can reach: project modules, data files and libraries.

Nothing is imported for it. Where the source leaves doubt, more is counted: too much costs time,
and too little gives a stale result.
"""

import sys
import sysconfig
from collections.abc import Collection
from dataclasses import dataclass
from functools import cached_property

import xxhash

from runner.libraries.data_files import data_files
from runner.libraries.imports import ImportGraph
from runner.libraries.installed import (
    DISTRIBUTION,
    installed_versions,
    source_fingerprint,
    versions_with_dependencies,
)

# All of runner that a unit's bytes can depend on.
_RUNNER_PACKAGES = ("runner.inputs", "runner.units")


@dataclass(frozen=True)
class Reach:
    """What some code can reach. No name in it depends on where the project lies."""

    modules: dict[str, str]
    """The digest of each project module, by its name."""
    data: dict[tuple[str, str], str]
    """The digest of each data file, by a top-level module and the path from that one's folder."""
    libraries: dict[str, str]
    """The version of each library."""
    in_folders: frozenset[tuple[str, str]] = frozenset()
    """The data files that count only for their folder or a pattern: no string has their name."""

    @property
    def parts(self) -> dict[str, str]:
        """Everything that counts, by a name for people, to tell what has changed."""
        return {
            **{f"module {name}": digest for name, digest in self.modules.items()},
            **{f"file {path} of {top}": digest for (top, path), digest in self.data.items()},
            **{f"library {name}": version for name, version in self.libraries.items()},
        }

    @cached_property
    def fingerprint(self) -> str:
        return xxhash.xxh3_128_hexdigest(ascii(sorted(self.parts.items())).encode())


def reach_of(*modules: str, declared: Collection[str] = (), own: str | None = None) -> Reach:
    """Follows the imports of these modules, through the project's code and up to its libraries.

    The package of the module `own`, by default the first, is the project's even where it was
    installed from a wheel. Code that imports by a computed name may use any of the `declared`
    libraries or, if there are none, any that is installed.
    """
    graph = ImportGraph(own := (own or modules[0]).partition(".")[0])
    graph.follow(modules)
    names = graph.libraries | set(declared if graph.imports_anything else ())
    libraries = installed_versions(sys.path) if graph.imports_anything and not declared else {}
    libraries |= versions_with_dependencies(names, leave_out=DISTRIBUTION)
    libraries["python"] = sysconfig.get_python_version()
    libraries[DISTRIBUTION] = "-".join(source_fingerprint(name)[:12] for name in _RUNNER_PACKAGES)
    data = dict(data_files(graph, own))
    spelt = {text.rpartition("/")[2] for _, each in graph.sources.values() for text in each.texts}
    in_folders = frozenset(file for file in data if file[1].rpartition("/")[2] not in spelt)
    return Reach(graph.digests, data, libraries, in_folders)
