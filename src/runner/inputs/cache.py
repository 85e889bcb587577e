"""Fetches a URL into the user's cache, once. A file gets its name there only when it is right.

downloads/KEY/NAME        the file
downloads/KEY/.part       what has arrived so far, and in .version, of which content
"""

import gzip
import hashlib
import os
import re
import shutil
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import filelock
import msgspec
import platformdirs

from runner.errors import Failed, Refused
from runner.inputs.file import File
from runner.inputs.remote import name_in
from runner.inputs.stores import ObjectChanged, Version
from runner.inputs.transfer import Transfer
from runner.progress import progress
from runner.storage.files import replacing, sync
from runner.terminal import echo

_SIGNATURES = {".gz": b"\x1f\x8b", ".tgz": b"\x1f\x8b", ".zip": b"PK"}
_MARKUP_FILES = (".htm", ".html", ".svg", ".xml")
_MARKUP = re.compile(rb"(\xef\xbb\xbf)?\s*<(!doctype|html|head|body|h1|\?xml|!--)", re.IGNORECASE)


def cached(url: str) -> Path:
    """Returns the URL's file in the cache, after downloading it if it isn't there."""
    address, _, fragment = url.partition("#")
    if fragment and not re.fullmatch(r"sha256=[0-9a-fA-F]{64}", fragment):
        raise Refused("after # a URL takes only sha256= and 64 hexadecimal digits")
    sha256 = fragment.removeprefix("sha256=").lower()
    # With a checksum, any mirror or newly signed link finds the same copy.
    key = sha256 or hashlib.sha256(address.encode(errors="replace")).hexdigest()
    return _once(key, name_in(address), lambda file: _download(address, file, sha256))


def copied(remote: File, fresh: bool = False) -> Path:
    """Returns a copy in the cache of a file of any kind of input, made once for each stamp.

    With `fresh`, one that has no stamp is copied each time.
    """

    def copy(file: Path) -> None:
        with remote.open() as stream, replacing(file) as draft:
            with draft.open("wb") as out:
                shutil.copyfileobj(stream, out)
            sync(draft)
            draft.chmod(0o444)

    key = hashlib.sha256(ascii([remote.location, remote.stamp]).encode()).hexdigest()
    return _once(key, remote.name.rpartition("/")[2], copy, again=fresh and not remote.stamp)


def _once(key: str, name: str, fetch: Callable[[Path], None], again: bool = False) -> Path:
    folder = platformdirs.user_cache_path("runner") / "downloads" / key[:32]
    file = folder / (re.sub(r"[^\w.-]", "_", name, flags=re.ASCII)[-200:].lstrip(".") or "download")
    if again or not file.exists():
        folder.mkdir(parents=True, exist_ok=True)
        with _locked(folder / ".lock", file.name):
            if again or not file.exists():
                fetch(file)
    return file


@contextmanager
def _locked(path: Path, name: str) -> Iterator[None]:
    lock = filelock.FileLock(path)
    try:
        lock.acquire(blocking=False)
    except filelock.Timeout:
        echo(f"waiting for another run that is downloading {name}")
        lock.acquire()
    try:
        yield
    finally:
        lock.release()


def _download(url: str, file: Path, sha256: str) -> None:
    part, note = file.with_name(".part"), file.with_name(".version")
    try:
        transfer = _receive(url, part, note, file.name)
    except ObjectChanged:
        note.unlink(missing_ok=True)
        transfer = _receive(url, part, note, file.name)
    note.unlink(missing_ok=True)
    if sha256:
        problem = _wrong_checksum(part, sha256)
    else:
        problem = _wrong_content(part, file.suffix.lower(), transfer.shows_cuts)
    if problem:
        part.unlink()
        raise Failed(problem)
    sync(part)
    part.chmod(0o444)
    part.replace(file)
    echo(f"downloaded {file}")


def _receive(url: str, part: Path, note: Path, name: str) -> Transfer:
    transfer = Transfer(url, Version())
    with suppress(FileNotFoundError, msgspec.DecodeError):
        if (earlier := msgspec.json.decode(note.read_bytes(), type=Version)).validator:
            transfer = Transfer(url, earlier, part.stat().st_size)
    if not transfer.offset:
        part.unlink(missing_ok=True)
    chunks = transfer.chunks()
    first = next(chunks, b"")  # only now is the size known
    note.write_bytes(msgspec.json.encode(transfer.version))
    with part.open("ab") as out, progress(f"downloading {name}", transfer.version.size) as update:
        out.write(first)
        for chunk in chunks:
            out.write(chunk)
            update(transfer.offset, f"{transfer.offset / 1e6:,.0f} MB")
    return transfer


def _wrong_checksum(part: Path, expected: str) -> str | None:
    with part.open("rb") as stream:
        found = hashlib.file_digest(stream, "sha256").hexdigest()
    return None if found == expected else f"its SHA-256 is {found}, not {expected}"


def _wrong_content(part: Path, suffix: str, shows_cuts: bool) -> str | None:
    """Returns what is wrong, if anything: hosts send their error and login pages as a success."""
    with part.open("rb") as stream:
        head = stream.read(1024)
    if _MARKUP.match(head) and suffix not in _MARKUP_FILES:
        return "the server sent a web page instead of the file"
    if not head:
        return "the server sent an empty file"
    if not head.startswith(_SIGNATURES.get(suffix, b"")):
        return f"what the server sent is not a {suffix} file"
    if shows_cuts or _is_whole_archive(part, head):
        return None
    return "it may be cut short, as the server gave no length; add #sha256=... to the URL"


def _is_whole_archive(part: Path, head: bytes) -> bool:
    if head.startswith(_SIGNATURES[".gz"]):
        with suppress(EOFError, gzip.BadGzipFile, zlib.error), gzip.open(part) as stream:
            stream.seek(0, os.SEEK_END)
            return True
    return zipfile.is_zipfile(part)
