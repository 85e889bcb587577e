"""Inputs on web servers and in buckets: the objects that URLs name, each with its size and ETag."""

import re
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import IO
from urllib.parse import unquote

from runner.errors import Failed, Refused
from runner.inputs import buckets
from runner.inputs.file import File
from runner.inputs.patterns import expand
from runner.inputs.stamps import Basis, Stamp
from runner.inputs.stores import Unreachable, Version, retry
from runner.inputs.transfer import open_url, store_of
from runner.progress import progress

_AT_ONCE = 32
_WILDCARD = re.compile(r"[*?\[]")


@dataclass(frozen=True)
class _Found:
    files: list[File]
    error: Failed | None = None


def find_files(specs: Sequence[str]) -> Iterator[File]:
    """Yields the objects, and refuses only an input of which nothing can be read.

    One that is missing or denied fails by name when it is opened, so that the others get done.
    """
    wanted = [(url, spec) for spec in specs for url in expand(spec)]
    found = [_find(*wanted[0])]
    # Asking a dead server for each of thousands of shards would take hours.
    if not isinstance(found[0].error, Unreachable):
        found += _find_all(wanted[1:])
    if all(each.error for each in found):
        raise Refused(f"can't read {wanted[0][0]}: {found[0].error}")
    for each in found:
        yield from each.files


def open_file(file: File) -> AbstractContextManager[IO[bytes]]:
    etag = file.stamp and Stamp.parse(file.stamp).value
    return open_url(file.location, Version(file.size, etag))


def name_in(url: str, root: str = "") -> str:
    """Returns the object's path below `root`; by default, its base name."""
    path = _without_query(url)
    name = path.removeprefix(root) if root and path.startswith(root) else path.rpartition("/")[2]
    return unquote(name) if _is_web(url) else name


def _find_all(wanted: Sequence[tuple[str, str]]) -> list[_Found]:
    found: list[_Found] = []
    threads = ThreadPoolExecutor(_AT_ONCE)
    try:
        with progress("looking up", len(wanted)) as update:
            for each in threads.map(lambda pair: _find(*pair), wanted):
                found.append(each)
                update(len(found))
    finally:
        threads.shutdown(wait=False, cancel_futures=True)
    return found


def _find(url: str, spec: str) -> _Found:
    store, root = store_of(url), _root(spec)
    if _is_web(url) and "*" in _without_query(url):
        raise Refused(f"{url}: a web server can't be listed; use braces, as in {{0..9}}.tar")
    if "#sha256=" in url:
        raise Refused(f"{url}: this input is streamed, so #sha256= can't be checked")
    if not _is_web(url) and _WILDCARD.search(url):
        return _Found(_list(url, root, listed=False))
    try:
        return _Found([_file(url, root, retry(store.look_up, url))])
    except IsADirectoryError:
        folder = f"{url.rstrip('/')}/"
        return _Found(_list(f"{folder}**", folder if url == spec else root, listed=True))
    except Failed as error:
        return _Found([_file(url, root, Version())], error)


def _list(pattern: str, root: str, listed: bool) -> list[File]:
    try:
        matches = retry(buckets.matches, pattern)
    except Failed as error:
        raise Refused(f"can't list {pattern}: {error}") from None
    files = [_file(url, root, version, listed) for url, version in matches.items()]
    if not (visible := [file for file in files if "/." not in f"/{file.name}"]):
        raise Refused(f"nothing matches {pattern}; check the pattern")
    return visible


def _file(url: str, root: str, version: Version, listed: bool = False) -> File:
    stamp = version.etag and str(Stamp(Basis.ETAG, version.etag))
    return File(url, name_in(url, root), version.size, stamp, listed)


def _root(spec: str) -> str:
    """Returns the folder before the first brace or wildcard."""
    fixed = re.split(r"[{*?\[]", _without_query(spec))[0]
    return fixed[: fixed.rfind("/") + 1]


def _without_query(url: str) -> str:
    return re.split("[?#]", url)[0] if _is_web(url) else url


def _is_web(url: str) -> bool:
    return url.startswith("http")
