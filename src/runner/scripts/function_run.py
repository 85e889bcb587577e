"""The `Run` that a user's function is given, in the function's own process."""

from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

from runner.engines.engine import Resources
from runner.errors import Failed
from runner.execution.context import Run
from runner.execution.log import run_log
from runner.execution.mapping import Mapper
from runner.execution.outputs import OutputFiles


@contextmanager
def function_run(
    emit: Callable[..., None],
    module: str,
    directory: str,
    resources: dict[str, Any],
    reuse: bool,
    secrets: list[str],
    device: str,
    seed: int,
) -> Iterator[Run]:
    """Yields the run. At its end, reports the units and raises `Failed` if any has failed."""
    path = Path(directory)
    outputs, needs = OutputFiles(path, {}), Resources(**{**resources, "module": module})
    with (
        run_log(path, secrets, relayed=True) as log,
        closing(Mapper(needs, reuse, path, outputs, log)) as mapper,
    ):
        try:
            yield Run(path, log, device, needs.workers, seed, outputs, mapper, frozenset(secrets))
            mapper.finish()
        finally:
            emit("units", counts=dict(mapper.counts))
    if failure := mapper.failure():
        raise Failed(failure)
