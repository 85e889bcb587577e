"""Files with a sample on each line: JSON Lines, and IMDB text."""

import io
import os
import tempfile
import weakref
from array import array
from bisect import bisect_right
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from datetime import UTC, datetime
from functools import partial
from math import isfinite
from typing import IO, Any, TypeVar, cast

import msgspec

from runner import File, Input, Refused
from runner_tasks.serving.feeds.attachments import with_contents, with_paths
from runner_tasks.serving.feeds.conversations import conversation_in, each_turn
from runner_tasks.serving.feeds.json_array import array_items
from runner_tasks.serving.feeds.lazy import MAX_INPUT_BYTES, LazySequence
from runner_tasks.serving.feeds.reading import Reading
from runner_tasks.serving.imdb import Review, vocabulary
from runner_tasks.serving.scheme import AnnotatedSample, Sample

MAX_DEPTH = 32
_BATCH_FILE_KEYS = {"custom_id", "url", "body"}

Parsed = TypeVar("Parsed", bound=dict[str, Any])


def read_objects(source: Input) -> Sequence[dict[str, Any]]:
    """Returns the objects of JSON Lines files."""
    return _parsed(source, lambda _, line: _object(line))


def read_feed(source: Input, reading: Reading) -> Sequence[Sample]:
    """Returns the objects, with the file's content for each value `{"file": PATH}`."""
    lines = _parsed(source, partial(_sample, reading), reading.typed, arrays=reading.generates)
    chats = _chats(reading)
    samples = LazySequence(len(lines), lambda index: with_contents(lines[index], chats))
    if reading.generates and not reading.live_history and any(one.later_turns for one in lines):
        return each_turn(samples)
    return samples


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


def _parsed(
    source: Input,
    parse: Callable[[File, str], Parsed | None],
    same_inputs: bool = False,
    arrays: bool = False,
) -> Sequence[Parsed]:
    """Checks every line, and keeps its text in a temporary file: parsed, it is 8 times as large."""
    copy, ends = tempfile.TemporaryFile(), array("Q", [0])  # noqa: SIM115
    files: list[File] = []
    starts: list[int] = []

    def item(index: int) -> Parsed:
        line = os.pread(copy.fileno(), ends[index + 1] - ends[index], ends[index]).decode()
        return cast(Parsed, parse(files[bisect_right(starts, index) - 1], line))

    weakref.finalize(item, copy.close)
    first: dict[str, Any] = {}
    for file, number, line in _lines(source, arrays):
        if not line or line.isspace():
            continue
        try:
            value = parse(file, line)
        except ValueError as error:
            raise Refused(f"{file}, line {number}: {error}") from None
        if value is None:
            continue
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


def _lines(source: Input, arrays: bool = False) -> Iterator[tuple[File, int, str]]:
    """Yields each line with its number. With `arrays`, a file may be one JSON list instead."""
    room = MAX_INPUT_BYTES * (2 if arrays else 1)  # ShareGPT's file needs it.
    too_long = Refused(f"{source} is over {room >> 20} MiB; use a part of it")
    if sum(file.size or 0 for file in source.files()) > room:
        raise too_long
    for file in source.files():
        with file.open() as stream:
            text = io.TextIOWrapper(stream, "utf-8-sig")
            try:
                for number, line in _numbered(text, room + 1, arrays):
                    if (room := room - len(line)) < 0:
                        raise too_long
                    yield file, number, line.removesuffix("\n")
            except UnicodeDecodeError:
                raise Refused(f"{file} is not UTF-8 text; save it as UTF-8") from None
            except ValueError as error:
                raise Refused(f"{file}, {error}") from None
            finally:
                text.detach()


def _numbered(text: IO[str], longest: int, arrays: bool) -> Iterator[tuple[int, str]]:
    number, first = 1, ""
    while arrays and (first := text.read(1)).isspace():
        number += first == "\n"
    if first == "[":
        yield from array_items(text, number)
        return
    while line := first + text.readline(longest):
        yield number, line
        number, first = number + 1, ""


def _sample(reading: Reading, file: File, line: str) -> AnnotatedSample | None:
    """Returns a line's sample, with a Path for each file that it names."""
    fields, timestamp = _object(line), None
    # Another model may well have an input of this name.
    if reading.timestamp_unit or reading.generates:
        timestamp = fields.pop("timestamp", None)
    if fields.keys() >= _BATCH_FILE_KEYS and not isinstance(fields := fields["body"], dict):
        raise ValueError('the "body" of a request in a batch file must be an object')
    if reading.generates and "conversations" in fields:
        sample = conversation_in(fields)
    elif reading.generates and not fields.keys() & {"messages", "prompt", "input"}:
        raise ValueError('a sample needs "messages", "prompt" or "conversations"')
    else:
        sample = AnnotatedSample(_with_files(fields, file, reading) if '"file"' in line else fields)
    if sample is not None and reading.timestamp_unit:
        if sample.later_turns:
            raise ValueError("a trace needs a line for each request, and this has several turns")
        sample.timestamp = _seconds(timestamp, reading.timestamp_unit)
    return sample


def _with_files(fields: Sample, file: File, reading: Reading) -> Sample:
    sample = {}
    for name, value in fields.items():
        sample[name] = with_paths(value, file, MAX_DEPTH if name in _chats(reading) else 0)
        if reading.uploads and type(value) is list and all(type(one) is dict for one in value):
            paths = with_paths(value, file, 1)
            sample[name] = value if dict in map(type, paths) else paths
    return sample


def _chats(reading: Reading) -> tuple[str, ...]:
    """Returns the names under which a sample may have a list of messages."""
    return ("messages", "input") if reading.generates else ("messages",)


def _seconds(timestamp: Any, unit: float) -> float:
    with suppress(ValueError, OverflowError):
        if type(timestamp) in (int, float, str) and isfinite(number := float(timestamp)):
            return number * unit
    with suppress(ValueError, TypeError):
        time = datetime.fromisoformat(timestamp)
        return time.replace(tzinfo=time.tzinfo or UTC).timestamp()
    found = "none" if timestamp is None else f"{timestamp!r:.40}"
    raise ValueError(
        f'arrival=trace needs a "timestamp" such as 1.5 or "2025-01-31T12:00:00Z"; this has {found}'
    )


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
