"""Writes down what a run found, and decides whether it succeeded."""

import json
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

from runner import Failed, Run
from runner_tasks.serving.truth.reference import Share
from runner_tasks.serving_bench import figures
from runner_tasks.serving_bench.caveats import (
    cache_caveats,
    caveats,
    client_limits,
    goodput_caveats,
    token_caveats,
)
from runner_tasks.serving_bench.measurement import Measurement
from runner_tasks.serving_bench.server_metrics import Reading
from runner_tasks.serving_bench.session import Results
from runner_tasks.serving_bench.settings import Settings


@dataclass(frozen=True)
class Sent:
    """What the verdict needs to know of the requests."""

    samples: int
    distinct_prompts: int | None
    """None unless they went to a language model."""
    prompt_seed: int | None
    share: Share | None


def conclude(
    results: Results, sent: Sent, readings: Sequence[Reading], settings: Settings, run: Run
) -> dict[str, float]:
    """Returns the metrics, or raises Failed with them."""
    measured, metrics = results.measured, {}
    if measured:
        _write(measured, results, readings, run)
        _log(measured, results, run)
        metrics = figures.metrics_of(measured, settings.batch_size)
        for caveat in _doubts(measured, results, sent, settings) if measured.good else ():
            run.log.warning(caveat)
        if measured.good and sent.share:
            metrics[sent.share.metric] = _right_rows(measured, settings)
    metrics["total_requests"] = results.total_requests
    if sent.prompt_seed is not None:
        metrics["prompt_seed"] = sent.prompt_seed
    if results.max_rate:
        metrics["max_rate"] = results.max_rate
    if failure := results.failure or (measured and _failure(measured, results, sent, settings)):
        raise Failed(failure, metrics)
    return metrics


def _doubts(
    measured: Measurement, results: Results, sent: Sent, settings: Settings
) -> Iterator[str]:
    yield from goodput_caveats(measured)
    if sent.distinct_prompts:
        yield from token_caveats(measured)
        # What a trace, a conversation or a shared start finds in the cache, real traffic would.
        each = 0 if measured.is_trace else -(-results.total_requests // len(measured.endpoints))
        on_purpose = measured.is_trace or measured.tokens.later_turns or settings.data.shared_words
        yield from cache_caveats(measured, each, sent.distinct_prompts, bool(on_purpose))
    if settings.truth.labels and (rows := measured.good * settings.batch_size) < sent.samples:
        yield (
            f"accuracy is that of {rows:,} of the {sent.samples:,} samples, which go in the "
            "dataset's order and so may be of few classes; measure for longer"
        )


def _write(measured: Measurement, results: Results, readings: Sequence[Reading], run: Run) -> None:
    def write(output: str, rows: Iterable[figures.Row]) -> None:
        run.output(output).write_text("".join(f"{json.dumps(row)}\n" for row in rows))

    write("histogram", figures.histogram_rows(measured.latencies, "latency_ms", "requests"))
    write("timeline", figures.timeline_rows(measured))
    write("endpoints", figures.endpoint_rows(measured))
    write("requests", measured.log.rows([one.name for one in measured.endpoints], measured.began))
    errors = figures.error_rows(measured)
    write("errors", (row | {"message": run.mask(row["message"])} for row in errors))
    if figures.token_metrics(measured).keys() & {"ttft_ms_p50", "output_tokens"}:
        write("tokens", figures.token_rows(measured))
    if len(measured.tokens.gaps):
        write("gaps", figures.histogram_rows(measured.tokens.gaps, "gap_ms", "gaps"))
    if rows := list(figures.reading_rows(measured, readings)):
        write("server_metrics", rows)
    if results.steps:
        write("steps", sorted(results.steps, key=lambda step: step["rate"]))
    if measured.good:
        run.output("percentiles").write_bytes(measured.latencies.percentile_table())


def _log(measured: Measurement, results: Results, run: Run) -> None:
    if len(measured.endpoints) > 1:
        for line in figures.endpoint_table(measured):
            run.log.info(line)
    if measured.good:
        for caveat in caveats(measured):
            run.log.warning(caveat)
    if results.max_rate and results.first_too_high:
        for limit in client_limits(results.first_too_high):
            run.log.warning(f"at the lowest rate that failed, {limit}")


def _failure(measured: Measurement, results: Results, sent: Sent, settings: Settings) -> str | None:
    if measured.errors and (
        not measured.good or measured.errors > settings.max_error_rate * measured.requests
    ):
        most = figures.error_rows(measured)[0]
        share = (
            f"{measured.errors:,} of {measured.requests:,} requests failed, which is over "
            f"max_error_rate={settings.max_error_rate:g}"
            if measured.good
            else f"all {measured.requests:,} requests failed"
        )
        return f"{share}; most often at {most['endpoint']}: {most['kind']}: {most['message']}"
    if not measured.good:
        return "no request was sent; raise duration"
    if sent.share and (right := _right_rows(measured, settings)) < sent.share.least:
        return f"only {right:.2%} of the rows {sent.share.right}, under {sent.share}"
    if results.steps and not results.max_rate:
        given = settings.slo.model_dump(exclude_none=True)
        bounds = " and ".join(f"slo.{key}={bound:g}" for key, bound in given.items())
        found = " and ".join(figures.describe_p99s(measured, settings.slo.bounds))
        return f"no rate holds {bounds}: {results.steps[-1]['rate']:,.7g} a second gave {found}"
    return None


def _right_rows(measured: Measurement, settings: Settings) -> float:
    rows = measured.good * settings.batch_size
    return (rows - measured.misses) / rows
