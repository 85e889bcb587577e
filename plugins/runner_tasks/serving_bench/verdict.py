"""Writes down what a run found, and decides whether it succeeded."""

import json
from collections.abc import Iterable

from runner import Failed, Run
from runner_tasks.serving_bench import figures
from runner_tasks.serving_bench.caveats import caveats, client_limits
from runner_tasks.serving_bench.measurement import Measurement
from runner_tasks.serving_bench.session import Results
from runner_tasks.serving_bench.settings import Settings


def conclude(results: Results, settings: Settings, run: Run) -> dict[str, float]:
    """Returns the metrics, or raises Failed with them."""
    measured, metrics = results.measured, {}
    if measured:
        _write(measured, results, run)
        _log(measured, results, run)
        metrics = figures.metrics_of(measured, settings.batch_size)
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
    if results.steps and not results.max_rate:
        last = results.steps[-1]
        return (
            f"no rate holds slo.p99_ms={last['bound_ms']:g}: at {last['rate']:,.7g} a second, "
            f"p99 was {measured.latencies.percentile(99):,.4g} ms"
        )
    return None
