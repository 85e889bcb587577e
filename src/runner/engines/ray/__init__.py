"""Runs units as Ray tasks. Importing this package imports Ray, or says how to get it."""

import os
from importlib import import_module

from runner.errors import Refused

# Under `uv run`, Ray would otherwise upload the working directory, outputs and all.
os.environ.setdefault("RAY_ENABLE_UV_RUN_RUNTIME_ENV", "0")

try:
    import_module("ray")
except ImportError:
    raise Refused("engine=ray needs an extra: pip install 'hydra-task-runner[ray]'") from None
