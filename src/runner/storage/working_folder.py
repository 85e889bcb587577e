"""Where the code's files lie while its run is live.

    .work/NAME         the folder; once the run has ended, a link to its `files/`
    .work/NAME.run     a link to the live or killed run, whose `files/` is a link to the folder
    .work/NAME.jsonl   the curves until the run has a directory, and then a link to the run's

It exists before the code loads. A resumed run has the same NAME as the one before it, since a
training may forget its state when the real path of its folder changes, as Lightning does.
"""

import fcntl
import os
import re
import shutil
import time
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

from runner.errors import Refused
from runner.storage.directory import make_folder, prune_lock
from runner.storage.files import replacing

if TYPE_CHECKING:
    from runner.storage.inheritance import Inheritance
    from runner.storage.record import Record

WORK = ".work"
_LEAVING = ".files-link"
_ABANDONED_S = 86400
_OURS = re.compile(r"[0-9a-f]{16}(\.jsonl)?")  # Code may write beside its folder, as to NAME.pt.


class WorkingFolder:
    def __init__(self, outputs: Path, resumes: "Record | None" = None) -> None:
        """Makes the folder, with a copy of the files and curves of the run that it resumes."""
        self.outputs, self.resumes = Path(os.path.realpath(outputs)), resumes
        self.inherited: Inheritance | None = None
        self._new_parents = [
            each for each in (self.outputs, *self.outputs.parents) if not each.exists()
        ]
        self._is_attached = False
        self.path = self.outputs / WORK / os.urandom(8).hex()
        while not self.path.exists():
            with suppress(FileNotFoundError):  # Another run has just removed the empty `.work`.
                make_folder(self.path.parent)
                make_folder(self.path)
        self._lock = os.open(self.path, os.O_RDONLY)
        _is_free(self._lock)
        try:
            if resumes:
                self._carry_on(resumes)
        except BaseException:
            self.close()
            raise

    @property
    def curves(self) -> Path:
        return self.path.with_suffix(".jsonl")

    def serves(self, outputs: Path, resumes: "Record | None") -> bool:
        is_same = (resumes and resumes.path) == (self.resumes and self.resumes.path)
        return is_same and self.outputs == Path(os.path.realpath(outputs))

    def lies_beside(self, path: str) -> bool:
        """Says whether a path is in `.work`, but no run's."""
        entry = path.removeprefix(f"{self.path.parent}/").partition("/")[0]
        return bool(entry) and not _OURS.fullmatch(entry)

    def attach(self, files: Path, curves: Path) -> None:
        """Makes it the `files/` of a run, and moves what has been logged so far into the run."""
        _link(self.path.with_suffix(".run"), files.parent)
        self._is_attached = True
        _link(files, self.path)
        if self.curves.exists():
            shutil.move(self.curves, curves)
        _link(self.curves, curves)

    def become(self, other: Path) -> None:
        """Makes it another name for the working folder of a run that this process joins."""
        shutil.rmtree(self.path)
        _link(self.path, other)

    def close(self) -> None:
        """Lets go of it. If it never became a run's, nothing is left of it."""
        if self._lock < 0:
            return
        if not self._is_attached:
            self.curves.unlink(missing_ok=True)
            _remove(self.path)
            if self.resumes and self.resumes.working_folder == self.path.name:
                with suppress(OSError):
                    _link(self.path, self.resumes.path / "files")
        os.close(self._lock)
        self._lock = -1
        with suppress(OSError):
            for folder in (self.path.parent, *self._new_parents):
                folder.rmdir()

    def _carry_on(self, earlier: "Record") -> None:
        from runner.storage.dropped import dropped_from
        from runner.storage.inheritance import Inheritance
        from runner.storage.pulled import files_not_pulled
        from runner.terminal import warn

        if advice := files_not_pulled(earlier.path):
            raise Refused(advice)
        name = earlier.working_folder or ""
        with prune_lock(self.outputs, shared=True):
            settle(earlier.path)
            self.inherited = Inheritance(earlier, self.path)
        if dropped := dropped_from(earlier.path):
            warn(f"prune --files dropped {len(dropped)} of {earlier.name}'s files, as {dropped[0]}")
        if name.isalnum():
            try:
                _vacate(usual := self.path.with_name(name))
                self.path = self.path.rename(usual)
            except (OSError, Refused):
                warn(
                    f"another run that carries on {earlier.name} is live, so files/ has a new path"
                )
        self.inherited.copy_curves(self.curves)


def settle(run: Path) -> None:
    """Moves the working folder into its run, which has ended. After a kill it can be done again."""
    for files in (run / "files", run / "runner.files"):
        leaving = files.with_name(f"{_LEAVING}-{files.name}")
        with suppress(FileNotFoundError):  # Another process may be doing the same.
            if files.is_symlink() and files.readlink().parent.name == WORK:
                files.rename(leaving)
            folder = Path(os.path.normpath(run.resolve() / leaving.readlink()))
            if _owner(folder) == run.resolve():
                if folder.is_dir() and not folder.is_symlink():
                    _keep_links_true(folder, files)
                    shutil.move(folder, files)
                if files.is_dir() and any(files.iterdir()):
                    _link(folder, files)
                for suffix in (".jsonl", ".run"):
                    folder.with_suffix(suffix).unlink(missing_ok=True)
            leaving.unlink()


def real_path(path: str | Path) -> Path:
    """Follows every link, but names what lies in a working folder by the run that has it."""
    real = Path(os.path.realpath(path))
    if WORK in real.parts[:-1]:
        folder = next(each for each in (real, *real.parents) if each.parent.name == WORK)
        if run := _owner(folder):
            return run / "files" / real.relative_to(folder)
    return real


def remove_abandoned(outputs: Path) -> None:
    """Removes the links to runs that are gone, and what was made for runs that never started."""
    for entry in (outputs / WORK).glob("*") if not (outputs / WORK).is_symlink() else ():
        with suppress(OSError, Refused):
            if entry.is_symlink():
                if not entry.exists() and not _owner(entry.with_suffix("")):
                    entry.unlink()
            elif _OURS.fullmatch(entry.name) and _is_abandoned(entry):
                _vacate(entry)


def _is_abandoned(entry: Path) -> bool:
    return not _owner(entry) and time.time() - entry.stat().st_mtime > _ABANDONED_S


def _owner(folder: Path) -> Path | None:
    link = folder.with_suffix(".run")
    return link.resolve() if link.exists() else None


def _vacate(folder: Path) -> None:
    """Frees a working folder's path, or raises `Refused` if a live run has it."""
    from runner.storage.record import Record

    if run := _owner(folder):
        if Record.load(run).status == "running":
            raise Refused(f"{folder} is in use")
        settle(run)
    if folder.is_dir() and not folder.is_symlink():
        descriptor = os.open(folder, os.O_RDONLY)
        is_free = _is_free(descriptor)
        os.close(descriptor)
        if not is_free:
            raise Refused(f"{folder} is in use")
    _remove(folder)
    folder.with_suffix(".jsonl").unlink(missing_ok=True)


def _is_free(descriptor: int) -> bool:
    """Takes a folder's lock, and says whether no other process has it."""
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except OSError as error:
        return not isinstance(error, BlockingIOError)
    return True


def _keep_links_true(folder: Path, files: Path) -> None:
    """Rewrites the links in a folder that would lead elsewhere once it has moved to `files`."""
    for parent, folders, names in os.walk(folder):
        for link in filter(Path.is_symlink, (Path(parent, name) for name in (*folders, *names))):
            target = Path(os.path.normpath(parent / (written := link.readlink())))
            if target.is_relative_to(files):
                target = folder / target.relative_to(files)
            inside = target.is_relative_to(folder)
            if inside == written.is_absolute():
                with replacing(link) as draft:
                    draft.symlink_to(os.path.relpath(target, parent) if inside else target)


def _link(link: Path, target: Path) -> None:
    with replacing(link) as draft:
        draft.symlink_to(
            os.path.relpath(target.parent.resolve() / target.name, link.parent.resolve())
        )


def _remove(path: Path) -> None:
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path, ignore_errors=True)
    else:
        path.unlink(missing_ok=True)
