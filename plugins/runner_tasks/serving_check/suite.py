"""The order of the checks, and what each one needs from those before it."""

import json
from collections.abc import Callable, Iterable, Sequence
from contextlib import closing
from dataclasses import replace
from functools import partial

from runner import Failed, Run
from runner_tasks.serving.client import Client
from runner_tasks.serving.readiness import await_ready, gpu_evidence
from runner_tasks.serving.server.process import Server, StartedServer, start_server
from runner_tasks.serving.service import Service, Target
from runner_tasks.serving.truth.reference import Answer, answers_in
from runner_tasks.serving.truth.sources import find_truth, reference_of
from runner_tasks.serving_check.answers import (
    ErrorStats,
    Replies,
    Reply,
    judge,
    recorded,
    replies_of,
)
from runner_tasks.serving_check.checklist import Checklist, Skipped, Unverified
from runner_tasks.serving_check.concurrency import ConcurrentCheck
from runner_tasks.serving_check.lifecycle import (
    listeners_are_its_own,
    logs_agree,
    ports_are_free,
    stops_cleanly,
)
from runner_tasks.serving_check.official_client import OfficialClient, speaks_to
from runner_tasks.serving_check.settings import Settings

_BEFORE = ("ports free", "ready", "listeners")
_AFTER = ("gpu", "stop", "logs")
_CONCURRENT_S = 2.0
"""For all endpoints together, though each gets at least half of it."""
_ANSWERS_KEPT = 64


class Suite:
    def __init__(self, settings: Settings, service: Service, run: Run, checks: Checklist) -> None:
        self._settings, self._service, self._run, self._checks = settings, service, run, checks
        self._endpoints = [target.endpoint for target in service.targets]
        self._truth: Sequence[Answer] = ()
        self._stats = ErrorStats()
        self._alone: dict[str, dict[int, Answer]] = {}
        """For each endpoint, the first samples' answers at batch size 1."""
        self._official = OfficialClient(settings, service.targets)

    def close(self) -> None:
        """Adds the figures of the comparisons to the run."""
        self._official.close()
        figures = {"max_abs_error": self._stats.largest, **self._stats.lowest}
        self._checks.measured |= {name: one for name, one in figures.items() if one is not None}
        if self._stats.largest is not None and not self._settings.top1:
            lines = (f"{json.dumps(row)}\n" for row in self._stats.histogram())
            self._run.output("differences").write_text("".join(lines))

    def names(self) -> list[str]:
        """Returns the names of all the checks, so that those never reached can be listed too."""
        targets = self._service.targets
        answers = [name for target in targets for name in self._answer_checks(target)]
        return ["truth", *_BEFORE, *answers, *self._concurrent_checks(), *_AFTER]

    def find_truth(self) -> str:
        if not self._settings.has_truth:
            raise Skipped("truth.skip=true, so no value is compared")
        source = find_truth(self._settings, self._service, self._run)
        if not source.answers:
            raise Unverified(source.doubt)
        self._truth, count = source.answers, len(source.answers)
        self._service = self._service.expecting(source.outputs)
        noun = "sample" if count == 1 else "samples"
        found = f"{', '.join(source.outputs) or 'labels'} for {count} {noun}, from {source.origin}"
        return f"{found}; {source.doubt}" if source.doubt else found

    def check_running_server(self) -> None:
        reason, settings = "the task didn't start this server", self._settings
        asked = {"gpu": settings.device == "gpu"}
        asked["logs"] = bool(settings.expect.log or settings.expect.not_log)

        def skip(name: str) -> str:
            raise Unverified(reason) if asked.get(name) else Skipped(reason)

        self._checks.skip_rest(_BEFORE, reason)
        self._check_answers()
        for name in _AFTER:
            self._checks.attempt(name, partial(skip, name))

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
        sizes = self._settings.batch_sizes if target.batched else [1]
        sized = {f"{target}, batch {size}": size for size in sizes}
        return {**sized, **({f"{target}, PipelineClient": None} if speaks_to(target) else {})}

    def _concurrent_checks(self) -> dict[str, Target]:
        targets = self._service.targets if self._settings.concurrency > 1 else ()
        return {f"{target}, concurrent": target for target in targets}

    def _check_answers(self, watch: Callable[[], None] = lambda: None) -> None:
        attempt, service, wrong_alone = self._checks.attempt, self._service, set()
        with Client(self._settings.timeout, watch) as client:
            if not service.conf:
                typed = [client.with_metadata(one, service.samples[0]) for one in service.targets]
                self._service = replace(service, targets=typed)
            for target in self._service.targets:
                for name, size in self._answer_checks(target).items():
                    passed = attempt(name, partial(self._check_batches, client, target, size, name))
                    if not passed and size == self._smallest_batch(target):
                        wrong_alone.add(str(target))
            # Last, since a server may turn requests away for a while after a burst.
            for name, target in self._concurrent_checks().items():
                if str(target) in wrong_alone:
                    self._checks.add(name, "skipped", "it fails one request at a time already")
                else:
                    attempt(name, partial(self._check_concurrently, client, target, name))

    def _smallest_batch(self, target: Target) -> int:
        return min(self._settings.batch_sizes) if target.batched else 1

    def _check_batches(self, client: Client, target: Target, size: int | None, label: str) -> str:
        samples = self._service.samples
        with self._run.progress(label, len(samples)) as update:
            if size is None:
                replies = self._official.replies(target, samples)
            else:
                replies = replies_of(client, target, samples, size, update)
            if size == 1:
                replies = self._keeping_answers(replies, target)
            if target is self._service.targets[0] and size == self._smallest_batch(target):
                replies = recorded(replies, len(samples), self._run.output("answers"))
            reference = reference_of(self._truth, self._settings, target)
            with closing(replies):
                return judge(replies, reference, len(samples), self._stats)

    def _keeping_answers(self, replies: Iterable[Reply], target: Target) -> Replies:
        kept = self._alone.setdefault(str(target), {})
        for sample, outputs in replies:
            if sample < _ANSWERS_KEPT:
                kept[sample] = answers_in(outputs)[0]
            yield sample, outputs

    def _check_concurrently(self, client: Client, target: Target, label: str) -> str:
        settings, service = self._settings, self._service
        seconds = _CONCURRENT_S / min(len(service.targets), 2)
        reference = reference_of(self._truth, settings, target)
        with self._run.progress(label):
            check = ConcurrentCheck(client, target, service.samples, settings.concurrency, seconds)
            # A share of right rows leaves room for mix-ups, and batching can change generated text.
            # Those are held against the answers given alone, which agreed with the truth.
            if self._truth and not (reference.share or reference.generated):
                return check.against_truth(reference, self._stats)
            rules = reference_of((), settings, target)
            return check.against_itself(self._alone.get(str(target), {}), rules)
