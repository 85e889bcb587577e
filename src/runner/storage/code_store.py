"""The code that runs and sweeps keep. Each version of a file lies on the disk once.

.code/CHECKSUM       a file, of which each run's `code/` has a hard link
"""

import json
import os
import re
from contextlib import suppress
from pathlib import Path

import xxhash

from runner.masking import holds_credential
from runner.secrets import Secrets
from runner.storage.directory import make_folder
from runner.storage.files import link_or_copy, replacing

CODE = "code"
STORE = ".code"
_LONGEST_YAML = 100_000
_MAY_NAME_ONE = re.compile(r"(?i)key|token|secret|pass|pwd")


def keep(outputs: Path, file: Path, data: bytes, is_executable: bool) -> None:
    """Writes a read-only file, as a link to the same bytes in other runs where it can."""
    stored = outputs / STORE / (xxhash.xxh3_128_hexdigest(data) + ".x" * is_executable)
    file.parent.mkdir(parents=True, exist_ok=True)
    with suppress(OSError):
        if stored.read_bytes() == data:  # Someone may have forced an edit into a run's.
            link_or_copy(stored, file)
            return
    file.write_bytes(data)
    file.chmod(file.stat().st_mode & 0o444 | (0o111 if is_executable else 0))
    with suppress(OSError):
        make_folder(stored.parent)
        with replacing(stored) as draft:
            os.link(file, draft)


def has_credential(name: str, data: bytes, secrets: Secrets) -> bool:
    """Says whether a source holds one of these secrets, or one that the run had no use for."""
    text = data.decode(errors="replace")
    if holds_credential(text) or secrets.are_in(text):
        return True
    if not _MAY_NAME_ONE.search(text):
        return False
    (found := Secrets(names=secrets.names)).learn(_settings_in(name.lower(), text))
    return found.are_in(text)


def tidy(outputs: Path) -> None:
    """Removes the files that no run has any more."""
    for file in (outputs / STORE).glob("*") if not (outputs / STORE).is_symlink() else ():
        with suppress(OSError):
            if file.is_file() and file.stat().st_nlink == 1:
                file.unlink()


def _settings_in(name: str, text: str) -> object:
    """Returns a config's values, as far as those are quick to read."""
    import yaml

    with suppress(yaml.YAMLError, ValueError, RecursionError):
        if name.endswith(".json"):
            return json.loads(text)
        if name.endswith((".yaml", ".yml")) and len(text) < _LONGEST_YAML:
            # An alias may stand for a billion values.
            return yaml.load(re.sub(r"(?<=[\s\[{,])\*(?=\w)", "", text), yaml.BaseLoader)
    return None
