"""Runner's own engines and kinds of input. They come in as any plugin's do."""

from runner.hooks.specs import hookimpl


@hookimpl
def runner_engines() -> dict[str, str]:
    return {
        "local": "runner.engines.local:LocalEngine",
        "ray": "runner.engines.ray.engine:RayEngine",
    }


@hookimpl
def runner_inputs() -> dict[str, str]:
    streamed = dict.fromkeys(("http", "https", "s3", "gs"), "runner.inputs.remote")
    return {**streamed, "pipe": "runner.inputs.pipe"}
