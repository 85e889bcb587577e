"""What a cluster's node must share with the driver. These checks run on the node."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from importlib import metadata
from pathlib import Path

from runner.libraries.installed import source_fingerprint, version_of


@dataclass(frozen=True)
class DriverEnvironment:
    """The driver's code and libraries, which units' fingerprints assume wherever they run."""

    sources: tuple[tuple[str, str], ...]
    """Each top-level package with its fingerprint."""
    libraries: tuple[tuple[str, str], ...]

    @classmethod
    def here(cls, module: str, libraries: dict[str, str]) -> "DriverEnvironment":
        packages = sorted({"runner", module.partition(".")[0]} - {"__main__"})
        sources = tuple((package, source_fingerprint(package)) for package in packages)
        return cls(sources, tuple(sorted(libraries.items())))

    def difference(self) -> str | None:
        """Returns how this machine differs, as the rest of a sentence about it."""
        fix = "install the same environment on every node"
        for package, expected in self.sources:
            try:
                if source_fingerprint(package) != expected:
                    return f"has other code in the package {package} than this machine; {fix}"
            except ImportError as error:
                return f"can't import {package} ({error}); {fix}"
        for library, expected in self.libraries:
            if (found := _version(library)) != expected:
                has = f"{library} {found}" if found else f"no {library}"
                return f"has {has} where this machine has {expected}; {fix}"
        return None


def inspect(
    expected: DriverEnvironment, mark: Path, inputs: Sequence[str]
) -> tuple[str | None, list[str]]:
    """Returns what keeps this node from running units, and the inputs that it can't see.

    The driver has just made the folder of `mark`, so only a node that shares it finds it.
    """
    return expected.difference() or _cannot_write(mark), list(_missing(inputs))


def _cannot_write(mark: Path) -> str | None:
    outputs = mark.parent.parent
    try:
        mark.touch()
    except FileNotFoundError:
        return (
            f"doesn't share the folder {outputs} with this machine; "
            "set outputs= to a folder that every node mounts at the same path"
        )
    except OSError as error:
        return f"can't write in {outputs}: {error.strerror}; give Ray's user the right to"
    return None


def _missing(paths: Iterable[str]) -> Iterable[str]:
    return (path for path in paths if not Path(path).exists())


def _version(library: str) -> str | None:
    try:
        return version_of(metadata.distribution(library))
    except metadata.PackageNotFoundError:
        return None
