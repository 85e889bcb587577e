"""Our dataset layouts and protocols. They come in as any plugin's do.

Every command imports this module, so it only names them.
"""

from runner import hookimpl


@hookimpl
def runner_layouts() -> dict[str, str]:
    """The first of these that claims an input reads it."""
    return {
        "tars": "runner_tasks.datasets.layouts.tars:Tars",
        "coco": "runner_tasks.datasets.layouts.coco:Coco",
        "voc": "runner_tasks.datasets.layouts.voc:Voc",
        "yolo": "runner_tasks.datasets.layouts.yolo:Yolo",
        "folders": "runner_tasks.datasets.layouts.folders:Folders",
        "parquet": "runner_tasks.datasets.layouts.parquet:Parquet",
        "tables": "runner_tasks.datasets.layouts.tables:Tables",
    }


@hookimpl
def runner_serving_schemes() -> dict[str, str]:
    modules = {
        "pipeline": ("pipeline+http", "pipeline+grpc"),
        "general": ("general+brpc", "general+grpc", "general+http"),
        "feed": ("feed+http",),
        "kserve": ("kserve+http", "kserve+grpc"),
        "openai": ("openai+http",),
        "anthropic": ("anthropic+http",),
        "form": ("form+http",),
        "plain": ("json+http", "bytes+http"),
    }
    return {
        name: f"runner_tasks.serving.protocols.{module}:SCHEMES"
        for module, names in modules.items()
        for name in names
    }
