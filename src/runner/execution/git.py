"""Records which code a run had: the git commit, and a patch of what wasn't committed."""

import os
import re
import subprocess
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NamedTuple, Self

import xxhash

from runner.errors import describe_exit
from runner.masking import holds_credential
from runner.modules import is_installed
from runner.secrets import Secrets
from runner.storage.record import RecordedCode

MAX_FILE_BYTES = 1 << 20
MAX_DIFF_BYTES = 16 << 20
MAX_FILES = 2000

# The user's own git config must not change the form of the patch.
_DIFF = ("diff", "--binary", "--no-ext-diff", "--no-textconv", "--no-color", "--no-renames", "-U3")
_SUBMODULE = b"160000"
_OVERLOOKED = "Ssh"  # the tags of `git ls-files -v` for skip-worktree and assume-unchanged
_TIMEOUT_S = 30
# Any edit of these may be a secret's, whatever it is called.
_PRIVATE_FILE = re.compile(
    r"(?:.*/)?(?:\.env(?:\.(?!example|sample|template)\w+)?|.+\.env|\.envrc|\.netrc|\.pgpass)"
)


class GitError(Exception):
    """Git failed, so nothing is known. The message is its reason."""


class _Change(NamedTuple):
    """An uncommitted change of one file. All count for the checksum, though some aren't kept."""

    patch: bytes
    why_left_out: str = ""


class WorkTree:
    """A git work tree as it was when a run started."""

    def __init__(self, top: Path, secrets: Secrets) -> None:
        self._top, self._secrets = top, secrets
        self._changes: dict[str, _Change] = {}
        self._seen: set[str] = set()
        self._ignored: list[str] = []
        self._commit: str | None = None
        self._branch: str | None = None
        self._unknown: str | None = None

    @classmethod
    def holding(cls, sources: Sequence[str], secrets: Secrets) -> Self | None:
        """Returns the work tree of the first source, or None if it is in none or is installed."""
        if not sources or is_installed(sources[0]):
            return None
        folder = Path(sources[0]) if Path(sources[0]).is_dir() else Path(sources[0]).parent
        if not (_has_git_above(folder.resolve()) or "GIT_DIR" in os.environ):
            return None
        tree = cls(folder, secrets)
        try:
            tree._top = Path(os.fsdecode(_git(folder, "rev-parse", "--show-toplevel")[:-1]))
            tree._commit = _text(tree._top, "rev-parse", "--verify", "--quiet", "HEAD")
            tree._branch = _text(tree._top, "symbolic-ref", "--short", "--quiet", "HEAD")
            if tree._commit:
                tree._add_tracked("", "HEAD")
        except GitError as error:
            is_outside = "not a git repository (or any" in str(error) or not _has_git_above(folder)
            if is_outside and not tree._commit:
                return None
            tree._unknown = str(error)
        tree.add_untracked(sources)
        return tree

    def add_untracked(self, files: Iterable[str]) -> None:
        """Takes in those of these files that git doesn't track, and names those that it ignores."""
        real = {os.path.realpath(file) for file in files if not is_installed(file)}
        inside = {f for f in real if f.startswith(f"{self._top}/") and Path(f).is_file()}
        new = sorted(inside - self._seen)[:MAX_FILES]
        self._seen.update(new)
        by_repository: dict[Path, list[str]] = {}
        for file in new if not self._unknown else ():
            above = (each for each in Path(file).parents if os.path.lexists(each / ".git"))
            by_repository.setdefault(next(above, self._top), []).append(file)
        kinds = ["--others", *["--cached"] * (not self._commit), "--exclude-standard"]
        try:
            for folder, paths in by_repository.items():
                prefix = "" if folder == self._top else f"{folder.relative_to(self._top)}/"
                tagged = _names(folder, "ls-files", "-zv", "--cached", "--others", "--", *paths)
                untracked = [each[2:] for each in tagged if each[0] == "?" or not self._commit]
                self._add_overlooked(prefix, [n[2:] for n in tagged if n[0] in _OVERLOOKED])
                kept = _names(folder, "ls-files", "-z", *kinds, "--", *paths) if untracked else []
                self._ignored += [prefix + name for name in untracked if name not in kept]
                for name in self._small(prefix, kept):
                    self._keep(_diff(folder, prefix, "--no-index", "--", os.devnull, name))
        except GitError as error:
            self._unknown = str(error)

    def _add_overlooked(self, prefix: str, names: Iterable[str]) -> None:
        """Notes the edited ones among files whose edits `git diff` has been told to overlook."""
        folder = self._top / prefix
        for name in names:
            if _git(folder, "hash-object", "--", name) != _git(folder, "rev-parse", f":0:{name}"):
                self._leave_out(prefix + name, "whose edits git overlooks")

    def may_ignore(self, file: str) -> bool:
        """Says whether git ignores a file that `add_untracked` was given, or can't tell."""
        name = os.path.relpath(os.path.realpath(file), self._top)
        return name in self._ignored or bool(self._unknown and (self._top / ".gitignore").exists())

    def diff(self) -> bytes:
        """Returns the patch. `git apply` passes over the notes at its top."""
        changes = sorted((name, self._judged(name, each)) for name, each in self._changes.items())
        notes = (f"# Left out: {n!a}, {c.why_left_out}\n" for n, c in changes if c.why_left_out)
        return "".join(notes).encode() + b"".join(c.patch for _, c in changes if not c.why_left_out)

    def state(self, file: str | None = None) -> RecordedCode:
        whole = b"".join(each.patch for _, each in sorted(self._changes.items()))
        code = RecordedCode(
            commit=self._commit,
            branch=self._branch,
            dirty=bool(whole or self._unknown),
            diff=file if whole else None,
            checksum=f"xxh3:{xxhash.xxh3_128_hexdigest(whole)}" if whole else None,
        )
        if self._unknown:
            code |= {"unknown": self._unknown, "checksum": None}
        return code | {"ignored": sorted(self._ignored)} if self._ignored else code

    def differs_from(self, earlier: RecordedCode, run: Path) -> bool:
        """Says whether the code is no longer what an earlier run had, or may not be."""
        if earlier["diff"] and (patch := run / earlier["diff"]).is_file():
            # It may have imported untracked files that this process hasn't yet.
            names = re.findall(rb"(?m)^\+\+\+ b/(.*?)\t?$", patch.read_bytes())
            self.add_untracked(str(self._top / os.fsdecode(name)) for name in names)
        now = self.state()
        is_same = (now["commit"], now["checksum"]) == (earlier["commit"], earlier["checksum"])
        return not is_same or "unknown" in now or "unknown" in earlier

    def _add_tracked(self, prefix: str, commit: str) -> None:
        """Takes in how a repository, with the files of its submodules, differs from a commit."""
        folder = self._top / prefix
        raw = (
            "diff",
            "--raw",
            "--no-abbrev",
            "--no-renames",
            "--ignore-submodules=untracked",
            "-z",
        )
        fields = _git(folder, *raw, commit, "--").split(b"\0")
        ignored = {*_names(folder, "ls-files", "-z", "--cached", "--ignored", "--exclude-standard")}
        files = []
        for facts, name in zip(fields[::2], map(os.fsdecode, fields[1::2]), strict=False):
            old_mode, new_mode, old_commit, *_ = facts[1:].split()
            if old_mode == new_mode == _SUBMODULE and os.path.lexists(folder / name / ".git"):
                self._add_tracked(f"{prefix}{name}/", old_commit.decode())
            elif name in ignored:
                self._leave_out(prefix + name, "which git ignores")
            else:
                files.append(name)
        if small := self._small(prefix, files):
            self._keep(_diff(folder, prefix, commit, "--", *small))

    def _small(self, prefix: str, names: Sequence[str]) -> list[str]:
        """Returns the files that a patch can hold, and notes the others."""
        small = []
        for place, name in enumerate(names):
            file = self._top / prefix / name
            if place >= MAX_FILES:
                self._leave_out(prefix + name, "for the number of files")
            elif os.path.lexists(file) and file.lstat().st_size > MAX_FILE_BYTES:
                self._leave_out(prefix + name, "for its size")
            else:
                small.append(name)
        return small

    def _leave_out(self, name: str, why: str) -> None:
        """Notes a file that isn't read. Its size and time tell one edit from another."""
        stat = (self._top / name).lstat() if os.path.lexists(self._top / name) else None
        facts = ascii([name, stat and (stat.st_size, stat.st_mtime_ns)])
        self._changes[name] = _Change(facts.encode(), why)

    def _keep(self, diff: bytes) -> None:
        size = sum(len(each.patch) for each in self._changes.values() if not each.why_left_out)
        for patch in filter(None, re.split(rb"(?m)^(?=diff --git )", diff)):
            name = os.fsdecode(re.split(rb' "?b/', patch.partition(b"\n")[0])[-1].rstrip(b'"'))
            is_large = len(patch) > 3 * MAX_FILE_BYTES or size + len(patch) > MAX_DIFF_BYTES
            size += 0 if is_large else len(patch)
            before = self._changes.get(name, _Change(b"")).patch  # A change of type has two.
            self._changes[name] = _Change(before + patch, "for its size" * is_large)

    def _judged(self, name: str, change: _Change) -> _Change:
        """Leaves out a patch with a credential. More are known at a run's end than at its start."""
        if change.why_left_out:
            return change
        text = re.sub(r"(?m)^[-+ ]", "", change.patch.decode(errors="replace"))
        if self._secrets.are_in(text) or holds_credential(text):
            return _Change(change.patch, "which holds a credential")
        return _Change(
            change.patch, "which may hold a credential" * bool(_PRIVATE_FILE.fullmatch(name))
        )


def _has_git_above(folder: Path) -> bool:
    return any(os.path.lexists(each / ".git") for each in (folder, *folder.parents))


def _diff(folder: Path, prefix: str, *arguments: str) -> bytes:
    prefixes = (f"--src-prefix=a/{prefix}", f"--dst-prefix=b/{prefix}")
    return _git(folder, *_DIFF, "--no-relative", "--submodule=short", *prefixes, *arguments)


def _text(folder: Path, *arguments: str) -> str | None:
    return os.fsdecode(_git(folder, *arguments)).strip() or None


def _names(folder: Path, *arguments: str) -> list[str]:
    return [os.fsdecode(name) for name in _git(folder, *arguments).split(b"\0") if name]


def _git(folder: Path, *arguments: str) -> bytes:
    """Returns what git prints, or raises `GitError`. Exit 1 means "none" or "they differ"."""
    command = ["git", "--no-optional-locks", "--literal-pathspecs", "-C", str(folder), *arguments]
    try:
        done = subprocess.run(
            command,
            capture_output=True,
            stdin=subprocess.DEVNULL,
            timeout=_TIMEOUT_S,
            env={**os.environ, "LANGUAGE": "en"},
        )
    except OSError as error:
        raise GitError(f"can't start git: {error.strerror}") from None
    except subprocess.TimeoutExpired:
        raise GitError(f"git {arguments[0]} took over {_TIMEOUT_S} s") from None
    lines = done.stderr.decode(errors="replace").splitlines()
    faults = [line.partition(": ")[2] for line in lines if line.startswith(("fatal:", "error:"))]
    if done.returncode not in (0, 1) or (done.returncode and faults):
        raise GitError("; ".join(faults[:2]) or f"git {describe_exit(done.returncode)}")
    return done.stdout


def files_of_work_tree(folder: Path) -> list[str] | None:
    """Returns the files below a folder that git doesn't ignore; None where git can't tell."""
    try:
        names = _names(folder, "ls-files", "-z", "--cached", "--others", "--exclude-standard")
    except GitError:
        return None
    inner = [name.rstrip("/") for name in names if os.path.lexists(f"{folder}/{name}/.git")]
    below = (f"{each}/{name}" for each in inner for name in files_of_work_tree(folder / each) or ())
    return [*names, *below]
