"""A measurement as metrics, rows and lines."""

from collections.abc import Iterator
from math import sqrt
from typing import Any

from runner_tasks.serving_bench.caveats import instability_of
from runner_tasks.serving_bench.latencies import Latencies
from runner_tasks.serving_bench.measurement import Measurement

Row = dict[str, Any]

_PERCENTILES = {"p50": 50, "p80": 80, "p90": 90, "p99": 99, "p999": 99.9, "max": 100}


def metrics_of(measured: Measurement, batch_size: int) -> dict[str, float]:
    """Returns the metrics. Without a good reply there is no rate or latency, not even a zero."""
    metrics: dict[str, float] = {"requests": measured.requests, "errors": measured.errors}
    if not measured.good:
        return metrics
    latencies = measured.latencies
    metrics |= {"requests_per_s": measured.rate, "samples_per_s": measured.rate * batch_size}
    metrics["latency_ms_mean"] = latencies.mean
    metrics |= {f"latency_ms_{name}": latencies.percentile(at) for name, at in _PERCENTILES.items()}
    if len(measured.send_delays):
        metrics["send_delay_ms_p99"] = measured.send_delays.percentile(99)
    return metrics | {
        "client_cpu": measured.busiest.running,
        "stable": int(instability_of(measured) is None),
        "measured_s": measured.seconds,
    }


def row_of(latencies: Latencies, errors: int, seconds: float) -> Row:
    """Returns the figures of an endpoint or of a search's step."""
    row: Row = {"requests": len(latencies) + errors, "errors": errors}
    if not len(latencies):
        return row
    percentiles = {
        f"{name}_ms": latencies.percentile(_PERCENTILES[name])
        for name in ("p50", "p90", "p99", "max")
    }
    return row | {"requests_per_s": round(len(latencies) / seconds, 3)} | percentiles


def endpoint_rows(measured: Measurement) -> Iterator[Row]:
    for stats in measured.endpoints:
        yield {"endpoint": stats.name} | row_of(stats.latencies, stats.errors, measured.seconds)


def error_rows(measured: Measurement) -> list[Row]:
    """Returns a row for each endpoint and kind of error, the most frequent first."""
    rows: list[Row] = [
        {"endpoint": stats.name, "kind": kind, "count": one.count, "message": one.first_message}
        for stats in measured.endpoints
        for kind, one in stats.errors_by_kind.items()
    ]
    return sorted(rows, key=lambda row: -row["count"])


def timeline_rows(measured: Measurement) -> Iterator[Row]:
    for row in measured.timeline:
        percentiles = zip(("p50_ms", "p99_ms", "max_ms"), row.p50_p99_max_ms, strict=False)
        yield {
            "second": row.second,
            "requests": row.good + row.errors,
            "errors": row.errors,
            "requests_per_s": round(row.good / row.length, 3),
            "errors_per_s": round(row.errors / row.length, 3),
        } | {name: round(value, 3) for name, value in percentiles}


def histogram_rows(measured: Measurement) -> Iterator[Row]:
    for low, high, count in measured.latencies.bins():
        edges = {"latency_ms": sqrt(low * high), "from_ms": low, "to_ms": high}
        yield {name: round(value, 6) for name, value in edges.items()} | {"requests": count}


def endpoint_table(measured: Measurement) -> Iterator[str]:
    columns = ("requests", "errors", "requests_per_s", "p50_ms", "p99_ms")
    lines = [["endpoint", *columns]]
    for row in endpoint_rows(measured):
        lines.append([row["endpoint"], *(_figure(row.get(name)) for name in columns)])
    first, *widths = (max(map(len, column)) for column in zip(*lines, strict=True))
    for name, *cells in lines:
        yield "  ".join([name.ljust(first), *map(str.rjust, cells, widths)])


def live_note(measured: Measurement) -> str:
    latest = measured.last_second()
    parts = [f"{latest.good / latest.length:,.0f}/s"]
    if latest.good:
        p50, p99, _ = map(_figure, latest.p50_p99_max_ms)
        parts.append(f"p50 {p50}, p99 {p99} ms")
    if measured.errors:
        parts.append(f"{measured.errors:,} errors")
    return ", ".join(parts)


def _figure(value: float | None) -> str:
    if value is None:
        return "–"
    return f"{value:,.0f}" if isinstance(value, int) or value >= 100 else f"{value:.3g}"
