"""Encodes the data set for each endpoint, before any clock starts."""

from collections.abc import Iterator, Sequence
from math import ceil, gcd

from runner import Refused, Run
from runner_tasks.serving.samples import batch_at
from runner_tasks.serving.scheme import Request, Sample
from runner_tasks.serving.service import Service, Target
from runner_tasks.serving_bench.generator.messages import Workload
from runner_tasks.serving_bench.settings import Settings

_LONGEST_CYCLE = 20_000
_OVERHEAD_BYTES = 400  # A request's headers, and the objects that hold it.


def batch_starts(samples: int, size: int) -> range:
    """Returns where each batch begins: until they repeat or, if that is long, for one pass."""
    cycle = samples // gcd(samples, size)
    return range(
        0, size * (cycle if cycle * size <= _LONGEST_CYCLE else ceil(samples / size)), size
    )


def check_room(service: Service, settings: Settings) -> None:
    batch = batch_at(service.samples, 0, settings.batch_size)
    needed = sum(_bytes_of(target.encode(batch)) for target in service.targets)
    if needed > settings.max_encoded_mb * 1e6:
        raise Refused(
            f"one batch for each endpoint takes {needed / 1e6:.3g} MB, which is over "
            f"max_encoded_mb={settings.max_encoded_mb:g}; raise that, or lower batch_size"
        )


def encode_workloads(
    targets: Sequence[Target], samples: Sequence[Sample], settings: Settings, run: Run
) -> list[Workload]:
    """Encodes the same batches for every endpoint, as many as `max_encoded_mb` holds."""
    size, room = settings.batch_size, settings.max_encoded_mb * 1e6
    starts = batch_starts(len(samples), size)
    if settings.requests and not settings.warmup:
        starts = starts[: settings.requests]
    workloads = [
        Workload(
            one.endpoint, one.scheme.transport, one.headers, one.scheme.decode, one.model, size
        )
        for one in targets
    ]
    twins = list(_first_alike(targets))
    with run.progress("encoding the batches", len(starts)) as update:
        for number, start in enumerate(starts):
            batch, place = batch_at(samples, start, size), start % len(samples)
            encoded = {twin: targets[twin].encode(batch, place) for twin in set(twins)}
            room -= sum(_bytes_of(encoded[twin]) for twin in twins)
            if room < 0 and start:
                if start < len(samples):
                    run.log.warning(
                        f"only the first {start:,} of {len(samples):,} samples fit in "
                        f"max_encoded_mb={settings.max_encoded_mb:g}; raise it to send them all"
                    )
                break
            for workload, twin in zip(workloads, twins, strict=True):
                workload.requests.append(encoded[twin])
            update(number + 1)
    return workloads


def _first_alike(targets: Sequence[Target]) -> Iterator[int]:
    """Yields for each target the first that takes the same bytes, so that replicas share them."""
    kinds = [(target.scheme, target.model) for target in targets]
    return map(kinds.index, kinds)


def _bytes_of(request: Request) -> int:
    return len(request.body or b"") + _OVERHEAD_BYTES
