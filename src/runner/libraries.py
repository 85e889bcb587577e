"""What is installed: the version of a library, and the fingerprint of a package's source."""

import json
import os
from collections.abc import Iterator
from importlib import metadata, util
from pathlib import Path

import xxhash


def version_of(library: metadata.Distribution) -> str:
    """With the commit or the source's fingerprint, where the code can change under one number."""
    origin = json.loads(library.read_text("direct_url.json") or "{}")
    if commit := origin.get("vcs_info", {}).get("commit_id"):
        return f"{library.version}+commit.{commit[:12]}"
    if not origin.get("dir_info", {}).get("editable"):
        return library.version
    names = (library.read_text("top_level.txt") or library.name.lower().replace("-", "_")).split()
    sources = [source_fingerprint(name)[:12] for name in names if util.find_spec(name)]
    return "+source.".join([library.version, *sources])


def source_fingerprint(module: str) -> str:
    """Of every file in the top-level package of `module`, wherever that is installed."""
    hasher = xxhash.xxh3_128()
    for name, path in sorted(_source_files(module.partition(".")[0])):
        hasher.update(f"{name!a},".encode() + xxhash.xxh3_128_digest(path.read_bytes()))
    return hasher.hexdigest()


def _source_files(package: str) -> Iterator[tuple[str, Path]]:
    if (spec := util.find_spec(package)) is None:
        raise ModuleNotFoundError(f"No module named {package!r}")
    if spec.submodule_search_locations is None:
        yield "", Path(spec.origin or "")
    for root in spec.submodule_search_locations or ():
        for folder, folders, names in os.walk(root):
            folders[:] = filter(_is_source, folders)
            for name in filter(_is_source, names):
                yield f"{folder[len(root) :]}/{name}", Path(folder, name)


def _is_source(name: str) -> bool:
    return not name.startswith((".", "#", "__pycache__")) and not name.endswith("~")
