"""Writes down what a run found, and decides whether it succeeded."""

import json
from collections.abc import Iterable

from runner import Failed, Run
from runner_tasks.serving_bench import figures
from runner_tasks.serving_bench.caveats import caveats, client_limits, token_caveats
from runner_tasks.serving_bench.measurement import Measurement
from runner_tasks.serving_bench.session import Results
from runner_tasks.serving_bench.settings import Settings


def conclude(
    results: Results, distinct_prompts: int | None, settings: Settings, run: Run
) -> dict[str, float]:
    """Returns the metrics, or raises Failed with them."""
    measured, metrics = results.measured, {}
    if measured:
        _write(measured, results, run)
        _log(measured, results, run)
        metrics = figures.metrics_of(measured, settings.batch_size)
        if measured.good and distinct_prompts:
            sent = -(-results.total_requests // len(measured.endpoints))
            for caveat in token_caveats(measured, sent, distinct_prompts):
                run.log.warning(caveat)
        if measured.good and settings.top1 and settings.has_truth:
            metrics["top1"] = _top1_share(measured, settings)
    metrics["total_requests"] = results.total_requests
    if results.max_rate:
        metrics["max_rate"] = results.max_rate
    if failure := results.failure or (measured and _failure(measured, results, settings)):
        raise Failed(failure, metrics)
    return metrics


def _write(measured: Measurement, results: Results, run: Run) -> None:
    def write(output: str, rows: Iterable[figures.Row]) -> None:
        run.output(output).write_text("".join(f"{json.dumps(row)}\n" for row in rows))

    write("histogram", figures.histogram_rows(measured))
    write("timeline", figures.timeline_rows(measured))
    write("endpoints", figures.endpoint_rows(measured))
    errors = figures.error_rows(measured)
    write("errors", (row | {"message": run.mask(row["message"])} for row in errors))
    if figures.token_metrics(measured).keys() & {"ttft_ms_p50", "output_tokens"}:
        write("tokens", figures.token_rows(measured))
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


def _failure(measured: Measurement, results: Results, settings: Settings) -> str | None:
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
    if settings.top1 and (right := _top1_share(measured, settings)) < settings.top1:
        return f"only {right:.2%} of the rows have the truth's top-1, under top1={settings.top1:g}"
    if results.steps and not results.max_rate:
        given = settings.slo.model_dump(exclude_none=True)
        bounds = " and ".join(f"slo.{key}={bound:g}" for key, bound in given.items())
        found = " and ".join(figures.describe_p99s(measured, settings.slo.bounds))
        return f"no rate holds {bounds}: {results.steps[-1]['rate']:,.7g} a second gave {found}"
    return None


def _top1_share(measured: Measurement, settings: Settings) -> float:
    rows = measured.good * settings.batch_size
    return (rows - measured.top1_misses) / rows
