"""A remote: reads and writes each piece of the layout."""

import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, nullcontext, suppress
from functools import cached_property
from pathlib import Path
from typing import TypeVar

import xxhash

from runner.errors import Failed, Refused, describe
from runner.inputs.stores import TransientError
from runner.remotes.layout import (
    ADDRESS,
    FORMAT,
    Content,
    Damaged,
    Entry,
    Listing,
    Note,
    PushedStep,
    RunAddress,
    decoded,
    encoded,
)
from runner.remotes.transport import Chunks, open_transport
from runner.storage.directory import group_writable

T = TypeVar("T")
R = TypeVar("R")

MARKER = "runner-remote.json"
MOST_DOCUMENT_BYTES = 1 << 30
"""Of a record, a trace or a list of files, which has about seven million of them at this size."""
_CLEARING_UP_S = 2
"""How long Ctrl-C waits for the next thread to remove its draft."""
_LIST_FROM = 8
"""With so many to look for in one of the 256 folders, listing it takes fewer requests."""


class Remote:
    def __init__(self, location: str) -> None:
        if not location:
            raise Refused("the remote is empty; is a shell variable unset?")
        self._transport = open_transport(location)
        self.name = self._transport.name
        self._entries: dict[RunAddress, Entry] = {}
        self._stopping = threading.Event()

    def check(self, may_create: bool = False) -> None:
        """Refuses a place that is no remote, or one of a later format."""
        try:
            if (data := self._read(MARKER, 1 << 16)) is None and may_create:
                self._write(MARKER, data := encoded({"format": FORMAT}))
        except (Refused, Failed) as error:
            raise type(error)(f"{self.name} can't be used: {error}") from None
        except OSError as error:
            raise Failed(f"{self.name} can't be used: {error.strerror}") from None
        if data is None:
            raise Refused(f"nothing has been pushed to {self.name}; check the name")
        found = decoded(data, dict[str, object], f"{self.name}/{MARKER}").get("format")
        if found != FORMAT:
            fault = f"has format {found} and this runner reads up to {FORMAT}"
            raise Refused(f"{self.name} {fault}; upgrade runner")

    @cached_property
    def addresses(self) -> dict[str, RunAddress]:
        """Every run and sweep, by its mark."""
        keys = sorted(self._transport.sizes("runs"), reverse=True)
        found = (ADDRESS.fullmatch(key[:-5]) for key in keys if key.endswith(".json"))
        return {each[3]: RunAddress(*each.groups()) for each in found if each}

    def entry(self, address: RunAddress) -> Entry:
        if address not in self._entries:
            if (data := self._read(key := f"runs/{address}.json")) is None:
                raise Damaged(f"{key} is missing from the remote")
            self._entries[address] = decoded(data, Entry, f"{key} on the remote")
        return self._entries[address]

    def prefetch(self, addresses: Iterable[RunAddress]) -> None:
        """Reads entries side by side. `entry` says what is wrong with one."""

        def fetch(address: RunAddress) -> None:
            with suppress(Damaged):
                self.entry(address)

        self.side_by_side(fetch, [each for each in addresses if each not in self._entries])

    def add(self, address: RunAddress, entry: Entry) -> None:
        self._write(f"runs/{address}.json", encoded(entry))
        self.addresses[address.mark] = address

    def listing(self, entry: Entry) -> Listing:
        what = "its list of files"
        listing = decoded(self.document(entry.listing, what), Listing, what)
        listing.check()
        return listing

    def lacking(self, contents: Iterable[Content]) -> set[Content]:
        """Returns those that it doesn't have. It needs no file for an empty one."""
        by_folder: dict[str, list[Content]] = {}
        for content in {each for each in contents if each.size}:
            by_folder.setdefault(_key_of(content).rpartition("/")[0], []).append(content)

        def look(folder: str) -> list[Content]:
            if len(wanted := by_folder[folder]) < _LIST_FROM:
                return [each for each in wanted if self._transport.size(_key_of(each)) != each.size]
            sizes = self._transport.sizes(folder)
            return [each for each in wanted if sizes.get(each.checksum[5:]) != each.size]

        return {each for found in self.side_by_side(look, list(by_folder)) for each in found}

    def send(self, content: Content, chunks: Chunks, fault: str) -> None:
        """Stores the bytes if they are this content, and otherwise raises `Damaged(fault)`."""
        self._transport.write(
            _key_of(content), lambda: self._checked(chunks(), content, fault), content.size
        )

    def receive(self, content: Content, what: str) -> Iterator[bytes]:
        """Yields the bytes, and raises `Damaged` after the last unless they are this content."""
        key = _key_of(content)
        chunks = self._transport.read(key, content.size) if content.size else ()
        try:
            yield from self._checked(chunks, content, f"{what} is damaged on the remote ({key})")
        except FileNotFoundError:
            raise Damaged(f"{what} is missing from the remote ({key})") from None

    def document(self, content: Content, what: str) -> bytes:
        if content.size > MOST_DOCUMENT_BYTES:
            raise Damaged(f"{what} is over {MOST_DOCUMENT_BYTES >> 30} GB")
        return b"".join(self.receive(content, what))

    def steps(self, program: str, arguments: str) -> Iterator[PushedStep]:
        """Yields, newest first, the runs of a step that has these digests."""
        folder = f"steps/{program}-{arguments}"
        for key in sorted(self._transport.sizes(folder), reverse=True):
            with suppress(Damaged):
                yield decoded(self._read(f"{folder}/{key}") or b"", PushedStep, key)

    def add_step(self, step: PushedStep, started: float) -> None:
        folder = f"steps/{step.key['program']}-{step.key['arguments']}"
        self._write(f"{folder}/{started * 1000:014.0f}.{step.address.mark}.json", encoded(step))

    def tags(self, tasks: Iterable[str]) -> dict[str, str]:
        """Returns the mark that each `TASK/TAG` of these tasks points to."""
        wanted = set(tasks)
        names = [key for key in self._transport.sizes("tags") if key.rpartition("/")[0] in wanted]
        marks = self.side_by_side(lambda name: self._read(f"tags/{name}", 64) or b"", names)
        return {n: m.decode(errors="replace").strip() for n, m in zip(names, marks, strict=True)}

    def set_tag(self, name: str, mark: str) -> None:
        self._write(f"tags/{name}", f"{mark}\n".encode())

    def notes(self, marks: Iterable[str]) -> dict[str, Note]:
        def fetch(mark: str) -> Note | None:
            with suppress(Damaged):
                return decoded(self._read(f"notes/{mark}.json", 1 << 20) or b"", Note, "a note")
            return None

        there = self._transport.sizes("notes")
        noted = [mark for mark in marks if f"{mark}.json" in there]
        notes = zip(noted, self.side_by_side(fetch, noted), strict=True)
        return {mark: note for mark, note in notes if note}

    def set_note(self, mark: str, note: Note) -> None:
        self._write(f"notes/{mark}.json", encoded(note))

    def side_by_side(self, work: Callable[[T], R], items: Sequence[T]) -> list[R]:
        """Returns each item's result. The first error, or Ctrl-C, stops the rest within a chunk."""
        results: dict[int, R] = {}
        errors: list[BaseException] = []
        waiting, ended = enumerate(items), threading.Semaphore(0)

        def take_turns() -> None:
            try:
                for place, item in waiting:
                    if self._stopping.is_set():
                        return
                    results[place] = work(item)
            except BaseException as error:
                errors.append(error)
                self._stopping.set()
            finally:
                ended.release()

        count = min(self._transport.threads, len(items))
        try:
            for _ in range(count):
                # Daemons, so that Ctrl-C needn't wait for a store that has gone silent.
                threading.Thread(target=take_turns, daemon=True).start()
            while count and ended.acquire():
                count -= 1
        except BaseException:
            self._stopping.set()
            while count and ended.acquire(timeout=_CLEARING_UP_S):
                count -= 1
            raise
        if errors:
            self._stopping.clear()
            raise errors[0]
        return [results[place] for place in range(len(items))]

    def _checked(self, chunks: Iterable[bytes], content: Content, fault: str) -> Iterator[bytes]:
        hasher, size = xxhash.xxh3_128(), 0
        for chunk in chunks:
            if self._stopping.is_set():
                raise InterruptedError
            hasher.update(chunk)
            size += len(chunk)
            yield chunk
        if (f"xxh3:{hasher.hexdigest()}", size) != content:
            raise Damaged(fault)

    def _read(self, key: str, limit: int = MOST_DOCUMENT_BYTES) -> bytes | None:
        with suppress(FileNotFoundError, NotADirectoryError):
            return b"".join(self._transport.read(key, limit))
        return None

    def _write(self, key: str, data: bytes) -> None:
        self._transport.write(key, lambda: [data], len(data))


@contextmanager
def opened(location: str, may_create: bool = False) -> Iterator[Remote]:
    """Yields a remote, and turns a fault of the store or of a disk into a message."""
    remote = Remote(location)
    # What a pull writes lies in the root, which a shared remote mustn't open to the group.
    with group_writable(Path(remote.name)) if may_create else nullcontext():
        remote.check(may_create)
        try:
            yield remote
        except TransientError as error:
            raise Failed(f"{remote.name}: {error}; the same command carries on") from None
        except PermissionError as error:
            raise Failed(f"{error.filename}: {error.strerror}; check who may use it") from None
        except OSError as error:
            raise Failed(describe(error)) from None


def _key_of(content: Content) -> str:
    return f"files/{content.checksum[5:7]}/{content.checksum[5:]}"
