"""A run records the commit and the uncommitted changes of its code. git itself checks the patch."""

import subprocess
from pathlib import Path

import pytest

from tests.support.watching import record_in


def git(*arguments):
    command = ["git", "-c", "user.name=A", "-c", "user.email=a@example.org", *arguments]
    return subprocess.run(command, check=True, capture_output=True, text=True).stdout.strip()


@pytest.fixture
def repository(typed, write):
    write({"fit.py": "def main(): pass", "big.bin": "", ".gitignore": "local.py\noutputs\n"})
    git("init", "-b", "work")
    git("config", "diff.noprefix", "true")
    git("add", ".")
    git("commit", "-m", "First")


def test_outside_git_there_is_no_code(typed):
    assert record_in(typed("--", "true").stdout)["code"] is None


def test_the_patch_rebuilds_what_ran_without_what_is_ignored_or_large(typed, repository, write):
    clean = record_in(typed("fit.py:main").stdout)["code"]
    assert [clean[key] for key in ("commit", "branch", "dirty")] == [
        git("rev-parse", "HEAD"),
        "work",
        False,
    ]

    edited = {"fit.py": "import local\ndef main(): import late", "late.py": "LATE = 'é'\n"}
    write({**edited, "local.py": "PRIVATE = 1", "unused.py": "", "big.bin": "x" * 2_000_000})
    run = Path(typed("fit.py:main").stdout.strip())
    patch = (run / "code.diff").read_text()
    assert (record_in(run)["code"]["dirty"], "Left out: 'big.bin', for its size" in patch) == (
        True,
        True,
    )
    assert "PRIVATE" not in patch
    assert "code has changed" not in typed("rerun", run).stderr
    assert "code has changed since fit_main/v0001" in typed("rerun", "fit_main/v0001").stderr

    git("clone", ".", "copy")
    git("-C", "copy", "apply", str(run / "code.diff"))
    assert {file.name: file.read_text() for file in Path("copy").glob("*.py")} == edited
