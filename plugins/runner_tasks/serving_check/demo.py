"""Checks the sample server against the arithmetic of its model."""

import json
from pathlib import Path
from typing import Any

from runner_tasks.serving.sample_server import READY, price, sample_service


def samples(folder: Path) -> dict[str, Any]:
    rows, service = sample_service(folder)
    truth = folder / "truth.jsonl"
    truth.write_text("".join(json.dumps({"price": [price(row)]}) + "\n" for row in rows))
    return service | {"truth.file": truth, "expect.log": [READY], "expect.not_log": ["Traceback"]}
