"""Runs one of `scripts/` in the server's interpreter, where Paddle is."""

import json
import subprocess
import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from runner import Failed
from runner_tasks.serving.server.launch import environment_of, python_of
from runner_tasks.serving.server.logs import log_tail
from runner_tasks.serving.settings import ServerSettings
from runner_tasks.serving.tensors import Tensor

_LONGEST_WAIT_S = 10**6  # poll() takes no more


class Script:
    """A script that waits for its one job, in a scratch folder, since Paddle leaves logs."""

    def __init__(self, name: str, server: ServerSettings) -> None:
        self.python = python_of(server)
        env = {k: v for k, v in environment_of(server).items() if not k.lower().endswith("_proxy")}
        self._scratch = tempfile.TemporaryDirectory(prefix="runner-check-")
        self._log = Path(self._scratch.name, "log")
        with self._log.open("wb") as log:
            self._process = subprocess.Popen(
                [self.python, Path(__file__).with_name("scripts") / f"{name}.py"],
                cwd=self._scratch.name,
                env=env,
                stdin=subprocess.PIPE,
                stdout=log,
                stderr=log,
            )

    def answer(self, job: Mapping[str, Any], timeout: float) -> Any:
        """Returns the script's answer to the job, or raises Failed. Either way it is closed."""
        try:
            self._process.communicate(json.dumps(job).encode(), min(timeout, _LONGEST_WAIT_S))
            status, answer = self._process.returncode, self._log.with_name("answer.json")
            if status or not answer.exists():
                raise Failed(f"{self.python} ended with status {status}:\n{log_tail(self._log)}")
            return json.loads(answer.read_text())
        except subprocess.TimeoutExpired:
            raise Failed(f"{self.python} didn't finish within {timeout:g} s") from None
        finally:
            self.close()

    def close(self) -> None:
        with self._scratch, self._process:
            self._process.kill()


def plain(tensor: Tensor) -> dict[str, Any]:
    return {"dtype": tensor.variable.dtype, "values": tensor.array.tolist(), "lod": tensor.lod}
