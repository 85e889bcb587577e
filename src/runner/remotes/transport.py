"""Objects under keys, in a folder or behind an fsspec URL. A key never shows half of one."""

import os
import re
import stat
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, Protocol, TypeVar

from runner.errors import Refused
from runner.inputs.buckets import translating_errors
from runner.inputs.stores import retry
from runner.masking import mask
from runner.storage.directory import make_folder

T = TypeVar("T")
Chunks = Callable[[], Iterable[bytes]]
"""Gives an object's bytes, from the start at each try. An error in it leaves the key as it was."""

_DRAFTS = "drafts"
_ABANDONED_S = 86400
_CHUNK = 1 << 18
_BLOCK = 8 << 20
_MOST_BLOCKS = 9000
"""S3 takes an object in up to 10,000 parts."""
_EXTRAS = {"s3": "s3", "s3a": "s3", "gs": "gs", "gcs": "gs"}
"""The stores that show an object only once it is committed, and the extra that each needs."""


class Transport(Protocol):
    name: str
    """Where it is, without credentials."""
    threads: int

    def sizes(self, folder: str) -> dict[str, int]:
        """Returns the size of each object below a folder, by the rest of its key."""

    def size(self, key: str) -> int | None: ...

    def read(self, key: str, limit: int) -> Iterator[bytes]:
        """Yields up to `limit` of an object's bytes, or raises `FileNotFoundError`."""

    def write(self, key: str, chunks: Chunks, size: int) -> None: ...


def open_transport(location: str) -> Transport:
    if "://" in location and not location.startswith("file://"):
        return Url(location)
    folder = os.path.abspath(os.path.expanduser(location.removeprefix("file://")))
    if os.path.isfile(folder):
        raise Refused(f"{folder} is a file; a remote is a folder or a URL")
    return Folder(folder)


def read_file(path: str, limit: int) -> Iterator[bytes]:
    descriptor = os.open(path, os.O_RDONLY | os.O_NONBLOCK)  # A pipe mustn't make it wait.
    try:
        if not stat.S_ISREG(os.fstat(descriptor).st_mode):
            raise FileNotFoundError(path)
        while limit > 0 and (chunk := os.read(descriptor, min(limit, _CHUNK))):
            limit -= len(chunk)
            yield chunk
    finally:
        os.close(descriptor)


class Folder:
    threads = 4

    def __init__(self, top: str) -> None:
        self.name = top
        self._folders: set[str] = set()

    def sizes(self, folder: str) -> dict[str, int]:
        top, sizes = f"{self.name}/{folder}/", {}
        for parent, _, names in os.walk(top, onerror=_raise_unless_missing):
            for path in (os.path.join(parent, name) for name in names):
                with suppress(FileNotFoundError):
                    sizes[path.removeprefix(top)] = os.stat(path).st_size
        return sizes

    def size(self, key: str) -> int | None:
        with suppress(FileNotFoundError, NotADirectoryError):
            return os.stat(f"{self.name}/{key}").st_size
        return None

    def read(self, key: str, limit: int) -> Iterator[bytes]:
        return read_file(f"{self.name}/{key}", limit)

    def write(self, key: str, chunks: Chunks, size: int) -> None:
        self._make(_DRAFTS)
        self._make(os.path.dirname(key))
        draft = f"{self.name}/{_DRAFTS}/{os.urandom(12).hex()}"
        try:
            with open(draft, "xb") as stream:
                stream.writelines(chunks())
            os.replace(draft, f"{self.name}/{key}")
        except BaseException:
            with suppress(OSError):
                os.unlink(draft)
            raise

    def _make(self, folder: str) -> None:
        if folder in self._folders:
            return
        if folder:
            self._make(os.path.dirname(folder))
        make_folder(path := Path(self.name, folder))
        self._folders.add(folder)
        for draft in path.iterdir() if folder == _DRAFTS and not path.is_symlink() else ():
            with suppress(OSError):  # What a killed push left.
                is_old = time.time() - draft.lstat().st_mtime > _ABANDONED_S
                if is_old and re.fullmatch("[0-9a-f]{24}", draft.name):
                    draft.unlink()


class Url:
    threads = 16

    def __init__(self, url: str) -> None:
        import fsspec

        self.name = mask(url).rstrip("/")
        scheme, _, rest = url.partition("://")
        self._commits = scheme in _EXTRAS
        # A secret key may have a slash, which hides the `@` from `mask`. No bucket has a colon.
        if self._commits and {":", "@"} & {*rest.partition("/")[0]}:
            raise Refused(f"give credentials for {scheme}:// in the environment, not in the URL")
        try:
            fsspec.get_filesystem_class(scheme.rpartition("::")[2])
        except ImportError as error:
            extra = f"pip install 'hydra-task-runner[{_EXTRAS.get(scheme)}]'"
            raise Refused(f"{scheme}:// needs more: {extra if self._commits else error}") from None
        except ValueError:
            raise Refused(f"fsspec knows no {scheme}://; check the remote's URL") from None
        with translating_errors():
            options = {"use_listings_cache": False, "skip_instance_cache": True}
            self._store, top = fsspec.core.url_to_fs(url, **options)
        if _EXTRAS.get(scheme) == "s3":
            self._store.retries = 1  # Its own would multiply ours and botocore's, to minutes.
        self._top = top.rstrip("/")
        self._has_answered = False

    def sizes(self, folder: str) -> dict[str, int]:
        top = f"{self._top}/{folder}/"
        found = self._ask(lambda: self._store.find(top, detail=True)) or {}
        return {path.removeprefix(top): info["size"] for path, info in found.items()}

    def size(self, key: str) -> int | None:
        info = self._ask(lambda: self._store.info(f"{self._top}/{key}"))
        return int(info["size"]) if info and info["type"] == "file" else None

    def read(self, key: str, limit: int) -> Iterator[bytes]:
        for start in range(0, limit, _BLOCK):
            end = min(start + _BLOCK, limit)
            if (block := self._block(key, start, end)) is None:
                raise FileNotFoundError(key)
            yield block[: end - start]
            if len(block) < end - start:
                return

    def write(self, key: str, chunks: Chunks, size: int) -> None:
        path = f"{self._top}/{key}"
        target = path if self._commits else f"{self._top}/{_DRAFTS}/{os.urandom(12).hex()}"
        if not self._commits:
            for folder in map(os.path.dirname, (path, target)):
                self._ask(lambda folder=folder: self._store.makedirs(folder, exist_ok=True))  # type: ignore[misc]
        retry(lambda _: self._send(target, chunks, size), self.name)
        if not self._commits:
            self._ask(lambda: self._store.mv(target, path), may_be_missing=False)

    def _block(self, key: str, start: int, end: int) -> bytes | None:
        def fetch() -> bytes:
            try:
                return bytes(self._store.cat_file(f"{self._top}/{key}", start=start, end=end))
            except OSError:
                # Stores refuse a range that starts past the end, each in its own words.
                if self._store.size(f"{self._top}/{key}") <= start:
                    return b""
                raise

        return self._ask(fetch)

    def _send(self, path: str, chunks: Chunks, size: int) -> None:
        if size <= _BLOCK:
            data = b"".join(chunks())
            with translating_errors():
                self._store.pipe_file(path, data)
            return
        with self._uploading(path, max(_BLOCK, size // _MOST_BLOCKS)) as stream:
            for chunk in chunks():
                with translating_errors():
                    stream.write(chunk)

    @contextmanager
    def _uploading(self, path: str, block_size: int) -> Iterator[Any]:
        """Closing a stream would otherwise commit as much as it has been given."""
        options = {"autocommit": False} if self._commits else {}
        with translating_errors():
            stream = self._store.open(path, "wb", block_size=block_size, **options)
        try:
            yield stream
            with translating_errors():
                stream.close()
                if self._commits:
                    stream.commit()
        except BaseException:
            with suppress(Exception):
                stream.closed = True  # so that it sends nothing more when it is collected
                stream.discard()
            raise

    def _ask(self, request: Callable[[], T], may_be_missing: bool = True) -> T | None:
        """Makes a request. It is repeated only if the store has been seen to be there."""

        def once(_: str) -> T | None:
            with translating_errors(), suppress(*[FileNotFoundError] * may_be_missing):
                return request()
            return None

        answer = retry(once, self.name) if self._has_answered else once(self.name)
        self._has_answered = True
        return answer


def _raise_unless_missing(error: OSError) -> None:
    if not isinstance(error, FileNotFoundError):
        raise error
