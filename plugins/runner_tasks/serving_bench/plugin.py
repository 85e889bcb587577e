"""Declares serving_bench."""

from runner import Chart, Metric, Output, Table, Task, hookimpl
from runner_tasks.serving.settings import SERVER_OUTPUTS, devices
from runner_tasks.serving_bench.settings import Settings

_LATENCY = "latency (ms)"
_OUTPUTS = {
    "histogram": Output(
        "histogram.jsonl",
        "How long the good replies took.",
        show=[Chart("latency_ms", ["requests"], _LATENCY, "requests", kind="bar", log_x=True)],
    ),
    "timeline": Output(
        "timeline.jsonl",
        "The replies of each second.",
        show=[
            Chart("second", ["requests_per_s", "errors_per_s"], "second", "replies a second"),
            Chart("second", ["p50_ms", "p99_ms", "max_ms"], "second", _LATENCY),
        ],
    ),
    "steps": Output(
        "steps.jsonl",
        "Each rate that the search tried, in order of rate.",
        optional=True,
        show=[
            Chart("rate", ["p50_ms", "p99_ms", "bound_ms"], "requests a second", _LATENCY),
            Table(("step", "rate", "held", "requests", "errors", "requests_per_s", "p99_ms")),
        ],
    ),
    "endpoints": Output("endpoints.jsonl", "The figures of each endpoint.", show=[Table()]),
    "errors": Output(
        "errors.jsonl", "Errors by endpoint and kind, with the first message.", show=[Table()]
    ),
    "percentiles": Output(
        "latency.hgrm", "Percentiles in ms, for HdrHistogram's plotters.", optional=True
    ),
    **SERVER_OUTPUTS,
}
_METRICS = {
    "samples_per_s": Metric("samples a second", better="higher", headline=True),
    "latency_ms_p99": Metric("p99 latency (ms)", better="lower", headline=True),
    "max_rate": Metric("highest rate within the bound", better="higher", headline=True),
    "latency_ms_p50": Metric("median latency (ms)", better="lower", headline=True),
    "requests_per_s": Metric("good replies a second", better="higher"),
    "requests": Metric("requests measured"),
    "errors": Metric("errors", better="lower"),
    "latency_ms_mean": Metric("mean latency (ms)", better="lower"),
    "latency_ms_p80": Metric("p80 latency (ms)", better="lower"),
    "latency_ms_p90": Metric("p90 latency (ms)", better="lower"),
    "latency_ms_p999": Metric("p99.9 latency (ms)", better="lower"),
    "latency_ms_max": Metric("longest latency (ms)", better="lower"),
    "measured_s": Metric("seconds measured"),
    "total_requests": Metric("requests, with the warm-up and every step"),
    "client_cpu": Metric("share of a core that the busiest worker used", better="lower"),
    "send_delay_ms_p99": Metric("p99 of the sends' lateness (ms)", better="lower"),
    "stable": Metric("whether the seconds agree", better="higher"),
}


@hookimpl
def runner_tasks() -> list[Task]:
    return [
        Task(
            "serving_bench",
            "runner_tasks.serving_bench.task:bench",
            Settings,
            summary="Measure a model server's throughput and latency, checking every reply.",
            devices=devices,
            outputs=_OUTPUTS,
            metrics=_METRICS,
            check="runner_tasks.serving_bench.task:preflight",
            demo="runner_tasks.serving_bench.demo:samples",
            presets=["runner_conf.service"],
        )
    ]
