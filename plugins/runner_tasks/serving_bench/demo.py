"""A short load on the sample server."""

from pathlib import Path
from typing import Any

from runner_tasks.serving.sample_server import sample_service


def samples(folder: Path) -> dict[str, Any]:
    _, service = sample_service(folder)
    return service | {"threads": 4, "batch_size": 8, "warmup": 0.2, "duration": 3}
