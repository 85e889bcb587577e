"""The libraries on an import path, which may be another interpreter's."""

import json
import os
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from urllib.parse import unquote, urlsplit

from runner.libraries.installed import DISTRIBUTION, METADATA, canonical


def requirements_at(path: Sequence[str], python: str) -> str:
    """Lists them as `pip install -r` takes them, with git commits and without credentials."""
    lines: dict[str, str] = {}
    for name, version, folder in _installed(path):
        line = _from_url(name, folder) or f"{name}=={version}"
        # No index has runner, and a package of its name there would be a stranger's.
        lines.setdefault(name, f"# {line}" if line.startswith(f"{DISTRIBUTION}==") else line)
    return "".join(f"{line}\n" for line in [f"# Python {python}", *map(lines.get, sorted(lines))])


def listed_in(requirements: str) -> dict[str, str]:
    """Returns each library's version or address, and Python's, from what `requirements_at` gave."""
    lines = requirements.replace("# Python ", "python==", 1)
    return dict(re.findall(r"(?m)^([\w-]+)(?:==| @ )(.+)$", lines))


def _installed(path: Sequence[str]) -> Iterator[tuple[str, str, str]]:
    for folder in filter(None, path):
        with suppress(OSError):
            for match in filter(None, map(METADATA.fullmatch, os.listdir(folder))):  # noqa: PTH208
                yield canonical(match[1]), match[2], f"{folder}/{match[0]}"


def _from_url(name: str, metadata: str) -> str | None:
    try:
        origin = json.loads(Path(metadata, "direct_url.json").read_bytes())
        url = urlsplit(origin["url"])
    except (OSError, ValueError, KeyError):
        return None
    if url.scheme == "file" and not Path(unquote(url.path)).exists():
        return None  # such as the folder in which conda built it
    host = url.netloc if url.netloc.startswith("git@") else url.netloc.rpartition("@")[2]
    address = f"{url.scheme}://{host}{url.path}"
    if vcs := origin.get("vcs_info"):
        address = f"{vcs['vcs']}+{address}@{vcs['commit_id']}"
    address += f"#subdirectory={origin['subdirectory']}" if "subdirectory" in origin else ""
    return f"-e {address}" if origin.get("dir_info", {}).get("editable") else f"{name} @ {address}"
