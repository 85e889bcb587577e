"""A measurement as metrics, rows and lines."""

from collections.abc import Iterable, Iterator, Mapping
from math import sqrt
from typing import Any

from runner_tasks.serving_bench.caveats import instability_of
from runner_tasks.serving_bench.latencies import Latencies
from runner_tasks.serving_bench.measurement import Measurement
from runner_tasks.serving_bench.server_metrics import Reading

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
    metrics |= token_metrics(measured)
    if _has_goodput(measured):
        metrics["goodput_per_s"] = measured.goodput.within / measured.seconds
        metrics["goodput_share"] = measured.goodput.within / measured.requests
    metrics["client_cpu"] = measured.busiest.running
    if not measured.is_trace:  # Its seconds differ on purpose.
        metrics["stable"] = int(instability_of(measured) is None)
    return metrics | {"measured_s": measured.seconds}


def _has_goodput(measured: Measurement) -> bool:
    return max(measured.goodput.unknown.values(), default=measured.good) < measured.good


def token_metrics(measured: Measurement) -> dict[str, float]:
    """Returns the figures of a language model, as far as its server's replies allow."""
    metrics: dict[str, float] = {**measured.tokens.totals()}
    if "output_tokens" in metrics:
        metrics["output_tokens_per_s"] = metrics["output_tokens"] / measured.seconds
    for name, times in measured.tokens.times.items():
        if len(times) and (name == "ttft" or "output_tokens" in metrics):
            metrics |= {f"{name}_ms_p{at}": times.percentile(at) for at in (50, 90, 99)}
    if len(gaps := measured.tokens.gaps):
        metrics |= {f"itl_ms_{n}": gaps.percentile(_PERCENTILES[n]) for n in ("p50", "p99", "max")}
    return metrics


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


def p99s_of(measured: Measurement) -> dict[str, float]:
    """Returns the 99th percentile of `latency`, `ttft` and `tpot`, where they were measured."""
    metrics = metrics_of(measured, 1)
    names = ("latency", *measured.tokens.times)
    return {name: metrics[f"{name}_ms_p99"] for name in names if f"{name}_ms_p99" in metrics}


def describe_p99s(measured: Measurement, names: Iterable[str]) -> list[str]:
    p99s = p99s_of(measured)
    found = [f"{name} p99 {p99s[name]:,.4g} ms" for name in names if name in p99s]
    return [text.removeprefix("latency ") for text in found]


def step_row(step: Measurement, bounds_ms: Mapping[str, float]) -> Row:
    bounds = {f"{name}_bound_ms".removeprefix("latency_"): ms for name, ms in bounds_ms.items()}
    p99s = {f"{name}_p99_ms": ms for name, ms in p99s_of(step).items() if name != "latency"}
    return bounds | row_of(step.latencies, step.errors, step.seconds) | p99s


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
        more = dict(zip(("p50_ms", "p99_ms", "max_ms"), row.p50_p99_max_ms, strict=False))
        more |= {"goodput_per_s": row.within / row.length} if _has_goodput(measured) else {}
        yield {
            "second": row.second,
            "requests": row.good + row.errors,
            "errors": row.errors,
            "requests_per_s": round(row.good / row.length, 3),
            "errors_per_s": round(row.errors / row.length, 3),
        } | {name: round(value, 3) for name, value in more.items()}


def token_rows(measured: Measurement) -> Iterator[Row]:
    counted = "output_tokens" in measured.tokens.totals()
    for row in measured.timeline:
        rate = {"output_tokens_per_s": (row.output_tokens or 0) / row.length} if counted else {}
        figures = rate | dict(
            zip(("ttft_p50_ms", "ttft_p99_ms"), row.ttft_p50_p99_ms, strict=False)
        )
        names = ("itl_p50_ms", "itl_p99_ms", "itl_max_ms")
        figures |= dict(zip(names, row.itl_p50_p99_max_ms, strict=False))
        yield {"second": row.second} | {name: round(value, 3) for name, value in figures.items()}


def reading_rows(measured: Measurement, readings: Iterable[Reading]) -> Iterator[Row]:
    """Yields the server's own figures, as far as they were read during this load."""
    for time, found in readings:
        if 0 <= (second := time - measured.began) <= measured.seconds:
            yield {"second": round(second, 2), **found}


def histogram_rows(times: Latencies, middle: str, counted: str) -> Iterator[Row]:
    for low, high, count in times.bins():
        edges = {middle: sqrt(low * high), "from_ms": low, "to_ms": high}
        yield {name: round(value, 6) for name, value in edges.items()} | {counted: count}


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
    if latest.output_tokens is not None:
        parts.append(f"{latest.output_tokens / latest.length:,.0f} tokens/s")
    if latest.ttft_p50_p99_ms:
        parts.append(f"first token {_figure(latest.ttft_p50_p99_ms[0])} ms")
    elif latest.good:
        p50, p99, _ = map(_figure, latest.p50_p99_max_ms)
        parts.append(f"p50 {p50}, p99 {p99} ms")
    if measured.errors:
        parts.append(f"{measured.errors:,} errors")
    return ", ".join(parts)


def _figure(value: float | None) -> str:
    if value is None:
        return "–"
    return f"{value:,.0f}" if isinstance(value, int) or value >= 100 else f"{value:.3g}"
