"""Objects at s3:// and gs:// URLs, through fsspec."""

import re
from collections.abc import Generator, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing, contextmanager
from typing import Any

from runner.errors import Failed, Refused
from runner.inputs.stores import ObjectChanged, Reply, TransientError, Unreachable, Version

BLOCK = 16 << 20

# In the names and texts of botocore's, google-auth's and gcsfs's errors.
_EXPIRED = re.compile(
    r"ExpiredToken|InvalidToken|RefreshError|Reauth|SSOToken|TokenRe(?:fresh|trieval)"
    r"|(?:has|have|is|are|still) expired|invalid_grant|Invalid Credentials|^HttpError.*, 401$"
)


def look_up(url: str) -> Version:
    """Returns an object's version. Raises `IsADirectoryError` for a prefix with objects below."""
    store = _store(url)
    with translating_errors():
        info = store.info(url)
    if info["type"] == "directory":
        raise IsADirectoryError
    return _version(info)


def matches(pattern: str) -> dict[str, Version]:
    store, scheme = _store(pattern), pattern.partition("://")[0]
    with translating_errors():
        found = store.glob(pattern, detail=True)
    return {
        f"{scheme}://{path}": _version(info)
        for path, info in found.items()
        # Consoles make an empty object that ends in a slash for each "folder".
        if info["type"] == "file" and not path.endswith("/")
    }


@contextmanager
def fetch(url: str, offset: int, validator: str | None) -> Iterator[Reply]:
    version = look_up(url)
    with closing(_blocks(url, version, offset)) as blocks:
        yield Reply(version, offset, blocks)


def _blocks(url: str, version: Version, offset: int) -> Generator[bytes, None, None]:
    """Yields the object in blocks, and fetches the next while the task works on this one."""
    with ThreadPoolExecutor(1) as ahead:
        coming: list[Future[bytes]] = []
        for start in range(offset, version.size or 0, BLOCK):
            coming.append(ahead.submit(_block, url, version, start))
            if len(coming) > 1:
                yield coming.pop(0).result()
        yield from (block.result() for block in coming)


def _block(url: str, version: Version, start: int) -> bytes:
    end = min(start + BLOCK, version.size or 0)
    with translating_errors():
        block: bytes = _store(url).cat_file(url, start=start, end=end)
    # fsspec has no conditional read that all stores share, so ask afterwards.
    if look_up(url).contradicts(version):
        raise ObjectChanged
    if len(block) != end - start:
        raise TransientError("the connection dropped")
    return block


def _store(url: str) -> Any:
    scheme, _, path = url.partition("://")
    if "@" in path.partition("/")[0]:
        raise Refused(f"give credentials for {scheme}:// in the environment, not in the URL")
    try:
        import fsspec

        with translating_errors():
            return fsspec.filesystem(scheme, use_listings_cache=False)
    except ImportError:
        raise Refused(
            f"{scheme}:// needs an extra: pip install 'hydra-task-runner[{scheme}]'"
        ) from None


def _version(info: dict[str, Any]) -> Version:
    etag = (info.get("ETag") or info.get("etag") or "").strip('"')
    return Version(int(info["size"]), etag or None, validator=etag or None)


@contextmanager
def translating_errors() -> Iterator[None]:
    """Turns a store library's errors into ours, without their text, which may quote a key."""
    try:
        yield
    except ImportError:
        raise
    except FileNotFoundError:
        raise Failed("the store has no such object (404); check the URL") from None
    except Exception as error:
        if _EXPIRED.search(f"{type(error).__name__}: {error} {error.__cause__ or ''}".strip()):
            raise Failed("the credentials for the store have expired; renew them") from None
        if "Bad Request" in str(error):  # all that S3's reply to a HEAD says of an expired token
            raise Failed(
                "the store refused the request (400); check whether the credentials have expired"
            ) from None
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
        raise TransientError(f"the store failed ({kind})") from None
