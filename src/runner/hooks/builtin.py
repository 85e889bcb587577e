"""Runner's own engines, inputs and curve readers. They come in as any plugin's do."""

from runner.hooks.specs import hookimpl


@hookimpl
def runner_engines() -> dict[str, str]:
    return {
        "local": "runner.engines.local:LocalEngine",
        "ray": "runner.engines.ray.engine:RayEngine",
    }


@hookimpl
def runner_curve_readers() -> dict[str, str]:
    readers = {
        "*tfevents*": "events:EventFile",
        **dict.fromkeys(("*.csv", "*.tsv", "training.log"), "tables:CsvLog"),
        **dict.fromkeys(("*.jsonl", "*.ndjson", "log.txt"), "json_lines:JsonLines"),
        "trainer_state.json": "hugging_face:TrainerState",
        "all_results.json": "hugging_face:AllResults",
    }
    return {pattern: f"runner.curves.readers.{name}" for pattern, name in readers.items()}


@hookimpl
def runner_inputs() -> dict[str, str]:
    streamed = dict.fromkeys(("http", "https", "s3", "gs"), "runner.inputs.remote")
    return {**streamed, "pipe": "runner.inputs.pipe"}
