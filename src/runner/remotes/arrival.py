"""A run on its way into this root. It lies in `TASK/.pulling/MARK` until it is whole."""

import os
import shutil
import stat
from collections import ChainMap
from collections.abc import Iterable, Mapping
from contextlib import suppress
from functools import partial
from pathlib import Path

from runner.remotes.former_versions import former_version, keep_version
from runner.remotes.layout import Damaged, Entry, ListedFile, Listing, RunAddress, record_file
from runner.remotes.parcel import NEVER_LISTED
from runner.remotes.references import Renaming
from runner.remotes.renamed_files import renamed_record, rewrites_for, rewritten
from runner.storage.checksums import Checksum, checksum_of, read_manifest, write_manifest
from runner.storage.directory import free_version, make_folder, make_task_folder, move_to_version
from runner.storage.pulled import Pulled
from runner.storage.record import Record
from runner.storage.scratch import PARTIAL
from runner.traces.readings import checksum_of_bytes

_PULLING = ".pulling"


class Arrival:
    def __init__(
        self, address: RunAddress, entry: Entry, listing: Listing, root: Path, is_here: bool
    ) -> None:
        """If it `is_here` already, it was pulled without its files, and only they come."""
        self.address, self.entry, self._listing, self._root = address, entry, listing, root
        self.stored = entry.stored(address)
        self.folder = root / address.task / _PULLING / address.mark
        self.files: dict[str, ListedFile] = {}
        """Those that are to be put into the folder."""
        self.rewrites = {} if is_here else rewrites_for(self.stored)
        self.documents: dict[str, bytes] = {}
        """The files that have a rewrite, as they were pushed."""
        self._is_here, self._has_files, self._outputs = is_here, True, {"files", PARTIAL}
        run, own = self.stored, {*NEVER_LISTED}
        if isinstance(run, Record):
            paths = [run.partial or PARTIAL, *(output["path"] for output in run.outputs.values())]
            self._outputs |= {path.partition("/")[0] for path in paths}
            own |= {"steps"} if run.steps else set()
        # Without regard to case, as on macOS's file system.
        for name in (*listing.files, *listing.links, *listing.folders):
            if name.casefold() in own or (name in self.rewrites and name not in listing.files):
                raise Damaged(f"its list of files has {name!r} in place of runner's own")

    def prepare(self, with_files: bool) -> None:
        """Makes its folders. What an earlier try has left there stays, as far as it is right."""
        listing = self._listing
        self._has_files = with_files or not any(map(self._is_output, listing.files))
        self.files = {name: file for name, file in listing.files.items() if self._is_wanted(name)}
        make_task_folder(self.folder.parents[1])
        make_folder(self.folder.parent)
        make_folder(self.folder)
        folders = set(filter(self._is_wanted, listing.folders))
        self._tidy(str(self.folder), "", folders)
        for name in sorted(folders):
            with suppress(FileExistsError):
                os.mkdir(f"{self.folder}/{name}")

    def write(self, name: str, chunks: Iterable[bytes]) -> None:
        file, path = self._listing.files[name], f"{self.folder}/{name}"
        mode = (0o444 if file.is_recorded else 0o666) | 0o111 * file.is_executable
        try:
            with open(path, "xb", opener=partial(os.open, mode=mode)) as stream:
                stream.writelines(chunks)
        except FileExistsError:
            raise Damaged(f"this disk can't tell {name} from another of its files") from None
        # Code that resumes may look for its newest checkpoint.
        os.utime(path, ns=(file.mtime_ns, file.mtime_ns))

    def link(self, name: str, source: str) -> bool:
        """Makes the file another name for an equal one, if both are read-only and alike."""
        file = self._listing.files[name]
        with suppress(OSError):
            mode = os.lstat(source).st_mode
            is_alike = stat.S_ISREG(mode) and bool(mode & stat.S_IXUSR) == file.is_executable
            if file.is_recorded and is_alike and not mode & 0o222:
                os.link(source, f"{self.folder}/{name}")
                return True
        return False

    def install(self, remote: str, here: dict[str, Path]) -> Path:
        """Gives it its place, and returns that. `here` has the runs in this root, by mark."""
        for name in filter(self._is_wanted, self._listing.links):
            os.symlink(self._listing.links[name], self.folder / name)
        pulled = Pulled(remote, str(self.address), str(self._root), self._has_files)
        if self._is_here:
            return self._complete(here[self.address.mark], pulled)
        pulled.write(self.folder)
        parent, mark = self.folder.parents[1], self.address.mark
        while True:
            run = former_version(parent, mark) or free_version(parent, self.address.version)
            with_it = ChainMap({mark: run}, here)
            self._write_references(Renaming(self.entry.references, with_it, self._root))
            if move_to_version(self.folder, run):
                break
        keep_version(run, mark)
        self._remove_folder()
        return run

    def _is_output(self, name: str) -> bool:
        return name.partition("/")[0] in self._outputs and name not in self.rewrites

    def _is_wanted(self, name: str) -> bool:
        return self._has_files if self._is_output(name) else not self._is_here

    def _tidy(self, folder: str, prefix: str, folders: set[str]) -> None:
        with os.scandir(folder) as found:
            entries = list(found)
        for entry in entries:
            name = prefix + entry.name
            if entry.is_dir(follow_symlinks=False):
                if name in folders:
                    self._tidy(entry.path, f"{name}/", folders)
                else:
                    shutil.rmtree(entry.path)
            elif name not in self.rewrites and _is_whole(entry, self.files.get(name)):
                del self.files[name]
            else:
                os.unlink(entry.path)

    def _write_references(self, renaming: Renaming) -> None:
        """Writes all that depends on which names it and other runs have here."""
        checksums = {}
        for name, data in self.documents.items():
            data = rewritten(name, partial(self.rewrites[name], data, renaming))
            (self.folder / name).unlink(missing_ok=True)
            self.write(name, [data])
            checksums[name] = checksum_of_bytes(data)
        name = record_file(self.address.task)
        record = rewritten(name, partial(renamed_record, self.entry.record, renaming))
        (self.folder / name).write_bytes(record)
        for step, each in self.stored.steps.items() if isinstance(self.stored, Record) else ():
            if each["run"]:
                (link := self.folder / "steps" / step).parent.mkdir(exist_ok=True)
                link.unlink(missing_ok=True)
                link.symlink_to(f"../../../{renaming.name(each['run'])}")
        self._write_manifest(self.folder, checksums)

    def _write_manifest(self, run: Path, rewritten: Mapping[str, str]) -> None:
        files, also_recorded = self._listing.files, self._listing.also_recorded
        if also_recorded is None:
            return
        recorded = {name: file.content for name, file in files.items() if file.is_recorded}
        manifest = {}
        for name, (checksum, size) in (also_recorded | recorded).items():
            checksum = rewritten.get(name, checksum)
            manifest[name] = Checksum(checksum, size, 0, 0)
            real = name if name in files else os.path.relpath((run / name).resolve(), run.resolve())
            # Only a file that was checked on its way here may be taken on trust later.
            if real in files and rewritten.get(real, files[real].checksum) == checksum:
                with suppress(FileNotFoundError):
                    manifest[name] = Checksum.known(checksum, os.stat(f"{run}/{name}"))
        write_manifest(run, manifest)

    def _complete(self, run: Path, pulled: Pulled) -> Path:
        """Moves the files into the run, which says that it lacks them until the last is there."""
        for entry in list(self.folder.iterdir()):
            if os.path.lexists(target := run / entry.name):  # as after a kill in this very loop
                target.rename(self.folder / os.urandom(8).hex())
            entry.rename(target)
        own = {k: v.checksum for k, v in read_manifest(run).items() if not self._is_output(k)}
        self._write_manifest(run, own)
        earlier = Pulled.read(run) or pulled
        Pulled(pulled.remote, pulled.address, earlier.outputs, True).write(run)
        self._remove_folder()
        return run

    def _remove_folder(self) -> None:
        shutil.rmtree(self.folder, ignore_errors=True)
        with suppress(OSError):
            self.folder.parent.rmdir()


def _is_whole(entry: os.DirEntry[str], file: ListedFile | None) -> bool:
    if not (file and entry.is_file(follow_symlinks=False)):
        return False
    status = entry.stat()
    is_finished = (status.st_size, status.st_mtime_ns) == (file.size, file.mtime_ns)
    # A link may be to the file that its twin in this run is about to be linked to.
    return is_finished and status.st_nlink == 1 and checksum_of(entry.path) == file.checksum
