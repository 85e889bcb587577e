"""serving_bench: get a server, encode the batches, load the server, say what it did."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress

from runner import Run
from runner_tasks.serving.client import Client
from runner_tasks.serving.readiness import await_ready, gpu_evidence
from runner_tasks.serving.server.process import Server, start_server
from runner_tasks.serving.service import Service, Target, check_service, load_service
from runner_tasks.serving_bench.batches import check_room, encode_workloads
from runner_tasks.serving_bench.session import Session
from runner_tasks.serving_bench.settings import Settings
from runner_tasks.serving_bench.verdict import conclude
from runner_tasks.serving_bench.workers import Workers


def preflight(settings: Settings) -> None:
    if service := check_service(settings, settings.batch_size):
        check_room(service, settings)


def bench(settings: Settings, run: Run) -> dict[str, float]:
    service = load_service(settings)
    with ExitStack() as running:
        workers = running.enter_context(Workers(_worker_count(settings, run), settings.timeout))
        server = running.enter_context(_ready_server(settings, service, run))
        workers.assign(encode_workloads(_typed(service, settings), service.samples, settings, run))
        endpoints = [str(target) for target in service.targets]
        death = server.death if server else lambda: None
        results = Session(settings, run, workers, endpoints, death).run()
        with suppress(KeyboardInterrupt):  # A server that is slow to stop mustn't cost the figures.
            running.close()
    return conclude(results, settings, run)


def _worker_count(settings: Settings, run: Run) -> int:
    if settings.rate and settings.threads > 1:
        run.log.warning("threads has no effect with rate; max_in_flight limits an open loop")
    most = settings.max_in_flight if settings.is_open else settings.threads
    if settings.workers > most:
        run.log.warning(f"workers={settings.workers} is cut to {most}, the requests in flight")
    return min(settings.workers, most)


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


def _typed(service: Service, settings: Settings) -> list[Target]:
    with Client(settings.timeout) as client:
        return [one if service.conf else client.with_metadata(one) for one in service.targets]
