"""Objects at s3:// and gs:// URLs, through fsspec."""

from collections.abc import Generator, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing, contextmanager
from typing import Any

from runner.errors import Failed, Refused
from runner.inputs.replies import Changed, Flaky, Reply, Unreachable, Version

BLOCK = 16 << 20


def look_up(url: str) -> Version:
    """Raises `IsADirectoryError` for a prefix that has objects below it."""
    store = _store(url)
    with _explained():
        info = store.info(url)
    if info["type"] == "directory":
        raise IsADirectoryError
    return _version(info)


def matches(pattern: str) -> dict[str, Version]:
    store, scheme = _store(pattern), pattern.partition("://")[0]
    with _explained():
        found = store.glob(pattern, detail=True)
    return {
        f"{scheme}://{path}": _version(info)
        for path, info in found.items()
        # Consoles make an empty object that ends in a slash for each "folder".
        if info["type"] == "file" and not path.endswith("/")
    }


@contextmanager
def fetch(url: str, offset: int) -> Iterator[Reply]:
    version = look_up(url)
    with closing(_blocks(url, version, offset)) as blocks:
        yield Reply(version, offset, blocks)


def _blocks(url: str, version: Version, offset: int) -> Generator[bytes, None, None]:
    """The next block is on its way while the task works on this one."""
    with ThreadPoolExecutor(1) as ahead:
        coming: list[Future[bytes]] = []
        for start in range(offset, version.size or 0, BLOCK):
            coming.append(ahead.submit(_block, url, version, start))
            if len(coming) > 1:
                yield coming.pop(0).result()
        yield from (block.result() for block in coming)


def _block(url: str, version: Version, start: int) -> bytes:
    end = min(start + BLOCK, version.size or 0)
    with _explained():
        block: bytes = _store(url).cat_file(url, start=start, end=end)
    # fsspec has no conditional read that all stores share, so ask afterwards.
    if look_up(url).contradicts(version):
        raise Changed
    if len(block) != end - start:
        raise Flaky("the connection dropped")
    return block


def _store(url: str) -> Any:
    scheme, _, path = url.partition("://")
    if "@" in path.partition("/")[0]:
        raise Refused(f"give credentials for {scheme}:// in the environment, not in the URL")
    try:
        import fsspec

        with _explained():
            return fsspec.filesystem(scheme, use_listings_cache=False)
    except ImportError:
        raise Refused(
            f"{scheme}:// needs an extra: pip install 'hydra-task-runner[{scheme}]'"
        ) from None


def _version(info: dict[str, Any]) -> Version:
    etag = (info.get("ETag") or info.get("etag") or "").strip('"')
    return Version(int(info["size"]), etag or None)


@contextmanager
def _explained() -> Iterator[None]:
    """Each store's library has errors of its own, and their text may quote a key: only the type
    of one is passed on."""
    try:
        yield
    except ImportError:
        raise
    except FileNotFoundError:
        raise Failed("the store has no such object (404); check the URL") from None
    except Exception as error:
        # The second is how gcsfs says it.
        if isinstance(error, PermissionError) or str(error).startswith("Forbidden"):
            raise Failed("the store denied access (403); check the credentials") from None
        kind = type(error).__name__
        if "Credentials" in kind:
            raise Refused(
                "found no credentials for the store; set them as for its own tools, "
                "or FSSPEC_S3_ANON=true for a public S3 bucket"
            ) from None
        if "Connect" in kind:
            raise Unreachable(f"no answer from the store ({kind})") from None
        raise Flaky(f"the store failed ({kind})") from None
