"""Declares serving_bench."""

from runner import Chart, Metric, Output, Table, Task, hookimpl
from runner_tasks.serving.settings import SERVER_OUTPUTS, devices
from runner_tasks.serving_bench.settings import Settings

_LATENCY = "latency (ms)"
_TOKEN_P99S = ("ttft_p99_ms", "ttft_bound_ms", "tpot_p99_ms", "tpot_bound_ms")
_RATES = ("requests_per_s", "errors_per_s", "goodput_per_s")
_GAP = "gap between tokens (ms)"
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
            Chart("second", ["p50_ms", "p99_ms", "max_ms"], "second", _LATENCY),
            Chart("second", _RATES, "second", "replies a second"),
        ],
    ),
    "server_metrics": Output(
        "server_metrics.jsonl",
        "What the server said of itself each second.",
        optional=True,
        show=[
            Chart("second", ["queued", "running"], "second", "requests in the server"),
            Chart("second", ["cache_use"], "second", "share of its cache in use"),
        ],
    ),
    "tokens": Output(
        "tokens.jsonl",
        "A language model's tokens and their times, by the second in which replies ended.",
        optional=True,
        show=[
            Chart("second", ["output_tokens_per_s"], "second", "output tokens a second"),
            Chart("second", ["ttft_p50_ms", "ttft_p99_ms"], "second", "time to first token (ms)"),
            Chart("second", ["itl_p50_ms", "itl_p99_ms", "itl_max_ms"], "second", _GAP),
        ],
    ),
    "gaps": Output(
        "gaps.jsonl",
        "How long the streams paused between their events.",
        optional=True,
        show=[Chart("gap_ms", ["gaps"], _GAP, "gaps", kind="bar", log_x=True)],
    ),
    "steps": Output(
        "steps.jsonl",
        "Each rate that the search tried, in order of rate.",
        optional=True,
        show=[
            Chart(
                "rate",
                ["p50_ms", "p99_ms", "bound_ms", *_TOKEN_P99S],
                "requests a second",
                _LATENCY,
            ),
            Table(),
        ],
    ),
    "endpoints": Output("endpoints.jsonl", "The figures of each endpoint.", show=[Table()]),
    "errors": Output(
        "errors.jsonl", "Errors by endpoint and kind, with the first message.", show=[Table()]
    ),
    "requests": Output("requests.jsonl", "Each request's times, tokens and error.", optional=True),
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
    "output_tokens_per_s": Metric("output tokens a second", better="higher", headline=True),
    "ttft_ms_p50": Metric("median time to first token (ms)", better="lower", headline=True),
    "goodput_per_s": Metric("replies a second within the bounds", better="higher", headline=True),
    "goodput_share": Metric("share of requests within the bounds", better="higher"),
    "requests_per_s": Metric("good replies a second", better="higher"),
    "requests": Metric("requests measured"),
    "errors": Metric("errors", better="lower"),
    "latency_ms_mean": Metric("mean latency (ms)", better="lower"),
    "latency_ms_p80": Metric("p80 latency (ms)", better="lower"),
    "latency_ms_p90": Metric("p90 latency (ms)", better="lower"),
    "latency_ms_p999": Metric("p99.9 latency (ms)", better="lower"),
    "latency_ms_max": Metric("longest latency (ms)", better="lower"),
    "ttft_ms_p90": Metric("p90 time to first token (ms)", better="lower"),
    "ttft_ms_p99": Metric("p99 time to first token (ms)", better="lower"),
    "tpot_ms_p50": Metric("median time for each further token (ms)", better="lower"),
    "tpot_ms_p90": Metric("p90 time for each further token (ms)", better="lower"),
    "tpot_ms_p99": Metric("p99 time for each further token (ms)", better="lower"),
    "itl_ms_p50": Metric("median gap between tokens (ms)", better="lower"),
    "itl_ms_p99": Metric("p99 gap between tokens (ms)", better="lower"),
    "itl_ms_max": Metric("longest gap between tokens (ms)", better="lower"),
    "input_tokens": Metric("input tokens, as the server counted them"),
    "cached_tokens": Metric("input tokens that it took from its cache"),
    "output_tokens": Metric("output tokens, as the server counted them"),
    "top1": Metric("share of rows with the truth's top-1", better="higher"),
    "accuracy": Metric("share of rows that get their label", better="higher"),
    "prompt_seed": Metric("the data.prompt_seed that repeats the prompts"),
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
            live=True,
            outputs=_OUTPUTS,
            metrics=_METRICS,
            check="runner_tasks.serving_bench.task:preflight",
            demo="runner_tasks.serving_bench.demo:samples",
            presets=["runner_conf.service"],
        )
    ]
