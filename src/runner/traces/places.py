"""Tells what kind of place a folder is, and what a trace calls it."""

import os
import re
import sys
import tempfile
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from enum import Enum, auto
from pathlib import Path

from runner import overlay
from runner.storage.working_folder import WORK

_RUNNER = os.path.dirname(os.path.realpath(overlay.__file__))
_SYSTEM = re.compile(
    r"(/private)?/(bin|boot|dev|etc|lib(32|64|x32)?|nix|proc|run|sbin|snap|sys|Library|System"
    r"|usr(/local)?/(bin|cuda[\w.-]*|etc|include|lib\w*|nvidia|sbin|share)"
    r"|var/(cache|db|lock|log|run|lib/(dbus|dpkg|sss)))"
    r"|.*/lib(64)?/python3\.\d+t?|.*/\.git"
    r"|.*/session_\d{4}-[\d_-]+/(logs|sockets)"  # Ray's, which its workers look at between units
)
_DATA_IN_THE_SYSTEM = ("/dev/shm", "/run/media")
_CACHE = re.compile(r"\.(\w+_)?cache|\.nv|\.triton|torchinductor_.*|(models|datasets)--.+")
_CACHE_VARIABLE = re.compile(r"(HF|TORCH|XDG_CACHE)_HOME|\w+_CACHE(_DIR|_PATH)?")
_NAMED_AS_A_CACHE = re.compile(r"(?i).*cache.*|\.?(hf|huggingface|torch|triton)([-_]?(home|hub))?")
_CACHES_IN_A_HOME = ("hub", "huggingface", "modules", "torch", "xet")
_LOGIN_FOLDERS = (".aws", ".azure", ".ssh", ".config/gcloud", ".config/git")
_LOGIN_FILES = {".netrc", ".gitconfig", ".git-credentials"}
_MARKS_OF_A_PROJECT = (".git", "pyproject.toml", "setup.py")


class Kind(Enum):
    ORDINARY = auto()
    CACHE = auto()
    """What is read here counts while it is there, and nothing else does."""
    SITE = auto()
    """Installed libraries lie in or above it."""
    ENVIRONMENT = auto()
    """Of a Python environment, only the programs and the libraries count."""
    SYSTEM = auto()
    OWN = auto()
    """The run's own files, and runner's bookkeeping."""


@dataclass(frozen=True, slots=True)
class Place:
    name: str
    """What a trace calls it."""
    path: str
    """The way to it, with a slash at its end."""
    kind: Kind
    is_project: bool
    site: str = ""
    """The folder of installed libraries that it is, or lies in."""
    inside: str = ""
    """The way to it from there."""
    temporary: str | None = None
    """The entry of a folder such as /tmp that it lies in; "" for that folder itself."""

    def has_login(self, name: str) -> bool:
        """Says whether a file here tells who the user is. A renewed token changes no result."""
        return name in _LOGIN_FILES or (self.kind is Kind.CACHE and name == "token")


class Places:
    def __init__(self, root: Path, outputs: Path, beside_runner: bool = False) -> None:
        """`root` is the project's folder. The code may run in runner's own interpreter."""
        self.root, self.outputs = os.path.realpath(root), os.path.realpath(outputs)
        self.import_path = list(map(os.path.realpath, sys.path)) if beside_runner else []
        """Where libraries count by name, wherever runner's environment lies next time."""
        live, tree = overlay.folders()
        self.tree = tree if live == self.root else ""
        """The tree that stands for the project's folder, while code runs from a snapshot."""
        self._temporary = {
            os.path.realpath(each)
            for each in (tempfile.gettempdir(), "/tmp", "/var/tmp", "/dev/shm")
        }
        self._caches = set(map(os.path.realpath, _caches_in_the_environment()))
        self._logins = {os.path.realpath(os.path.expanduser(f"~/{n}")) for n in _LOGIN_FOLDERS}
        self._own: set[str] = set()
        self._counted = {"/", *_DATA_IN_THE_SYSTEM, *self._temporary}
        self._real: dict[str, Place] = {}
        self._spelt: dict[tuple[str, bool], Place] = {}

    def add_own(self, folders: Iterable[str | Path]) -> None:
        self._own.update(map(os.path.realpath, folders))
        self._real, self._spelt = {}, {}

    def count(self, folders: Iterable[str]) -> None:
        """Has these folders count file by file, wherever they lie."""
        self._counted.update(map(os.path.realpath, folders))
        self._real, self._spelt = {}, {}

    def of(self, folder: str, is_relative: bool = False) -> Place:
        """Returns the place of an absolute folder. Its name keeps links, which may lead on."""
        if (place := self._spelt.get((folder, is_relative))) is None:
            self._spelt[folder, is_relative] = place = self._place(folder or "/", is_relative)
        return place

    def name_of(self, path: str) -> str:
        folder, name = os.path.split(os.path.abspath(path))
        return self.of(folder).name + name

    def path_of(self, name: str) -> str:
        """Returns where a trace's name leads for code that starts now."""
        return os.path.join(self.tree or self.root, name)

    def _place(self, folder: str, is_relative: bool) -> Place:
        try:
            real = os.path.realpath(folder)
        except OSError:  # A link went while it was followed, as those in /proc do.
            real = os.path.normpath(folder)
        path = real if "/.." in folder else os.path.normpath(folder)
        if not self._top_of(path) and self._top_of(real):
            path = real
        name = path
        if top := self._top_of(path) or (is_relative and self.root):
            name = os.path.relpath(path, top)
        of_real = self._of_real("/proc" if path.startswith("/proc/") else real)
        return Place(
            name="" if name == "." else os.path.join(name, ""),
            path=os.path.join(path, ""),
            kind=of_real.kind,
            is_project=of_real.is_project,
            site=of_real.site,
            inside=of_real.inside,
            temporary=of_real.temporary,
        )

    def _top_of(self, path: str) -> str:
        tops = (top for top in (self.tree, self.root) if top)
        return next((top for top in tops if f"{path}/".startswith(f"{top}/")), "")

    def _of_real(self, folder: str) -> Place:
        if folder not in self._real:
            self._real[folder] = self._classified(folder)
        return self._real[folder]

    def _classified(self, folder: str) -> Place:
        parent, name = os.path.split(folder)
        if folder in (self.root, self.tree):
            return Place("", "", Kind.ORDINARY, is_project=True)
        if folder in self._counted:
            temporary = "" if folder in self._temporary else None
            return Place("", "", Kind.ORDINARY, False, temporary=temporary)
        above = self._of_real(parent)
        kind, site, inside = self._kind(folder, name, above.kind), "", ""
        if kind is Kind.SITE:
            site, inside = (above.site, f"{above.inside}{name}/") if above.site else (folder, "")
        is_project = above.is_project and kind is Kind.ORDINARY and folder != self.outputs
        temporary = folder if above.temporary == "" else above.temporary
        return Place("", "", kind, is_project, site, inside, temporary)

    def _kind(self, folder: str, name: str, above: Kind) -> Kind:
        is_bookkeeping = name[0] == "." and name != WORK and self.is_kept_by_runner(folder)
        if folder in self._own or folder == _RUNNER or is_bookkeeping or above is Kind.OWN:
            return Kind.OWN
        if folder == self.outputs:  # also where it lies in a cache, or under /var/run
            return Kind.ORDINARY
        if name.endswith(("site-packages", "dist-packages")) or above is Kind.SITE:
            return Kind.SITE
        if above is Kind.SYSTEM or _SYSTEM.fullmatch(folder) or folder in self._logins:
            return Kind.SYSTEM
        if above is Kind.ENVIRONMENT:
            return Kind.ORDINARY if name == "bin" else above
        if folder in self._caches or _CACHE.fullmatch(name):
            return Kind.CACHE
        return Kind.ENVIRONMENT if is_environment(folder) else above

    def is_kept_by_runner(self, path: str) -> bool:
        """Says whether a path lies right in the outputs root, or in a task's folder."""
        parent = os.path.dirname(path)
        is_in_task = os.path.dirname(parent) == self.outputs and not parent.endswith(WORK)
        return self.outputs != self.root and (parent == self.outputs or is_in_task)


def _caches_in_the_environment() -> Iterator[str]:
    for name, value in os.environ.items():
        if value.startswith("/") and _CACHE_VARIABLE.fullmatch(name):
            if _NAMED_AS_A_CACHE.fullmatch(Path(value).name):
                yield value
            else:  # As with HF_HOME=/scratch/me, it may hold the user's data too.
                yield from (f"{value}/{inner}" for inner in _CACHES_IN_A_HOME)


def is_environment(folder: str) -> bool:
    marks = (f"{folder}/pyvenv.cfg", f"{folder}/conda-meta")
    return (folder == sys.base_prefix and folder != "/usr") or any(map(os.path.exists, marks))


def project_root(start: str | Path) -> Path:
    """Returns the folder of the project that a script or a folder lies in.

    That is the highest with git, or else the nearest with a package's settings, or else the current
    folder if that holds it. A home folder is nobody's project.
    """
    folder, here = Path(os.path.realpath(start)), Path.cwd()
    folder = folder if folder.is_dir() else folder.parent
    live, tree = overlay.folders()
    if tree and folder.is_relative_to(tree):
        return Path(live)
    too_wide = {*Path(os.path.expanduser("~/x")).parents, Path(tempfile.gettempdir())}
    above = [each for each in (folder, *folder.parents) if each not in too_wide]
    marked = [each for mark in _MARKS_OF_A_PROJECT for each in above if (each / mark).exists()]
    git = [each for each in marked if (each / ".git").exists()]
    return next(iter([*git[-1:], *marked, *[here] * (here in above)]), folder)
