"""The environment variables through which runner and the code's processes find each other."""

FILES = "RUNNER_FILES"
METRICS = "RUNNER_METRICS"

EVENTS = "RUNNER_EVENTS"
"""The file to which every process appends what it has seen, as JSON lines."""

HEARD = "RUNNER_HEARD"
"""The folder in which the guest writes down what a trainer logs."""

KIND = "RUNNER_KIND"
"""What was typed: an app, a function, a script or a command."""

CHANNEL = "RUNNER_CHANNEL"
"""The socket of the one process that answers runner's questions. That process unsets it."""

PATH = "RUNNER_PATH"
"""That process's import path as JSON, where the code runs in runner's own interpreter."""

SECRET = "RUNNER_SECRET_"
"""Starts the name of each credential that the code was given under an ordinary name."""
OBSERVER = "RUNNER_OBSERVER"
"""The shared memory into which accesses are noted, or `FALLBACK`; empty with `observe=false`."""
FALLBACK = "fallback"
OVERLAY = "RUNNER_OVERLAY"
"""While code runs from a snapshot: lines with the project's folder, the tree, and who kept it."""
