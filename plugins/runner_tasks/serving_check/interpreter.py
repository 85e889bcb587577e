"""Runs one of `scripts/` in the server's interpreter, where Paddle is."""

import json
import subprocess
import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from runner import Failed
from runner_tasks.serving.server.launch import environment_of, python_of
from runner_tasks.serving.server.logs import last_words
from runner_tasks.serving.settings import ServerSettings
from runner_tasks.serving.tensors import Tensor


def call_script(name: str, job: Mapping[str, Any], server: ServerSettings, timeout: float) -> Any:
    """The script's JSON answer. It works in a scratch folder, since Paddle litters."""
    python, script = python_of(server), Path(__file__).with_name("scripts") / f"{name}.py"
    env = {k: v for k, v in environment_of(server).items() if not k.lower().endswith("_proxy")}
    with tempfile.TemporaryDirectory(prefix="runner-check-") as scratch:
        Path(scratch, "job.json").write_text(json.dumps(job))
        answer, log = Path(scratch, "answer.json"), Path(scratch, "log")
        try:
            with log.open("wb") as output:
                status = subprocess.run(
                    [python, script],
                    cwd=scratch,
                    env=env,
                    stdin=subprocess.DEVNULL,
                    stdout=output,
                    stderr=output,
                    timeout=min(timeout, 10**6),  # poll() takes no more
                ).returncode
        except subprocess.TimeoutExpired:
            raise Failed(f"{python} didn't finish within {timeout:g} s") from None
        if status or not answer.exists():
            raise Failed(f"{python} ended with status {status}:\n{last_words(log)}")
        return json.loads(answer.read_text())


def plain(tensor: Tensor) -> dict[str, Any]:
    return {"dtype": tensor.variable.dtype, "values": tensor.array.tolist(), "lod": tensor.lod}
