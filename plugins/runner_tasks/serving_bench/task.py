"""serving_bench: get a server, encode the batches, load the server, say what it did."""

import secrets
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace
from math import ceil

from runner import Failed, Record, Refused, Run
from runner_tasks.serving.client import Client
from runner_tasks.serving.feeds.reading import Reading
from runner_tasks.serving.readiness import await_ready, gpu_evidence
from runner_tasks.serving.scheme import Sample, is_streamed
from runner_tasks.serving.server.process import Server, start_server
from runner_tasks.serving.service import Service, Target, check_service, load_service
from runner_tasks.serving.transports.tcp import allow_sockets
from runner_tasks.serving.truth.reference import Answer
from runner_tasks.serving.truth.sources import check_truth, find_truth, reference_of
from runner_tasks.serving_bench.batches import (
    check_room,
    encode_workloads,
)
from runner_tasks.serving_bench.server_metrics import reading_metrics
from runner_tasks.serving_bench.session import Session
from runner_tasks.serving_bench.settings import Settings
from runner_tasks.serving_bench.verdict import Sent, conclude
from runner_tasks.serving_bench.workers import Workers

_PROMPTS = 20_000
_PROMPT_SEEDS = 10**9


def preflight(settings: Settings) -> None:
    _within_file_limit(settings)
    if service := check_service(settings, _reading(settings, None)):
        # A server's metadata may change how a batch is encoded.
        known = [target for target in service.targets if service.conf or not target.scheme.metadata]
        check_room(known, service.samples, settings)
        for target in service.targets:
            target.encode(service.samples[:1])
            _check_bounds(target, service.samples[0], settings)
    check_truth(settings, service)


def _check_bounds(target: Target, sample: Sample, settings: Settings) -> None:
    figures = {"latency"}
    if target.scheme.generates:
        figures |= {"ttft", "tpot"} if is_streamed(target.model, sample) else set()
    elif target.scheme.freeform:  # It may answer in JSON Lines.
        figures.add("ttft")
    if settings.slo.bounds.keys() - figures:
        raise Refused(f"{target} streams no tokens, so only slo.p99_ms can bound it")
    if settings.goodput.bounds.keys() - figures:
        raise Refused(f"{target} streams no tokens, so only goodput.latency_ms can bound it")


def bench(settings: Settings, run: Run) -> dict[str, float]:
    prompt_seed = settings.data.prompt_seed
    if prompt_seed is None and settings.has_new_prompts:
        prompt_seed = secrets.randbelow(_PROMPT_SEEDS)
    service = load_service(settings, _reading(settings, prompt_seed))
    _warn_of_shared_prompts(settings, service, run)
    asked, settings = settings.max_in_flight, _within_file_limit(settings)
    if settings.max_in_flight < asked:
        run.log.warning(
            f"max_in_flight={asked} is cut to {settings.max_in_flight}, which the hard limit on "
            "open files (ulimit -n) allows"
        )
    with ExitStack() as running:
        workers = running.enter_context(Workers(_worker_count(settings, run), settings.timeout))
        truth: Sequence[Answer] = ()
        if settings.has_truth:
            if not (source := find_truth(settings, service, run)).answers:
                raise Failed(source.doubt)
            service, truth = service.expecting(source.outputs), source.answers
        server = running.enter_context(_ready_server(settings, service, run))
        trace, prompts = _assign(workers, _with_metadata(service, settings), truth, settings, run)
        endpoints = [str(target) for target in service.targets]
        death = server.death if server else lambda: None
        with reading_metrics(settings.server.metrics, service, run) as readings:
            results = Session(settings, run, workers, endpoints, death, trace).run()
        with suppress(KeyboardInterrupt):  # A server that is slow to stop mustn't cost the figures.
            running.close()
    share = reference_of(truth, settings, service.targets[0]).share
    sent = Sent(len(service.samples), prompts, prompt_seed, share)
    return conclude(results, sent, readings, settings, run)


def _reading(settings: Settings, prompt_seed: int | None) -> Reading:
    data, is_trace = settings.data, settings.arrival == "trace"
    reading = Reading(
        prompt_seed=prompt_seed, fresh=data.fresh, live_history=not settings.has_truth
    )
    if is_trace:
        unit = {"s": 1.0, "ms": 0.001}[data.timestamp_unit]
        return replace(reading, prompts=0, timestamp_unit=unit)
    if settings.has_truth:
        return reading
    few = _PROMPTS
    if settings.requests and not settings.warmup:
        few = settings.requests * settings.batch_size
    if settings.rate and not settings.slo.bounds:
        measured = settings.requests or ceil(settings.rate * settings.duration)
        few = (ceil(settings.rate * settings.warmup) + measured) * settings.batch_size
    return replace(reading, prompts=max(2, min(few, _PROMPTS)))


def _warn_of_shared_prompts(settings: Settings, service: Service, run: Run) -> None:
    are_new = settings.has_new_prompts and settings.data.prompt_seed is None
    generates = any(target.scheme.generates for target in service.targets)
    # A server that each run starts anew has an empty cache.
    if generates and not (are_new or settings.server.command) and Record.load(run.path).sweep:
        fix = "add data.fresh=true" + ", without truth.file" * bool(settings.truth.file)
        fix = fix if settings.data.prompt_seed is None else "leave data.prompt_seed out"
        run.log.warning(
            "the runs of this sweep share their prompts, so a prefix cache makes the later ones "
            f"look fast; {fix}"
        )


def _within_file_limit(settings: Settings) -> Settings:
    """Raises the limit on open files, which workers inherit. Cuts `max_in_flight` if it must."""
    endpoints = len(settings.endpoints)

    def connections(in_flight: int) -> int:
        return ceil(in_flight / settings.workers / endpoints) * endpoints

    needed = connections(settings.threads)
    if not settings.rate and (room := allow_sockets(needed)) < needed:
        raise Refused(
            f"threads={settings.threads} needs {needed:,} connections in a worker, but the hard "
            f"limit on open files (ulimit -n) allows {room:,}; raise that, or add workers"
        )
    needed = connections(settings.max_in_flight)
    if settings.is_open and (room := allow_sockets(needed)) < needed:
        most = max(1, room // endpoints) * endpoints * settings.workers
        return settings.model_copy(update={"max_in_flight": most})
    return settings


def _worker_count(settings: Settings, run: Run) -> int:
    if settings.is_open and settings.threads > 1:
        run.log.warning(
            "threads has no effect on an open loop (rate, slo or a trace), so runs that differ "
            "only in it differ by chance; max_in_flight limits the requests in flight"
        )
    most = settings.max_in_flight if settings.is_open else settings.threads
    if settings.workers > most:
        run.log.warning(f"workers={settings.workers} is cut to {most}, the requests in flight")
    return min(settings.workers, most)


def _assign(
    workers: Workers, service: Service, truth: Sequence[Answer], settings: Settings, run: Run
) -> tuple[Sequence[float], int | None]:
    """Gives the workers their requests. Returns a trace's times, and how many prompts differ."""
    encoded = encode_workloads(service, truth, settings, run)
    workers.assign(encoded.workloads, once=bool(encoded.trace))
    return encoded.trace, encoded.distinct_prompts


@contextmanager
def _ready_server(settings: Settings, service: Service, run: Run) -> Iterator[Server | None]:
    """Yields the started server once it predicts, or None for one that is running already."""
    if settings.server.command is None:
        if run.device == "gpu":
            run.log.warning("the proof of a GPU is skipped: the task didn't start this server")
        yield None
        return
    with start_server(settings.server, run) as host:
        with run.progress("starting the server"):
            await_ready(host.server, service, settings)
        if run.device == "gpu":
            run.log.info(gpu_evidence(host.server.pids()))
        yield host.server


def _with_metadata(service: Service, settings: Settings) -> Service:
    if service.conf:
        return service
    with Client(settings.timeout) as client:
        targets = [client.with_metadata(one, service.samples[0]) for one in service.targets]
    check_room([one for one in targets if one.scheme.metadata], service.samples, settings)
    return replace(service, targets=targets)
