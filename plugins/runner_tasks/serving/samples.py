"""Reads data sets, and cuts them into batches."""

import io
from collections.abc import Callable, Iterator, Sequence
from typing import Any, TypeVar

import msgspec

from runner import File, Input, Refused
from runner_tasks.serving.imdb import Review, vocabulary
from runner_tasks.serving.scheme import Sample
from runner_tasks.serving.settings import Data

MAX_INPUT_BYTES = 512 * 2**20
MAX_DEPTH = 32

T = TypeVar("T")


def read_samples(data: Data) -> Sequence[Sample]:
    if data.in_ is None:
        samples: Sequence[Sample] = data.samples
    elif data.vocab is None:
        samples = read_objects(data.in_)
    else:
        ids = vocabulary(line for _, _, line in _lines(data.vocab))
        if not ids:
            raise Refused(f"the vocabulary {data.vocab} is empty")
        samples = _parsed(data.in_, lambda line: {"words": Review(line, ids)})
    for number, sample in enumerate(samples, 1):
        if sample.keys() != samples[0].keys():
            raise Refused(
                f"sample {number} has the inputs {', '.join(sample)}, but the first has "
                f"{', '.join(samples[0])}; give them all the same"
            )
    return samples


def read_objects(source: Input) -> list[dict[str, Any]]:
    """Returns the objects of JSON Lines files."""
    return _parsed(source, _object)


def read_text(source: Input) -> str:
    return "".join(f"{line}\n" for _, _, line in _lines(source))


def batch_at(samples: Sequence[T], start: int, size: int) -> list[T]:
    """Returns consecutive samples, wrapping round."""
    return [samples[index % len(samples)] for index in range(start, start + size)]


def _parsed(source: Input, parse: Callable[[str], T]) -> list[T]:
    values = []
    for file, number, line in _lines(source):
        if line.strip():
            try:
                values.append(parse(line))
            except ValueError as error:
                raise Refused(f"{file}, line {number}: {error}") from None
    if not values:
        raise Refused(f"{source} is empty; it needs at least one line")
    return values


def _lines(source: Input) -> Iterator[tuple[File, int, str]]:
    room = MAX_INPUT_BYTES
    for file in source.files():
        with file.open() as stream:
            content = stream.read(room + 1) if (file.size or 0) <= room else None
            if content is None or (room := room - len(content)) < 0:
                raise Refused(f"{source} is over {MAX_INPUT_BYTES >> 20} MiB; use a part of it")
        try:
            for number, line in enumerate(io.TextIOWrapper(io.BytesIO(content), "utf-8-sig"), 1):
                yield file, number, line.removesuffix("\n")
        except UnicodeDecodeError:
            raise Refused(f"{file} is not UTF-8 text; save it as UTF-8") from None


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
