"""A run records the commit and the uncommitted changes of its code. git itself checks the patch."""

import shutil
import subprocess
from pathlib import Path

import pytest

from runner import Record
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


def test_a_file_that_is_ignored_is_named_as_used(typed, repository, write):
    write({"local.py": "def main(): pass"})
    assert record_in(typed("local.py:main").stdout)["code"]["ignored"] == ["local.py"]
    assert "not kept, since git ignores them: local.py" in typed("show", "local_main/v0001").stdout


def test_edits_in_a_submodule_and_to_what_is_left_out_count(typed, repository, write):
    git("clone", ".", "outputs/library")
    git("-c", "protocol.file.allow=always", "submodule", "add", "./outputs/library", "lib")
    write({".env": ""})
    git("add", ".env")
    git("commit", "-m", "Second")
    checksums = []
    for edit in (
        {"lib/fit.py": "A = 1"},
        {"lib/fit.py": "A = 2"},
        {".env": "B=1"},
        {".env": "B=2"},
    ):
        write(edit)
        run = Path(typed("--", "true").stdout.strip())
        checksums.append(record_in(run)["code"]["checksum"])
    assert len({*checksums}) == 4
    git("-C", "lib", "checkout", ".")
    git("apply", str(run / "code.diff"))
    assert Path("lib/fit.py").read_text() == "A = 2"


def test_when_git_fails_the_code_is_unknown(typed, repository, write, monkeypatch):
    write({".gitattributes": "*.bin filter=lfs", "big.bin": "x"})
    git("config", "filter.lfs.process", "false")
    git("config", "filter.lfs.required", "true")
    done = typed("--", "true")
    code = record_in(done.stdout)["code"]
    assert (code["dirty"], code["commit"]) == (True, git("rev-parse", "HEAD"))
    assert f"the state of the code is unknown: {code['unknown']}" in done.stderr

    monkeypatch.setenv("GIT_TEST_ASSUME_DIFFERENT_OWNER", "1")
    run = typed("--", "true").stdout.strip()
    assert "unknown, since git failed: detected dubious ownership" in typed("show", run).stdout


def test_a_new_root_ignores_itself(typed, repository):
    typed("outputs=runs", "--", "true")
    assert git("status", "--short") == ""


def test_a_run_starts_before_its_code_loads(typed, write):
    write({"slow.py": "import time\nLOADED = time.time()\ndef main(): return LOADED"})
    write({"flow.yaml": "steps: {a: {task: 'slow.py:main'}}"})
    flow = Record.load(typed("flow.yaml").stdout.strip())
    step = Record.load(flow.path / "steps/a")
    assert flow.started.timestamp() < step.metrics["result"]
    alone = Record.load(typed("slow.py:main").stdout.strip())
    assert alone.started.timestamp() < alone.metrics["result"]


def test_a_colleague_runs_their_own_project_again(typed, write, tmp_path, monkeypatch):
    write({"ann/exp/fit.py": "def main(): return 1", "bob/exp/fit.py": "def main(): return 2"})
    monkeypatch.setenv("RUNNER_OUTPUTS", str(tmp_path / "shared"))
    monkeypatch.chdir("ann/exp")
    typed(f"{tmp_path}/ann/exp/fit.py:main")

    def again(folder, verb="rerun"):
        monkeypatch.chdir(tmp_path / folder)
        done = typed(verb, "fit_main/v0001")
        return record_in(done.stdout)["metrics"]["result"], done.stderr.split()[2].rstrip(";")

    assert again("bob") == (2, f"{tmp_path}/bob/exp")
    assert again("shared") == (1, f"{tmp_path}/ann/exp")
    shutil.rmtree(tmp_path / "ann")
    assert again("bob/exp", "resume") == (2, f"{tmp_path}/bob/exp")


@pytest.mark.parametrize("flag", ["--skip-worktree", "--assume-unchanged"])
def test_an_edit_that_git_overlooks_is_no_clean_commit(typed, repository, write, flag):
    git("update-index", flag, "fit.py")
    assert not record_in(typed("fit.py:main").stdout)["code"]["dirty"]
    write({"fit.py": "def main(): return 1"})
    run = Path(typed("fit.py:main").stdout.strip())
    assert record_in(run)["code"]["dirty"]
    assert "'fit.py', whose edits git overlooks" in (run / "code.diff").read_text()


@pytest.mark.parametrize("command", [["sh", "bin/train"], ["sh", "-c", "python -m train lr=1"]])
def test_a_copy_of_the_project_runs_its_own_code_again(
    typed, write, tmp_path, monkeypatch, command
):
    for who in ("ada", "bo"):
        write({f"{who}/bin/train": f"echo by {who}", f"{who}/train.py": f"print('by {who}')"})
    monkeypatch.setenv("RUNNER_OUTPUTS", str(tmp_path / "outputs"))
    monkeypatch.chdir("ada")
    run = typed("--", *command).stdout.strip()
    monkeypatch.chdir("../bo")
    assert "by bo" in typed("rerun", run).stderr
