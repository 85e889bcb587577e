"""Files with a sample on each line: JSON Lines, and IMDB text."""

import io
import os
import tempfile
import weakref
from array import array
from bisect import bisect_right
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

import msgspec

from runner import File, Input, Refused
from runner_tasks.serving.feeds.lazy import MAX_INPUT_BYTES, LazySequence
from runner_tasks.serving.imdb import Review, vocabulary

MAX_DEPTH = 32

Parse = Callable[[File, str], dict[str, Any]]


def read_objects(source: Input) -> Sequence[dict[str, Any]]:
    """Returns the objects of JSON Lines files."""
    return _parsed(source, lambda _, line: _object(line))


def read_feed(source: Input, same_inputs: bool) -> Sequence[dict[str, Any]]:
    """Returns the objects, with the file's bytes for each value `{"file": PATH}`."""
    lines = _parsed(source, _with_paths, same_inputs)

    def sample(index: int) -> dict[str, Any]:
        return {k: v.read_bytes() if isinstance(v, Path) else v for k, v in lines[index].items()}

    return LazySequence(len(lines), sample)


def read_reviews(source: Input, vocab: Input) -> Sequence[dict[str, Any]]:
    if not (ids := vocabulary(line for _, _, line in _lines(vocab))):
        raise Refused(f"the vocabulary {vocab} is empty")
    return _parsed(source, lambda _, line: {"words": Review(line, ids)})


def read_text(source: Input) -> str:
    return "".join(f"{line}\n" for _, _, line in _lines(source))


def check_same_inputs(sample: dict[str, Any], number: int, first: dict[str, Any]) -> None:
    if sample.keys() != first.keys():
        raise Refused(
            f"sample {number} has the inputs {', '.join(sample)}, but the first has "
            f"{', '.join(first)}; give them all the same"
        )


def _parsed(source: Input, parse: Parse, same_inputs: bool = False) -> Sequence[dict[str, Any]]:
    """Checks every line, and keeps its text in a temporary file: parsed, it is 8 times as large."""
    copy, ends = tempfile.TemporaryFile(), array("I", [0])  # noqa: SIM115
    files: list[File] = []
    starts: list[int] = []

    def item(index: int) -> dict[str, Any]:
        line = os.pread(copy.fileno(), ends[index + 1] - ends[index], ends[index]).decode()
        return parse(files[bisect_right(starts, index) - 1], line)

    weakref.finalize(item, copy.close)
    first: dict[str, Any] = {}
    for file, number, line in _lines(source):
        if not line or line.isspace():
            continue
        try:
            value = parse(file, line)
        except ValueError as error:
            raise Refused(f"{file}, line {number}: {error}") from None
        if same_inputs:
            check_same_inputs(value, len(ends), first := first or value)
        if not files or file is not files[-1]:
            files.append(file)
            starts.append(len(ends) - 1)
        ends.append(ends[-1] + copy.write(line.encode()))
    if not files:
        raise Refused(f"{source} is empty; it needs at least one line")
    copy.flush()
    return LazySequence(len(ends) - 1, item)


def _lines(source: Input) -> Iterator[tuple[File, int, str]]:
    too_long = Refused(f"{source} is over {MAX_INPUT_BYTES >> 20} MiB; use a part of it")
    room = MAX_INPUT_BYTES
    if sum(file.size or 0 for file in source.files()) > room:
        raise too_long
    for file in source.files():
        with file.open() as stream:
            text, number = io.TextIOWrapper(stream, "utf-8-sig"), 0
            try:
                while line := text.readline(room + 1):
                    if (room := room - len(line)) < 0:
                        raise too_long
                    yield file, (number := number + 1), line.removesuffix("\n")
            except UnicodeDecodeError:
                raise Refused(f"{file} is not UTF-8 text; save it as UTF-8") from None
            finally:
                text.detach()


def _with_paths(file: File, line: str) -> dict[str, Any]:
    sample = _object(line)
    for name, value in sample.items():
        if type(value) is dict and value.keys() == {"file"} and isinstance(value["file"], str):
            if file.path is None:
                raise ValueError('{"file": ...} works only in a local file, so save this one first')
            sample[name] = path = file.path.parent / os.path.expanduser(value["file"])  # noqa: PTH111
            if not os.access(path, os.R_OK) or not path.is_file():
                raise ValueError(f"can't read {path}; a relative path starts at this file's folder")
            if path.stat().st_size > MAX_INPUT_BYTES:
                raise ValueError(f"{path} is over {MAX_INPUT_BYTES >> 20} MiB")
    return sample


def _object(line: str) -> dict[str, Any]:
    advice = 'each line must be one JSON object, such as {"x": [1, 2]}'
    try:
        value = msgspec.json.decode(line)
    except msgspec.DecodeError as error:
        hint = "; IMDB text needs data.vocab" if "|" in line[-4:] else ""
        raise ValueError(f"{error}; {advice}{hint}") from None
    except RecursionError:
        raise ValueError(f"it is nested more than {MAX_DEPTH} deep") from None
    if not isinstance(value, dict) or not value:
        raise ValueError(advice)
    if line.count("[") + line.count("{") > MAX_DEPTH and _deeper(value, MAX_DEPTH):
        raise ValueError(f"it is nested more than {MAX_DEPTH} deep")
    return value


def _deeper(value: dict[str, Any] | list[Any], limit: int) -> bool:
    items = value.values() if isinstance(value, dict) else value
    return limit == 0 or any(_deeper(one, limit - 1) for one in items if type(one) in (dict, list))
