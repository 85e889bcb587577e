import subprocess

import pytest

from runner.cli import main


@pytest.fixture
def ask(tmp_path, monkeypatch, capfd):
    """Runs a command that starts no run, in this process, on one of the test's roots."""
    monkeypatch.chdir(tmp_path)

    def ask(root, *arguments, status=0):
        capfd.readouterr()
        words = [*map(str, arguments), "--outputs", str(tmp_path / root)]
        done = subprocess.CompletedProcess(words, main(words), *capfd.readouterr())
        assert done.returncode == status, done.stderr
        return done

    return ask
