"""Encodes the data set for each endpoint, before any clock starts."""

from collections.abc import Iterator, Sequence
from math import ceil, gcd

from runner import Refused, Run
from runner_tasks.serving.feeds.samples import batch_at
from runner_tasks.serving.scheme import Request, Sample
from runner_tasks.serving.service import Service, Target
from runner_tasks.serving.truth.compare import numbers_in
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


def encode_workloads(
    service: Service, truth: Sequence[Answer], settings: Settings, run: Run
) -> list[tuple[Workload, list[Batch]]]:
    """Encodes the same batches for every endpoint, as many as `max_encoded_mb` holds."""
    samples, targets = service.samples, service.targets
    size, room = settings.batch_size, settings.max_encoded_mb * 1e6
    starts = batch_starts(len(samples), size)
    if settings.requests and not settings.warmup:
        starts = starts[: settings.requests]
    twins = list(_first_alike(targets))
    batches: dict[int, list[Batch]] = {twin: [] for twin in twins}
    answers: list[Answer] = []
    with run.progress("encoding the batches", len(starts)) as update:
        for number, start in enumerate(starts):
            batch, place = batch_at(samples, start, size), start % len(samples)
            encoded = {twin: targets[twin].encode(batch, place) for twin in batches}
            new_answers = list(map(_compact, truth[start : start + size]))
            room -= sum(_bytes_of(encoded[twin]) for twin in twins)
            room -= len(targets) * sum(map(_truth_bytes, new_answers))
            if room < 0 and start:
                if start < len(samples):
                    run.log.warning(
                        f"only the first {start:,} of {len(samples):,} samples fit in "
                        f"max_encoded_mb={settings.max_encoded_mb:g}; raise it to send them all"
                    )
                break
            answers += new_answers
            for twin, request in encoded.items():
                batches[twin].append((place, request))
            update(number + 1)
    return [
        (_workload(target, reference_of(answers, settings, target), size), batches[twin])
        for target, twin in zip(targets, twins, strict=True)
    ]


def requests_before_a_repeat(batches: Sequence[Batch]) -> int:
    seen = set[bytes | None]()
    for _, request in batches:
        if request.body in seen:
            break
        seen.add(request.body)
    return len(seen)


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
    arrays = {name: numbers_in(row) for name, row in answer.items()}
    return {name: answer[name] if array is None else array for name, array in arrays.items()}


def _truth_bytes(answer: Answer) -> int:
    """Returns about what a worker needs for it, which holds each number in several forms."""
    return sum(48 * row.size if hasattr(row, "size") else len(str(row)) for row in answer.values())


def _first_alike(targets: Sequence[Target]) -> Iterator[int]:
    """Yields for each target the first that takes the same bytes, so that replicas share them."""
    kinds = [(target.scheme, target.model) for target in targets]
    return map(kinds.index, kinds)


def _bytes_of(request: Request) -> int:
    return len(request.body or b"") + _OVERHEAD_BYTES
