"""The shared memory into which the preloaded library notes accesses, and how it gets loaded.

The layout is `struct region` in observer.c: a header, a table of what has been noted, and a ring of
events. Pages take memory only while they hold something.
"""

import mmap
import os
import resource
import struct
import sys
from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import cache
from pathlib import Path

from runner import variables
from runner.observer.accesses import Access

LIBRARY = Path(__file__).with_name("observer.so.1")
_HEAD, _TAIL, _LOST, _EPOCH = range(4)
_RING_START, _RING = 4096 + 8 * (1 << 22), 1 << 28
_EVENT, _ALIGN = struct.Struct("=QqqqQHcc?3x"), 64
_LEAST_ADDRESS_SPACE = 8 * _RING
_BATCH = 1 << 20
_ENCODING = sys.getfilesystemencoding()


class Region:
    def __init__(self) -> None:
        """Raises `OSError` where the system has no room for it."""
        self._descriptor = os.memfd_create("runner-observer")
        try:
            os.ftruncate(self._descriptor, _RING_START + _RING)
            self._memory = mmap.mmap(self._descriptor, 0)
            # In a container that has its host's /proc, the number there isn't `os.getpid()`.
            self.address = f"/proc/{Path('/proc/self').readlink()}/fd/{self._descriptor}"
        except OSError:
            os.close(self._descriptor)
            raise
        self._header = memoryview(self._memory)[:32].cast("Q")
        self._freed = self._cleared = 0

    @property
    def has_lost(self) -> bool:
        """Whether the ring was ever full, so that an access went unnoted."""
        return bool(self._header[_LOST])

    def forget(self) -> None:
        """Has each path noted again when it is next touched."""
        self._header[_EPOCH] += 1
        if self._freed > self._cleared:  # Now and then, or the table would fill with old epochs.
            self._cleared = self._freed
            with suppress(OSError):
                self._memory.madvise(mmap.MADV_REMOVE, 4096, _RING_START - 4096)

    def drain(self, is_last: bool = False) -> Iterator[Access]:
        """Yields what has been noted since the last call."""
        memory, place, head = self._memory, self._header[_TAIL], self._header[_HEAD]
        while place < head:
            start = _RING_START + place % _RING
            mark, size, mtime, ctime, inode, length, kind, type_, is_relative = _EVENT.unpack_from(
                memory, start
            )
            if mark != place + 1:
                if not is_last and head - place < _RING // 2:
                    break
                place += _ALIGN  # Its writer was killed, and never used the file.
                continue
            path = memory[(start := start + _EVENT.size) : start + length]
            if len(path) < length:
                path += memory[_RING_START : _RING_START + length - len(path)]
            place += -(-(_EVENT.size + length) // _ALIGN) * _ALIGN
            if place - self._freed >= _BATCH:
                self._free(place)
            text = path.decode(_ENCODING, "surrogateescape")
            yield Access(
                kind.decode(), text, type_.decode(), size, mtime, ctime, inode, is_relative
            )
        self._header[_TAIL] = place

    def close(self) -> None:
        self._header.release()
        self._memory.close()
        os.close(self._descriptor)

    def _free(self, place: int) -> None:
        while place - self._freed >= _BATCH:
            # Before writers may come round to it, or new events would go with the old.
            if self._header[_HEAD] - self._freed < _RING // 2:
                with suppress(OSError):
                    self._memory.madvise(
                        mmap.MADV_REMOVE, _RING_START + self._freed % _RING, _BATCH
                    )
            self._freed += _BATCH
        self._header[_TAIL] = place


def preloading(environment: Mapping[str, str] = os.environ) -> dict[str, str]:
    """Returns the variables that load the library into a process; none if it can't be loaded."""
    library, preloaded = _loadable()[0], environment.get("LD_PRELOAD", "")
    if not library or library in preloaded:
        return {"LD_PRELOAD": preloaded} if library else {}
    # AddressSanitizer ends a program in which it doesn't come first.
    sanitizer = ["verify_asan_link_order=0", *filter(None, [environment.get("ASAN_OPTIONS")])]
    return {"LD_PRELOAD": f"{preloaded} {library}".strip(), "ASAN_OPTIONS": ":".join(sanitizer)}


def open_region() -> tuple[Region | None, str]:
    """Returns a region, or else why the library can't be used on this Linux."""
    library, reason = _loadable()
    if library and 0 <= resource.getrlimit(resource.RLIMIT_AS)[0] < _LEAST_ADDRESS_SPACE:
        return None, "`ulimit -v` is under 2 GB, which leaves it no room"
    try:
        return Region() if library else None, reason
    except OSError as error:
        return None, f"it gets no shared memory ({error.strerror})"


def observing(
    region: Region | None, observe: bool, environment: Mapping[str, str] = os.environ
) -> dict[str, str]:
    """Returns the variables that have a process observed, into this region if there is one."""
    if region:
        return {**preloading(environment), variables.OBSERVER: region.address}
    return {variables.OBSERVER: variables.FALLBACK if observe else ""}


@cache
def _loadable() -> tuple[str, str]:
    """Returns the library's path as LD_PRELOAD takes it, or else why there is none."""
    if sys.platform != "linux":
        return "", ""
    if not LIBRARY.exists():
        return "", "runner was installed without it; install runner again where `cc` works"
    import ctypes

    try:
        path = _plain_path() if {" ", ":"} & {*str(LIBRARY)} else LIBRARY
        ctypes.CDLL(str(path))  # or the dynamic loader would complain in every process
    except OSError as error:
        return "", f"it can't be loaded ({error})"
    return str(path), ""


def _plain_path() -> Path:
    """Returns a link to the library, since LD_PRELOAD splits its value at spaces and colons."""
    import zlib

    import platformdirs

    folder = platformdirs.user_cache_path("runner", ensure_exists=True)
    link = folder / f"observer-{zlib.crc32(os.fsencode(LIBRARY)):x}.so"
    if {" ", ":"} & {*str(link)}:
        raise OSError(f"{LIBRARY} and {folder} both have a space or a colon")
    with suppress(FileExistsError):
        link.symlink_to(LIBRARY)
    return link
