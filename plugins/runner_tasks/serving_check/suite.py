"""The order of the checks, and what each one needs from those before it."""

from collections.abc import Callable
from functools import partial

from runner import Failed, Run
from runner_tasks.serving.client import Client
from runner_tasks.serving.readiness import await_ready, gpu_evidence
from runner_tasks.serving.server.process import Server, StartedServer, start_server
from runner_tasks.serving.service import Service, Target
from runner_tasks.serving_check.answers import Comparison, replies_of
from runner_tasks.serving_check.checklist import Checklist, Skipped
from runner_tasks.serving_check.lifecycle import (
    listeners_are_its_own,
    logs_agree,
    ports_are_free,
    stops_cleanly,
)
from runner_tasks.serving_check.official_client import OfficialClient, speaks_to
from runner_tasks.serving_check.settings import Settings
from runner_tasks.serving_check.truth import model_folder, truth_from_file, truth_from_model

_BEFORE = ("ports free", "ready", "listeners")
_AFTER = ("gpu", "stop", "logs")


class Suite:
    def __init__(self, settings: Settings, service: Service, run: Run, checks: Checklist) -> None:
        self._settings, self._service, self._run, self._checks = settings, service, run, checks
        self._endpoints = [target.endpoint for target in service.targets]
        self._comparison = Comparison(len(service.samples), settings.tolerance)
        self._official = OfficialClient(settings, service.targets)

    def close(self) -> None:
        self._official.close()

    def names(self) -> list[str]:
        """Returns the names of all the checks, so that those never reached can be listed too."""
        answers = [name for target in self._service.targets for name in self._answer_checks(target)]
        return ["truth", *_BEFORE, *answers, *_AFTER]

    def find_truth(self) -> str:
        settings, count = self._settings, len(self._service.samples)
        if settings.truth.file:
            truth = truth_from_file(settings.truth.file, count, settings.fetch)
            source = str(settings.truth.file)
        elif settings.truth_model:
            folder = model_folder(settings.truth_model, settings)
            with self._run.progress("computing the truth"):
                truth = truth_from_model(folder, self._service, settings)
            source = f"paddle.inference on {folder}"
        else:
            raise Skipped("truth.skip=true, so no value is compared")
        self._comparison.truth = truth
        self._service = self._service.expecting(list(truth[0]))
        noun = "sample" if count == 1 else "samples"
        return f"{', '.join(truth[0])} for {count} {noun}, from {source}"

    def check_running_server(self) -> None:
        reason = "the task didn't start this server"
        self._checks.skip_rest(_BEFORE, reason)
        self._check_answers()
        self._checks.skip_rest(_AFTER, reason)

    def check_own_server(self) -> None:
        if not self._checks.attempt("ports free", partial(ports_are_free, self._endpoints)):
            return
        try:
            with start_server(self._settings.server, self._run) as host:
                self._check_started(host)
        except Failed as failure:  # The command could not be run at all.
            self._checks.add("ready", "failed", str(failure))

    def _check_started(self, host: StartedServer) -> None:
        attempt, server, ready = self._checks.attempt, host.server, False
        try:
            if ready := attempt("ready", partial(self._await, server)):
                attempt("listeners", partial(listeners_are_its_own, server, self._endpoints))
                self._check_answers(server.watch)
                attempt("gpu", partial(self._prove_gpu, server))
        finally:
            attempt("stop", partial(stops_cleanly, server, self._endpoints, ready))
        # Last, so that the logs hold all that the server said while it answered.
        expected, forbidden = self._settings.expected_words, self._settings.expect.not_log
        attempt("logs", partial(logs_agree, host.logs(), expected, forbidden))

    def _await(self, server: Server) -> str:
        with self._run.progress("starting the server"):
            seconds = await_ready(server, self._service, self._settings)
        self._checks.measured["startup_s"] = seconds
        return f"every endpoint answered within {seconds:.2f} s"

    def _prove_gpu(self, server: Server) -> str:
        if self._run.device != "gpu":
            raise Skipped("the device is the CPU")
        return gpu_evidence(server.pids())

    def _answer_checks(self, target: Target) -> dict[str, int | None]:
        """Returns each check's name and batch size; None stands for the official client."""
        sized = {f"{target}, batch {size}": size for size in self._settings.batch_sizes}
        return {**sized, **({f"{target}, PipelineClient": None} if speaks_to(target) else {})}

    def _check_answers(self, watch: Callable[[], None] = lambda: None) -> None:
        with Client(self._settings.timeout, watch) as client:
            for target in self._service.targets:
                for name, size in self._answer_checks(target).items():
                    self._checks.attempt(name, partial(self._ask, client, target, size, name))
                    if self._comparison.largest is not None:
                        self._checks.measured["max_abs_error"] = self._comparison.largest

    def _ask(self, client: Client, target: Target, size: int | None, label: str) -> str:
        samples = self._service.samples
        if not self._service.conf:
            target = client.with_metadata(target)
        with self._run.progress(label, len(samples)) as update:
            if size is None:
                return self._comparison.evidence(self._official.replies(target, samples))
            return self._comparison.evidence(replies_of(client, target, samples, size, update))
