"""Records which code a run had: the git commit, and a patch of what wasn't committed."""

import os
import re
import subprocess
from collections.abc import Collection, Iterable, Sequence
from pathlib import Path
from typing import Self

import xxhash

from runner.masking import mask
from runner.modules import is_installed
from runner.storage.record import RecordedCode

MAX_FILE_BYTES = 1 << 20
MAX_DIFF_BYTES = 16 << 20
MAX_FILES = 2000

# The user's own git config must not change the form of the patch.
_DIFF = ("diff", "--binary", "--no-ext-diff", "--no-textconv", "--no-color", "--no-renames", "-U3")
_PREFIXES = ("--src-prefix=a/", "--dst-prefix=b/", "--no-relative")
_TIMEOUT_S = 30


class WorkTree:
    """A git work tree as it was when a run started."""

    def __init__(self, top: Path, secrets: Collection[str]) -> None:
        self._top, self._secrets = top, secrets
        self._patches: dict[str, bytes] = {}
        self._left_out: list[str] = []
        self._seen: set[str] = set()
        self._commit = self._text("rev-parse", "--verify", "--quiet", "HEAD")
        self._branch = self._text("symbolic-ref", "--short", "--quiet", "HEAD")
        if self._commit:
            changed = self._names("diff", "--name-only", "--no-renames", "-z", "HEAD")
            ignored = self._names("ls-files", "-z", "--cached", "--ignored", "--exclude-standard")
            self._add(sorted({*changed} - {*ignored}), tracked=True)

    @classmethod
    def holding(cls, sources: Sequence[str], secrets: Collection[str] = ()) -> Self | None:
        """Returns the work tree of the first source, or None if it is in none or is installed."""
        if not sources or is_installed(sources[0]):
            return None
        folder = Path(sources[0]) if Path(sources[0]).is_dir() else Path(sources[0]).parent
        if not (top := _git(folder, "rev-parse", "--show-toplevel").removesuffix(b"\n")):
            return None
        tree = cls(Path(os.fsdecode(top)), secrets)
        tree.add_untracked(sources)
        return tree

    def add_untracked(self, files: Iterable[str]) -> None:
        """Takes in those of these files that git neither tracks nor ignores."""
        real = {os.path.realpath(file) for file in files if not is_installed(file)}
        inside = {
            file for file in real if file.startswith(f"{self._top}/") and Path(file).is_file()
        }
        if new := sorted(inside - self._seen)[:MAX_FILES]:
            self._seen.update(new)
            kinds = ["--others"] if self._commit else ["--others", "--cached"]
            names = self._names("ls-files", "-z", *kinds, "--exclude-standard", "--", *new)
            self._add(names, tracked=False)

    def diff(self) -> bytes:
        """Returns the patch. `git apply` passes over the notes at its top."""
        notes = "".join(f"# Left out: {note}\n" for note in sorted(self._left_out))
        return os.fsencode(notes) + b"".join(patch for _, patch in sorted(self._patches.items()))

    def state(self, file: str | None = None) -> RecordedCode:
        diff = self.diff()
        return RecordedCode(
            commit=self._commit,
            branch=self._branch,
            dirty=bool(diff),
            diff=file if diff else None,
            checksum=f"xxh3:{xxhash.xxh3_128_hexdigest(diff)}" if diff else None,
        )

    def differs_from(self, earlier: RecordedCode, run: Path) -> bool:
        """Says whether the code is no longer what an earlier run had."""
        if earlier["diff"] and (patch := run / earlier["diff"]).is_file():
            # It may have imported untracked files that this process hasn't yet.
            names = re.findall(rb"(?m)^\+\+\+ b/(.*?)\t?$", patch.read_bytes())
            self.add_untracked(str(self._top / os.fsdecode(name)) for name in names)
        now = self.state()
        return (now["commit"], now["checksum"]) != (earlier["commit"], earlier["checksum"])

    def _add(self, names: Sequence[str], tracked: bool) -> None:
        small = [name for name in names[:MAX_FILES] if _size(self._top / name) <= MAX_FILE_BYTES]
        self._left_out += [
            f"{name!a}, for its size" for name in names[:MAX_FILES] if name not in small
        ]
        if len(names) > MAX_FILES:
            self._left_out.append(f"{len(names) - MAX_FILES:,} more files, for their number")
        if tracked:
            diffs = [_git(self._top, *_DIFF, *_PREFIXES, "HEAD", "--", *small)] if small else []
        else:
            new = (*_DIFF, *_PREFIXES, "--no-index", "--", os.devnull)
            diffs = [_git(self._top, *new, name) for name in small]
        size = sum(map(len, self._patches.values()))
        for patch in filter(None, re.split(rb"(?m)^(?=diff --git )", b"".join(diffs))):
            text = patch.decode(errors="replace")
            header = text.partition("\n")[0]
            name = header.rpartition(" b/")[2]
            if len(patch) > 3 * MAX_FILE_BYTES or size + len(patch) > MAX_DIFF_BYTES:
                self._left_out.append(f"{name!a}, for its size")
            elif self._secrets and mask(text, self._secrets) != mask(text):
                self._left_out.append(f"{name!a}, which holds a credential")
            else:
                self._patches[header] = self._patches.get(header, b"") + patch
                size += len(patch)

    def _text(self, *arguments: str) -> str | None:
        return os.fsdecode(_git(self._top, *arguments)).strip() or None

    def _names(self, *arguments: str) -> list[str]:
        return [os.fsdecode(name) for name in _git(self._top, *arguments).split(b"\0") if name]


def _size(file: Path) -> int:
    return file.lstat().st_size if os.path.lexists(file) else 0


def _git(folder: Path, *arguments: str) -> bytes:
    """Returns what git prints; nothing where there is no git, or it can't read the repository."""
    command = ["git", "--no-optional-locks", "--literal-pathspecs", "-C", str(folder), *arguments]
    try:
        done = subprocess.run(
            command, capture_output=True, stdin=subprocess.DEVNULL, timeout=_TIMEOUT_S
        )
    except (OSError, subprocess.TimeoutExpired):
        return b""
    return done.stdout
