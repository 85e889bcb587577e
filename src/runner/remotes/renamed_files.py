"""Rewrites the files of a pulled run that refer to other runs, for their names in this root."""

import io
import json
import re
from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path
from typing import Any

import msgspec
import yaml

from runner.config.quoting import path_literal
from runner.config.stored import as_yaml
from runner.remotes.layout import REFERENCE, Damaged, Reference, Stored, names_in, record_file
from runner.remotes.references import Renaming
from runner.storage.catalog import STEP
from runner.storage.files import write_atomically
from runner.storage.pulled import Pulled
from runner.storage.store import load
from runner.storage.sweep import Sweep
from runner.traces.trace import Content, SourceMachine, Trace, split

Rewrite = Callable[[bytes, Renaming], bytes]

_Contents = dict[str, Content]
_PLAIN_PATH = re.compile(r"[\w./-]*", re.ASCII)


def rewrites_for(stored: Stored) -> dict[str, Rewrite]:
    """Returns what renames the runs in each file that may name any, other than the record."""
    if isinstance(stored, Sweep):
        return {"summary.csv": _table, "report.html": _table}
    trace = {stored.trace: _trace} if stored.trace else {}
    return {"config.yaml": _config, STEP: _step_key, **trace}


def name_late_arrivals(run: Path, here: Mapping[str, Path]) -> None:
    """Has a pulled run name its sweep or its baseline, if that has come since."""
    if not (pulled := Pulled.read(run)):
        return
    absent = filter(None, map(REFERENCE.fullmatch, names_in(load(run))))
    marks = {each[0]: each[3] for each in absent if each[3] in here}
    references = [Reference(n, mark, [f"{pulled.outputs}/{n}"]) for n, mark in marks.items()]
    renaming = Renaming(references, here, Path(pulled.outputs))
    # The record last, since it tells the next pull that this is done.
    for name, rewrite in {"config.yaml": _config, record_file(run.parent.name): _record}.items():
        if references and (file := run / name).exists():
            data = rewritten(name, partial(rewrite, file.read_bytes(), renaming))
            write_atomically(file, data.decode())


def renamed_record(fields: dict[str, Any], renaming: Renaming) -> bytes:
    renamed = renaming.values(fields) | {"task": fields["task"]}
    inputs = zip(fields.get("inputs", {}).values(), renamed.get("inputs", {}).values(), strict=True)
    for before, after in inputs:
        for then, now in zip(before["runs"], after["runs"], strict=True):
            now["run"] = renaming.name(then["run"], then["path"])
    if (program := fields.get("program")) and program["kind"] != "command":
        renamed["program"]["overrides"] = [_override(e, renaming) for e in program["overrides"]]
    return (json.dumps(renamed, indent=2) + "\n").encode()


def _record(data: bytes, renaming: Renaming) -> bytes:
    return renamed_record(json.loads(data), renaming)


def _config(data: bytes, renaming: Renaming) -> bytes:
    if renaming.text(text := data.decode()) == text:
        return data
    if any(isinstance(token, yaml.AliasToken) for token in yaml.scan(text)):
        raise ValueError("it has an alias")  # which may stand for a billion values
    return as_yaml(renaming.values(yaml.safe_load(text))).encode()


def _override(override: str, renaming: Renaming) -> str:
    """Quotes a path that has come to hold what Hydra's grammar would mangle."""
    key, _, value = override.partition("=")
    renamed = renaming.text(value)
    if _PLAIN_PATH.fullmatch(value) and not _PLAIN_PATH.fullmatch(renamed):
        return f"{key}={path_literal(renamed)}"
    return renaming.text(override)


def _table(data: bytes, renaming: Renaming) -> bytes:
    return renaming.text(data.decode(), with_paths=False).encode()


def _step_key(data: bytes, renaming: Renaming) -> bytes:
    key = json.loads(data)
    key["runs"] = [[reference, renaming.path(path)] for reference, path in key["runs"]]
    return json.dumps(key).encode()


def _trace(data: bytes, renaming: Renaming) -> bytes:
    if not (trace := Trace.parse(io.BytesIO(data))):
        return data  # It is the same as none, here as where it was made.
    source = trace.source or SourceMachine("", None)
    spelt: dict[str, str] = {}

    def moved(name: str) -> str:
        for then, now in renaming.runs_above(name):
            spelt.setdefault(now, source.spelt.get(then, then))
        return renaming.path(name)

    copy = trace.without_files()
    kinds: dict[str, Any] = {"read": _Contents, "written": _Contents, "looked_up": dict[str, int]}
    for part, kind in kinds.items():
        for folder, files in getattr(trace, part).folders():
            now = moved(folder)
            for name, value in msgspec.convert(files, kind).items():
                is_run = name[:1] == "v" and now == folder
                getattr(copy, part).add(
                    *(split(moved(now + name)) if is_run else (now, name)), value
                )
    for part in ("listings", "patterns", "unread", "no_modules"):
        setattr(copy, part, {moved(name): value for name, value in getattr(trace, part).items()})
    copy.links = {moved(name): moved(target) for name, target in trace.links.items()}
    copy.transient = list(map(moved, trace.transient))
    copy.source = SourceMachine(source.home, source.environment, spelt)
    return b"".join(copy.text())


def rewritten(name: str, rewrite: Callable[[], bytes]) -> bytes:
    try:
        return rewrite()
    except (ValueError, TypeError, KeyError, AttributeError, RecursionError, yaml.YAMLError) as e:
        raise Damaged(f"{name} is damaged ({' '.join(str(e).split())})") from None
