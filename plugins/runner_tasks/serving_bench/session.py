"""The loads of a run, one after another: the warm-up, then a measurement or a search's steps."""

import threading
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any

from runner import Failed, Run
from runner_tasks.serving_bench import search
from runner_tasks.serving_bench.figures import describe_p99s, live_note, p99s_of, step_row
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
        trace: Sequence[float] = (),
    ) -> None:
        self._trace = trace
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
        if times := self._trace:  # A warm-up would put the trace's prompts into the cache.
            rate = len(times) / max(times[-1], 1e-3)
            replay = OpenLoad(rate, len(times), "trace", settings.max_in_flight, 0, times)
            self._run.log.info(f"the trace has {len(times):,} requests in {times[-1]:,.6g} s")
            self._results.measured = self._apply("replaying", replay)
            return
        if settings.warmup:
            guess = self._apply("warming up", self._load(settings.rate, settings.warmup)).rate
        if self._ending.is_set():
            return
        if settings.slo.bounds:
            self._search(settings.rate or guess, settings.slo.bounds)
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

    def _search(self, guess: float, bounds_ms: Mapping[str, float]) -> None:
        results = self._results
        seconds = search.step_seconds(self._settings.duration, max(bounds_ms.values()))
        lowest = search.FEWEST_REQUESTS / seconds
        results.steps = []
        held: dict[float, bool] = {}
        rate: float | None = search.first_rate(guess, lowest)
        while rate:
            step = self._apply(f"trying {rate:,.7g} a second", self._load(rate, seconds), bounds_ms)
            if results.max_rate is None:
                results.measured = step
            if step.good and (absent := bounds_ms.keys() - p99s_of(step).keys()):
                self._abort(
                    f"slo.{min(absent)}_p99_ms can't be measured: it needs streamed replies of "
                    "several tokens, which come one after another and are counted in `usage`"
                )
            if self._ending.is_set():
                return
            held[rate] = self._holds(step)
            if held[rate]:
                results.measured, results.max_rate = step, rate
            else:
                results.first_too_high = step
            results.steps.append({"step": len(held), "rate": rate, "held": held[rate]})
            results.steps[-1] |= step_row(step, bounds_ms)
            verdict = "holds" if held[rate] else "is too much"
            facts = [*describe_p99s(step, bounds_ms), f"{step.errors:,} errors"]
            self._run.log.info(f"{rate:,.7g} a second {verdict}: {', '.join(facts)}")
            rate = search.next_rate(held, lowest)

    def _holds(self, step: Measurement) -> bool:
        slow = any(over > 0.01 * len(step.times(name)) for name, over in step.over_bounds.items())
        return bool(step.good) and not slow and not self._breaks(step, step.requests)

    def _breaks(self, step: Measurement, requests: int) -> bool:
        """Says whether a step of this many requests fails, whatever the rest of them bring."""
        too_slow = max(step.over_bounds.values()) > 0.01 * (requests - step.errors)
        return too_slow or step.errors > self._settings.max_error_rate * requests

    def _apply(
        self,
        label: str,
        load: ClosedLoad | OpenLoad,
        bounds_ms: Mapping[str, float] | None = None,
    ) -> Measurement:
        goodput_ms = self._settings.goodput.bounds
        measured = Measurement(self._endpoints, bounds_ms, goodput_ms, self._run.seed)
        measured.is_trace = bool(self._trace)
        with self._run.progress(label, load.requests or load.duration) as update:
            try:
                measured.began = self._workers.start(load)
                for tick, reports in enumerate(self._workers.reports(), 1):
                    errors = measured.errors
                    measured.add(reports)
                    if measured.errors > errors:
                        self._report_new_errors(measured)
                    if self._ending.is_set():
                        self._workers.stop(_GRACE_S)
                    elif bounds_ms and load.requests and self._breaks(measured, load.requests):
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
