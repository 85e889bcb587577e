import json

import pytest


@pytest.fixture
def outputs(tmp_path):
    return tmp_path / "outputs"


@pytest.fixture
def command(typed):
    """Runs a command in this process: its status, its output (parsed with --json) and errors."""

    def call(*arguments):
        done = typed(*arguments)
        out = json.loads(done.stdout) if "--json" in arguments and done.stdout else done.stdout
        return done.returncode, out, done.stderr

    return call
