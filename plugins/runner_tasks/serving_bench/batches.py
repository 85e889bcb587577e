"""Encodes the data set for each endpoint, before any clock starts."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from math import ceil, gcd

from runner import Refused, Run
from runner_tasks.serving.feeds.samples import batch_at
from runner_tasks.serving.scheme import TOKEN_LIMITS, AnnotatedSample, Request, Sample
from runner_tasks.serving.service import Service, Target
from runner_tasks.serving.settings import DAY
from runner_tasks.serving.truth.compare import integers_in, numbers_in
from runner_tasks.serving.truth.reference import Answer, Reference
from runner_tasks.serving.truth.sources import reference_of
from runner_tasks.serving_bench.generator.messages import Batch, Workload
from runner_tasks.serving_bench.settings import Settings

_LONGEST_CYCLE = 20_000
_OVERHEAD_BYTES = 400  # A request's headers, and the objects that hold it.


def batch_starts(samples: int, size: int) -> range:
    """Returns where each batch begins: until they repeat or, if that is long, for one pass."""
    cycle = samples // gcd(samples, size)
    return range(
        0, size * (cycle if cycle * size <= _LONGEST_CYCLE else ceil(samples / size)), size
    )


def check_room(targets: Sequence[Target], samples: Sequence[Sample], settings: Settings) -> None:
    batch = batch_at(samples, 0, settings.batch_size)
    needed = sum(_bytes_of(target.encode(batch)) for target in targets)
    if needed > settings.max_encoded_mb * 1e6:
        raise Refused(
            f"one batch for each endpoint takes {needed / 1e6:.3g} MB, which is over "
            f"max_encoded_mb={settings.max_encoded_mb:g}; raise that, or lower batch_size"
        )


@dataclass
class Encoded:
    """The requests of a run, and what is known of them."""

    workloads: list[tuple[Workload, list[Batch]]]
    trace: Sequence[float]
    """For a trace, when each batch is due."""
    distinct_prompts: int | None
    """For a language model, how many requests can go before one repeats."""


def encode_workloads(
    service: Service, truth: Sequence[Answer], settings: Settings, run: Run
) -> Encoded:
    """Encodes the same batches for every endpoint, as many as `max_encoded_mb` holds."""
    samples, targets = service.samples, service.targets
    size, room = settings.batch_size, settings.max_encoded_mb * 1e6
    starts, trace = _starts(samples, settings)
    twins = list(_first_alike(targets))
    batches: dict[int, list[Batch]] = {twin: [] for twin in twins}
    conversations: dict[int, AnnotatedSample] = {}
    asked: dict[int, int] = {}
    # A trace's lines may be in any order, so all of their truth is kept.
    answers = list(map(_compact, truth)) if trace else []
    with run.progress("encoding the batches", len(starts)) as update:
        for number, start in enumerate(starts):
            batch, place = batch_at(samples, start, size), start % len(samples)
            encoded = {twin: targets[twin].encode(batch, place) for twin in batches}
            new_answers = [] if trace else list(map(_compact, truth[start : start + size]))
            first = AnnotatedSample.of(batch[0])
            room -= sum(_bytes_of(encoded[twin]) for twin in twins)
            room -= len(targets) * sum(map(_truth_bytes, new_answers))
            room -= len(targets) * sum(len(words) for _, words in first.later_turns)
            if room < 0 and number:
                if number * size < len(samples):
                    run.log.warning(
                        f"only the first {number * size:,} of {len(samples):,} samples fit in "
                        f"max_encoded_mb={settings.max_encoded_mb:g}; raise it to send them all"
                    )
                trace = trace[:number]
                break
            answers += new_answers
            for twin, request in encoded.items():
                batches[twin].append((place, request))
            if first.later_turns:  # The server's own replies will take the place of the file's.
                first.later_turns = [("", words) for _, words in first.later_turns]
                conversations[place] = first
            if tokens := _asked_tokens(first, settings):
                asked[place] = tokens
            update(number + 1)
    workloads = []
    for target, twin in zip(targets, twins, strict=True):
        workload = _workload(target, reference_of(answers, settings, target), size)
        if conversations:
            workload = replace(workload, encode=target.scheme.encode, conversations=conversations)
        workloads.append((replace(workload, asked_tokens=asked), batches[twin]))
    generating = [sent for workload, sent in workloads if workload.reference.generated]
    distinct = _requests_before_a_repeat(generating[0], conversations) if generating else None
    return Encoded(workloads, trace, distinct)


def _starts(samples: Sequence[Sample], settings: Settings) -> tuple[Sequence[int], list[float]]:
    """Returns where each batch begins and, for a trace, when it is due."""
    if settings.arrival != "trace":
        starts = batch_starts(len(samples), settings.batch_size)
        return starts[: None if settings.warmup else settings.requests], []
    stamps = [AnnotatedSample.of(sample).timestamp for sample in samples]
    order = sorted(range(len(stamps)), key=stamps.__getitem__)[: settings.requests]
    times = [stamps[index] - stamps[order[0]] for index in order]
    if times[-1] > DAY:
        raise Refused(
            f"the trace lasts {times[-1]:,.0f} s, which is over a day; if its timestamps are "
            "milliseconds, add data.timestamp_unit=ms"
        )
    return order, times


def _asked_tokens(sample: Sample, settings: Settings) -> int:
    """Returns how many tokens a reply is to have, or 0 if it may end when it likes."""
    body = {**sample, **settings.parameters}
    if not (body.get("ignore_eos") or settings.data.output_tokens):
        return 0
    return min((body[key] for key in TOKEN_LIMITS if type(body.get(key)) is int), default=0)


def _requests_before_a_repeat(
    batches: Sequence[Batch], conversations: Mapping[int, AnnotatedSample]
) -> int:
    seen, count = set[object](), 0
    for start, request in batches:
        later = conversations[start].later_turns if start in conversations else ()
        if (key := (request.body, *later)) in seen:
            break
        seen.add(key)
        count += 1 + len(later)
    return count


def _workload(target: Target, reference: Reference, rows: int) -> Workload:
    scheme = target.scheme
    return Workload(
        target.endpoint,
        scheme.transport,
        target.headers,
        scheme.decode,
        target.model,
        rows,
        reference,
        target.advice,
    )


def _compact(answer: Answer) -> Answer:
    """Returns the answer with arrays in place of long lists of numbers."""
    compact = dict(answer)
    for name, row in answer.items():
        if (array := numbers_in(row)) is not None and array.size:
            # An array would forget that the 7 in `[7, 0.9]` is an integer.
            is_mixed = array.dtype.kind == "f" and (array % 1 == 0).any() and integers_in(row).any()
            compact[name] = row if is_mixed else array
    return compact


def _truth_bytes(answer: Answer) -> int:
    """Returns about what a worker needs for it, which holds each number in several forms."""
    return sum(48 * row.size if hasattr(row, "size") else len(str(row)) for row in answer.values())


def _first_alike(targets: Sequence[Target]) -> Iterator[int]:
    """Yields for each target the first that takes the same bytes, so that replicas share them."""
    kinds = [(target.scheme, target.model) for target in targets]
    return map(kinds.index, kinds)


def _bytes_of(request: Request) -> int:
    return len(request.body or b"") + _OVERHEAD_BYTES
