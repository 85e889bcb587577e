"""What runs units. An engine decides where and when, and nothing else."""

from runner.engines.engine import Engine, Resources


def start_engine(resources: Resources) -> Engine:
    if resources.engine == "ray":
        from runner.engines.ray.engine import RayEngine

        return RayEngine(resources)
    from runner.engines.local import LocalEngine

    return LocalEngine(resources)
