"""The loads of a run, one after another: the warm-up, then a measurement or a search's steps."""

import threading
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any

from runner import Failed, Run
from runner_tasks.serving_bench import search
from runner_tasks.serving_bench.figures import live_note, row_of
from runner_tasks.serving_bench.generator.messages import TICKS_PER_S, ClosedLoad, OpenLoad
from runner_tasks.serving_bench.measurement import Measurement
from runner_tasks.serving_bench.settings import Settings
from runner_tasks.serving_bench.workers import Workers

_GRACE_S = 1.0
"""How long an interrupted run waits for the requests in flight."""


@dataclass
class Results:
    """All that is known so far, so that it can be kept however the run ends."""

    measured: Measurement | None = None
    """In a search: the highest step that held, else the last."""
    total_requests: int = 0
    steps: list[dict[str, Any]] | None = None
    max_rate: float | None = None
    first_too_high: Measurement | None = None
    failure: str | None = None
    """What cut the run short, other than the user."""


class Session:
    def __init__(
        self,
        settings: Settings,
        run: Run,
        workers: Workers,
        endpoints: Sequence[str],
        server_death: Callable[[], str | None],
    ) -> None:
        self._settings, self._run, self._workers = settings, run, workers
        self._endpoints, self._server_death = endpoints, server_death
        self._results = Results()
        self._ending = threading.Event()
        self._reported: set[tuple[str, str]] = set()

    def run(self) -> Results:
        """Applies the loads in a thread, so that Ctrl-C can't leave the counts half updated."""
        pool = ThreadPoolExecutor(1)
        try:
            work = pool.submit(self._loads)
            try:
                work.result()
            except KeyboardInterrupt:
                self._ending.set()
                work.result()
        finally:
            self._ending.set()
            pool.shutdown(wait=False)
        return self._results

    def _loads(self) -> None:
        settings, guess = self._settings, 0.0
        if settings.warmup:
            guess = self._apply("warming up", self._load(settings.rate, settings.warmup)).rate
        if self._ending.is_set():
            return
        if settings.slo.p99_ms:
            self._search(settings.rate or guess, settings.slo.p99_ms)
        else:
            load = self._load(settings.rate, settings.duration, settings.requests)
            self._results.measured = self._apply("measuring", load)

    def _load(
        self, rate: float | None, seconds: float, count: int | None = None
    ) -> ClosedLoad | OpenLoad:
        settings = self._settings
        if rate is None:
            return ClosedLoad(settings.threads, None if count else seconds, count)
        count = count or max(1, round(rate * seconds))
        return OpenLoad(rate, count, settings.arrival, settings.max_in_flight, self._run.seed)

    def _search(self, guess: float, bound_ms: float) -> None:
        results, seconds = self._results, search.step_seconds(self._settings.duration, bound_ms)
        lowest = search.FEWEST_REQUESTS / seconds
        results.steps = []
        held: dict[float, bool] = {}
        rate: float | None = search.first_rate(guess, lowest)
        while rate:
            load = self._load(rate, seconds)
            step = self._apply(f"trying {rate:,.7g} a second", load, bound_ms)
            if results.max_rate is None:
                results.measured = step
            if self._ending.is_set():
                return
            held[rate] = bool(step.good) and not self._breaks(step, step.requests)
            if held[rate]:
                results.measured, results.max_rate = step, rate
            else:
                results.first_too_high = step
            row = row_of(step.latencies, step.errors, step.seconds)
            facts = {"step": len(held), "rate": rate, "held": held[rate], "bound_ms": bound_ms}
            results.steps.append(facts | row)
            verdict = "holds" if held[rate] else "is too much"
            latency = f"p99 {row['p99_ms']:,.1f} ms, " if step.good else ""
            self._run.log.info(f"{rate:,.7g} a second {verdict}: {latency}{step.errors:,} errors")
            rate = search.next_rate(held, lowest)

    def _breaks(self, step: Measurement, requests: int) -> bool:
        """Says whether a step of this many requests fails, whatever the rest of them bring."""
        too_slow = step.over_bound > 0.01 * (requests - step.errors)
        return too_slow or step.errors > self._settings.max_error_rate * requests

    def _apply(
        self, label: str, load: ClosedLoad | OpenLoad, bound_ms: float | None = None
    ) -> Measurement:
        measured = Measurement(self._endpoints, bound_ms)
        with self._run.progress(label, load.requests or load.duration) as update:
            try:
                for tick, reports in enumerate(self._workers.apply(load), 1):
                    errors = measured.errors
                    measured.add(reports)
                    if measured.errors > errors:
                        self._report_new_errors(measured)
                    if self._ending.is_set():
                        self._workers.stop(_GRACE_S)
                    elif bound_ms and load.requests and self._breaks(measured, load.requests):
                        self._workers.stop(self._settings.timeout + _GRACE_S)
                    if tick % (TICKS_PER_S // 2) == 0:
                        done = measured.requests if load.requests else measured.sending_s
                        update(done, live_note(measured))
            except Failed as failure:
                self._abort(str(failure))
        measured.close()
        self._results.total_requests += measured.requests + measured.abandoned
        if measured.abandoned:
            self._run.log.info(f"{measured.abandoned:,} requests in flight were left uncounted")
        return measured

    def _report_new_errors(self, measured: Measurement) -> None:
        for stats in measured.endpoints:
            for kind, errors in stats.errors_by_kind.items():
                if (stats.name, kind) not in self._reported:
                    self._reported.add((stats.name, kind))
                    self._run.log.warning(f"{stats.name}: {kind}: {errors.first_message}")
        if not self._ending.is_set() and (death := self._server_death()):
            self._abort(f"under load, {death}")

    def _abort(self, failure: str) -> None:
        self._results.failure = self._results.failure or failure
        self._ending.set()
