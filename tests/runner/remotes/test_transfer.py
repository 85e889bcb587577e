import itertools
import json
import os
import shutil
import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
import yaml

from runner import Input, Record, Refused
from runner.remotes.pull import Pull
from runner.remotes.push import Push
from runner.remotes.remote import Remote
from runner.remotes.transport import Folder
from runner.storage.liveness import keep_alive
from tests.support import ROOT
from tests.support.records import write_run
from tests.support.remotes import checksum, entries_in, object_of, runs_in, saved_run
from tests.support.watching import bytes_in, wait_until


@pytest.fixture
def trained(tmp_path):
    """A model that was made from a dataset, in the root `a`."""
    saved_run(tmp_path / "a", "data/v0001", {"rows": b"1,2,3"})
    files = {"model": b"weights", "deep/é x": b"", "best": b"weights"}
    facts = {"reads": ["data/v0001"], "logged": [{"step": 0, "loss": 2}], "metrics": {"loss": 2}}
    return saved_run(tmp_path / "a", "train/v0001", files, {"last": "model"}, **facts)


def names(done):
    return [f"{run['task']}/{run['path'].rpartition('/')[2]}" for run in json.loads(done.stdout)]


def test_a_run_travels_with_its_sources_its_tag_and_its_note(ask, trained, tmp_path):
    saved_run(tmp_path / "a", "train/v0002", {"model": b"other"})
    (trained.path / "files/empty").mkdir()
    (trained.path / "files/model").chmod(0o555)
    ask("a", "tag", "train/v0001", "prod")
    ask("a", "note", "train/prod", "the best")
    ask("a", "push", "r", "train/prod")
    ask("b", "pull", "r", "train/prod")
    pulled = Record.load(tmp_path / "b/train/prod")
    assert (pulled.id, pulled.note, pulled.curve("loss")) == (trained.id, "the best", [(0, 2)])
    assert names(ask("b", "ls", "--json")) == ["train/v0001", "data/v0001"]
    assert bytes_in(pulled.path / "files") == bytes_in(trained.path / "files")
    files = pulled.path / "files"
    assert (str((files / "last").readlink()), (files / "empty").is_dir()) == ("model", True)
    modes = [(files / name).stat().st_mode & 0o700 for name in ("model", "best", "../run.log")]
    assert modes == [0o500, 0o400, 0o600]
    assert (files / "model").stat().st_mtime_ns == (trained.path / "files/model").stat().st_mtime_ns
    assert (tmp_path / "b/train/latest").resolve() == pulled.path
    assert (tmp_path / "b/.gitignore").read_text() == "*\n"
    ask("b", "verify", "train/prod")


def test_nothing_is_sent_or_fetched_twice(ask, trained, tmp_path):
    def moved(root, command):
        return json.loads(ask(root, command, "r", "--json").stdout)

    big = os.urandom(100_000)
    saved_run(tmp_path / "a", "train/v0002", {"one": big, "two": big})
    assert 100_000 < moved("a", "push")["size"] < 110_000
    assert 100_000 < moved("b", "pull")["size"] < 110_000
    saved_run(tmp_path / "a", "train/v0003", {"three": big})
    assert moved("a", "push")["size"] < 1000
    assert moved("b", "pull")["size"] < 1000
    for again in (moved("a", "push"), moved("b", "pull"), moved("b", "push"), moved("a", "pull")):
        assert (again["runs"], again["files"], again["unchanged"]) == ({}, 0, 4)
    # Code that resumes a run would overwrite both of two names for one file.
    files = tmp_path / "b/train/v0002/files"
    assert not (files / "one").samefile(files / "two")


@pytest.mark.parametrize("count", [1, 300])
def test_a_push_with_nothing_new_asks_the_same_of_any_number_of_files(
    ask, tmp_path, monkeypatch, count
):
    saved_run(tmp_path / "a", "train/v0001", {str(n): b"%d" % n for n in range(count)})
    ask("a", "push", "r")
    asked = []
    for name in ("sizes", "size", "read", "write"):
        method = getattr(Folder, name)
        monkeypatch.setattr(Folder, name, lambda *a, m=method: asked.append(a[1]) or m(*a))
    ask("a", "push", "r")
    assert asked == ["runner-remote.json", "runs"]


def test_references_follow_runs_whose_versions_are_taken_through_three_roots(
    ask, trained, tmp_path
):
    a = tmp_path / "a"
    path = f"{a}/train/v0001/files/model"
    settings = {"outputs": str(a), "ckpt": path, "baseline": "train/v0001", "n": "xtrain/v0001"}
    settings |= {"set": "sets/train/v0001", "far": "/sets/a/train/v0001", "v": "${v}/train/v0001"}
    facts = {"reads": ["data/v0001"], "baseline": "train/v0001", "resumed_from": "train/v0001"}
    tuned = saved_run(a, "train/v0002", {"m": b"2"}, settings=settings, **facts)
    (tuned.path / "config.yaml").write_text(json.dumps(settings))
    for root, taken in {"b": 1, "c: 3": 3}.items():
        for name in (f"{task}/v{n + 1:04}" for task in ("train", "data") for n in range(taken)):
            saved_run(tmp_path / root, name, {"own": b"own"})
    ask("a", "push", "r1", "train/v0002")
    assert "train/v0002 there is train/v0003 here" in ask("b", "pull", "r1").stderr
    shutil.move(tmp_path / "b", tmp_path / "moved")
    ask("moved", "push", "r2", "train/v0003")
    ask("c: 3", "pull", "r2")
    root = tmp_path / "c: 3"
    run = Record.load(runs_in(root)[tuned.id])
    assert (run.name, run.resumed_from) == ("train/v0005", "train/v0004")
    assert runs_in(root)[trained.id].name == "v0004"
    read = {key: (e["runs"][0]["run"], e["runs"][0]["path"]) for key, e in run.inputs.items()}
    assert read == {
        "data": ("data/v0004", f"{root}/data/v0004"),
        "baseline": ("train/v0004", f"{root}/train/v0004"),
    }
    moved = {"ckpt": f"{root}/train/v0004/files/model", "baseline": "train/v0004"}
    moved |= {"v": "${v}/train/v0004"}
    assert run.settings == settings | moved
    assert yaml.safe_load((run.path / "config.yaml").read_text()) == (settings | moved)


def test_a_source_that_was_gone_never_means_a_run_of_the_new_root(ask, trained, tmp_path):
    shutil.rmtree(tmp_path / "a/data")
    saved_run(tmp_path / "b", "data/v0001", {"rows": b"other rows"})
    ask("a", "push", "r")
    ask("b", "pull", "r")
    (source,) = Record.load(tmp_path / "b/train/v0001").inputs["data"]["runs"]
    assert source["run"] == "data/v0001.gone"


def test_a_source_in_another_root_travels_and_is_not_taken_for_its_namesake(ask, tmp_path):
    theirs = saved_run(tmp_path / "shared", "data/v0001", {"rows": b"theirs"})
    saved_run(tmp_path / "a", "data/v0001", {"rows": b"mine"})
    source = {"run": "data/v0001", "path": str(theirs.path), "status": "succeeded"}
    given = {"spec": [str(theirs.path)], "files": 1, "size": 6, "fingerprint": None}
    facts = {"inputs": {"data": given | {"runs": [source]}}}
    saved_run(tmp_path / "a", "train/v0001", {}, settings={"outputs": f"{tmp_path}/a"}, **facts)
    ask("a", "push", "r")
    ask("b", "pull", "r")
    (source,) = Record.load(tmp_path / "b/train/v0001").inputs["data"]["runs"]
    assert (tmp_path / "b" / source["run"] / "files/rows").read_bytes() == b"theirs"


def test_a_source_that_was_copied_out_of_its_root_stays_behind(ask, trained, tmp_path):
    shutil.copytree(trained.path, tmp_path / "a/train/best")
    saved_run(tmp_path / "a", "score/v0001", {os.fsdecode(b"\xff"): b"1"}, reads=["train/best"])
    ask("a", "push", "r", "score")
    ask("b", "pull", "r")
    assert names(ask("b", "ls", "--json")) == ["score/v0001"]
    ask("b", "verify", "score/v0001")


def test_a_baselines_baseline_stays_behind_and_is_named_once_it_comes(ask, tmp_path):
    for n in (1, 2, 3):
        saved_run(tmp_path / "a", f"t/v000{n}", {}, baseline=f"t/v000{n - 1}" if n > 1 else None)
    saved_run(tmp_path / "b", "t/v0001", {})
    first = Record.load(tmp_path / "a/t/v0001")
    ask("a", "push", "r")
    assert len(json.loads(ask("b", "pull", "r", "t/v0003", "--json").stdout)["runs"]) == 2

    def baseline():
        return Record.load(tmp_path / "b/t/v0002").inputs["baseline"]["runs"][0]["run"]

    assert baseline() == f"t/v0001.{first.id[:16]}"
    ask("b", "pull", "r", "t/v0002")
    assert Record.load(tmp_path / "b" / baseline()).id == first.id


def test_a_pruned_runs_number_is_not_given_to_a_pulled_one(ask, trained, tmp_path):
    for name in ("data/v0001", "data/v0002"):
        saved_run(tmp_path / "b", name, {})
    ask("b", "prune", "data/v0001", "--yes")
    ask("a", "push", "r")
    assert "data/v0001 there is data/v0003 here" in ask("b", "pull", "r").stderr


@pytest.mark.parametrize(("root", "versions"), [("a", (1, 2)), ("b", (2, 3))])
def test_a_pruned_run_comes_back_under_its_number_and_is_not_the_latest(
    ask, tmp_path, root, versions
):
    runs = [saved_run(tmp_path / "a", f"t/v000{n}", {"x": b"%d" % n}) for n in (1, 2)]
    saved_run(tmp_path / "b", "t/v0001", {})
    ask("a", "push", "r")
    ask("b", "pull", "r")
    ask(root, "prune", f"t/v000{versions[0]}", "--yes")
    assert runs[0].id not in runs_in(tmp_path / root)
    ask(root, "pull", "r")
    assert [runs_in(tmp_path / root)[run.id].name for run in runs] == [f"v000{n}" for n in versions]
    assert Record.load(tmp_path / root / "t/latest").id == runs[1].id


def test_two_runs_of_one_name_are_told_apart_by_their_ids(ask, trained, tmp_path):
    other = saved_run(tmp_path / "b", "train/v0001", {"model": b"b's"}, metrics={"loss": 1})
    ask("a", "push", "r")
    ask("b", "push", "r")
    addresses = [f"train/v0001.{run.id[:16]}" for run in (other, trained)]
    assert names(ask("c", "ls", "train", "--remote", "r", "--json")) == addresses
    refusal = ask("c", "pull", "r", "train/v0001", status=2).stderr
    assert all(address in refusal for address in addresses)
    ask("c", "pull", "r", addresses[1][:-10])
    ask("d", "pull", "r", "train/latest")
    assert (trained.id in runs_in(tmp_path / "c"), [*runs_in(tmp_path / "d")]) == (True, [other.id])


def test_a_remote_is_listed_filtered_and_sorted_as_a_root_is(ask, trained, tmp_path):
    saved_run(tmp_path / "a", "train/v0002", {}, metrics={"loss": 1}, settings={"lr": 0.5})
    ask("a", "tag", "train/v0001", "prod")
    ask("a", "note", "train/v0001", "why not")
    ask("a", "push", "r")
    queries = [[], ["train", "--sort", "loss"], ["--where", "tag==prod"], ["-n", "1"], ["--csv"]]
    for query in [*queries, ["--where", "loss<baseline", "--baseline", "train/prod"]]:
        assert ask("b", "ls", *query, "--remote", "r").stdout == ask("a", "ls", *query).stdout
    assert not (tmp_path / "b").exists()


@pytest.mark.parametrize("command", ["push", "pull"])
def test_a_tag_moves_only_with_force(ask, trained, tmp_path, command):
    ask("a", "tag", "train/v0001", "prod")
    other = saved_run(tmp_path / "b", "train/v0001", {})
    ask("b", "tag", "train/v0001", "prod")
    ask("a", "push", "r")

    def tagged():
        if command == "pull":
            return Record.load(tmp_path / "b/train/prod").id[:16]
        return (tmp_path / "r/tags/train/prod").read_text().strip()

    stays, comes = (trained, other) if command == "push" else (other, trained)
    assert "train/prod stays on train/v0001" in ask("b", command, "r").stderr
    ask("b", command, "r", "train/prod", status=1)
    assert tagged() == stays.id[:16]
    ask("b", command, "r", "train/prod", "--force")
    assert tagged() == comes.id[:16]


def test_the_note_that_was_written_last_wins(ask, trained, tmp_path):
    ask("a", "note", "train/v0001", "first")
    os.utime(tmp_path / "a/train/.notes/v0001.txt", (1, 1))
    ask("a", "push", "r")
    ask("b", "pull", "r")
    ask("b", "note", "train/v0001", "second")
    for root, command in [("b", "pull"), ("b", "push"), ("a", "push"), ("a", "pull")]:
        ask(root, command, "r")
    assert [Record.load(tmp_path / root / "train/v0001").note for root in "ab"] == ["second"] * 2


def test_without_files_whatever_needs_one_says_how_to_get_it(ask, trained, tmp_path):
    ask("a", "push", "r")
    ask("b", "pull", "r", "--no-files")
    run = Record.load(tmp_path / "b/train/v0001")
    assert (run.curve("loss"), (run.path / "files").exists()) == ([(0, 2)], False)
    command = f"runner pull {tmp_path}/r train/v0001.{run.id[:16]} --outputs {tmp_path}/b"
    assert command in ask("b", "show", "train/v0001").stdout
    assert command in ask("b", "verify", "train/v0001", status=1).stdout
    assert command in ask("b", "resume", "train/v0001", status=2).stderr
    assert command in ask("b", "push", "elsewhere", "train/v0001", status=1).stderr
    for path in (run.path, run.path / "files/model", run.path / "files/*"):
        with pytest.raises(Refused, match=command):
            Input(path).files()
    ask("b", *command.split()[1:-2])
    assert bytes_in(run.path / "files") == bytes_in(trained.path / "files")
    assert len(runs_in(tmp_path / "b")) == 2
    for name in ("train/v0001", "data/v0001"):
        ask("b", "verify", name)


def test_files_that_were_dropped_on_purpose_stay_dropped(ask, trained, tmp_path):
    saved_run(tmp_path / "a", "train/v0002", {})
    ask("a", "prune", "train", "--files", "model", "--yes")
    ask("a", "push", "r")
    ask("b", "pull", "r")
    assert "dropped 2 on purpose" in ask("b", "verify", "train/v0001").stdout


def test_a_link_out_of_the_run_stays_behind(ask, trained, tmp_path):
    (trained.path / "files/data").symlink_to(tmp_path)
    (trained.path / "files/here").symlink_to(trained.path / "files/deep")
    assert "files/data is a link out of the run" in ask("a", "push", "r").stderr
    ask("b", "pull", "r")
    files = tmp_path / "b/train/v0001/files"
    assert (os.path.lexists(files / "data"), str((files / "here").readlink())) == (False, "deep")


def test_a_live_run_is_skipped_and_a_killed_one_travels_as_interrupted(ask, trained, tmp_path):
    live = write_run(tmp_path / "a", "train/v0002", status="running", ended=None)
    with keep_alive(live.path):
        assert "train/v0002 is running, and was skipped" in ask("a", "push", "r").stderr
        assert len(entries_in(tmp_path / "r")) == 2
    os.utime(live.path / "run.json", (0, 0))
    ask("a", "push", "r")
    ask("b", "pull", "r")
    assert Record.load(tmp_path / "b/train/v0002").status == "interrupted"


@pytest.mark.parametrize("fault", ["is missing", "has changed", "has changed unseen"])
def test_a_fault_in_a_file_is_named_and_keeps_its_run_and_what_came_from_it_back(
    ask, trained, tmp_path, fault
):
    saved_run(tmp_path / "a", "other/v0001", {"x": b"x"})
    file = tmp_path / "a/data/v0001/files/rows"
    before = file.stat()
    file.chmod(0o644)
    file.unlink() if fault == "is missing" else file.write_bytes(b"1,2,4")
    if fault.endswith("unseen"):
        os.utime(file, ns=(before.st_atime_ns, before.st_mtime_ns))
    said = ask("a", "push", "r", status=1).stderr
    assert f"data/v0001: files/rows {fault.removesuffix(' unseen')}" in said
    assert "train/v0001: it came from data/v0001" in said
    assert [entry.parent.name for entry in entries_in(tmp_path / "r")] == ["other"]
    assert not object_of(tmp_path / "r", checksum(b"1,2,3")).exists()


@pytest.mark.parametrize("left", [None, b"1,2,4", b"1,", b""])
def test_a_fault_on_the_remote_is_named_and_can_be_repaired(ask, trained, tmp_path, left):
    saved_run(tmp_path / "a", "other/v0001", {"x": b"x"})
    ask("a", "push", "r")
    file = object_of(tmp_path / "r", checksum(b"1,2,3"))
    file.unlink() if left is None else file.write_bytes(left)
    said = ask("b", "pull", "r", status=1).stderr
    assert f"data/v0001: files/rows is {'missing' if left is None else 'damaged'}" in said
    assert names(ask("b", "ls", "--json")) == ["other/v0001"]
    ask("a", "push", "r", "data/v0001", "--repair")
    ask("b", "pull", "r")
    ask("b", "verify", "data/v0001")
    assert not [*tmp_path.glob("b/*/.pulling")]


def test_pushes_at_once_and_pulls_at_once_lose_nothing_and_double_nothing(tmp_path):
    files = {str(n): b"%d" % n for n in range(30)}
    runs = [saved_run(tmp_path / root, "t/v0001", files | {"own": root.encode()}) for root in "abc"]

    def push(run):
        (remote := Remote(f"{tmp_path}/r")).check(may_create=True)
        return Push(remote, run.path.parents[1]).run([run]).problems

    def pull(_):
        remote = Remote(f"{tmp_path}/r")
        return Pull(remote, tmp_path / "d").run([*remote.addresses.values()]).problems

    with ThreadPoolExecutor(3) as pool:
        assert [*pool.map(push, runs), *pool.map(pull, runs)] == [[]] * 6
    pulled = sorted(tmp_path.glob("d/t/v*"))
    assert [bytes_in(run / "files") for run in pulled] == [bytes_in(r.path / "files") for r in runs]


def test_ctrl_c_leaves_no_draft_on_the_remote(ask, trained, tmp_path, monkeypatch):
    def endless(parcel, content):
        if content.checksum == checksum(b"weights"):
            signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
            yield from itertools.repeat(b"")

    monkeypatch.setattr("runner.remotes.parcel.Parcel.chunks", endless)
    ask("a", "push", "r", status=130)
    wait_until(lambda: not [*(tmp_path / "r/drafts").iterdir()])
    assert not entries_in(tmp_path / "r")


def test_the_variable_names_the_default_remote(ask, trained, tmp_path, monkeypatch):
    assert "RUNNER_REMOTE" in ask("a", "push", "train/v0001", status=2).stderr
    assert "RUNNER_REMOTE" in ask("a", "ls", "--remote", status=2).stderr
    monkeypatch.setenv("RUNNER_REMOTE", f"file://{tmp_path}/r")
    ask("a", "push", "data")
    ask("a", "push", "./other", "train/v0001")
    assert names(ask("b", "ls", "--json", "--remote")) == ["data/v0001"]
    ask("b", "pull", "other", "train")
    assert len(runs_in(tmp_path / "b")) == 2


@pytest.mark.parametrize(
    ("words", "said"),
    [
        (["pull", "nowhere"], "nothing has been pushed to"),
        (["pull", ""], "the remote is empty"),
        (["pull", "r", "trian"], "did you mean train?"),
        (["pull", "r", "train/v0009"], "has no run train/v0009"),
        (["push", "r", "train/v0009"], "there is no run"),
        (["push", "s4://team"], "fsspec knows no s4://"),
        (["push", "s3://key:s3cr3t-key@team"], "in the environment, not in the URL"),
        (["push", "s3://key:a/s3cr3t@team"], "in the environment, not in the URL"),
        (["push", "trian/prod"], "is no run in"),
        (["push", "a/train"], "is part of the outputs root"),
        (["push", "r/runner-remote.json"], "is a file"),
    ],
)
def test_what_is_mistyped_is_refused(ask, trained, words, said):
    ask("a", "push", "r")
    refusal = ask("a", *words, status=2).stderr
    assert (said in refusal, "s3cr3t" in refusal) == (True, False)


def test_a_folder_that_may_not_be_written_is_named(ask, trained, tmp_path, monkeypatch):
    def refuse(folder):
        raise PermissionError(13, "Permission denied", str(folder))

    ask("a", "push", "r", "data")
    monkeypatch.setattr("runner.remotes.transport.make_folder", refuse)
    assert f"error: {tmp_path}/r: Permission denied;" in ask("a", "push", "r", status=1).stderr


def test_a_file_is_refused_as_the_root(ask, trained):
    ask("a", "push", "r")
    assert "is a file" in ask("r/runner-remote.json", "pull", "r", status=2).stderr


def test_a_shared_remote_does_not_open_a_private_root_to_the_group(ask, trained, tmp_path):
    ask("a", "push", "r")
    (tmp_path / "r").chmod(0o775)
    umask = os.umask(0o077)
    try:
        ask("b", "pull", "r")
    finally:
        os.umask(umask)
    folders = [tmp_path / "b", tmp_path / "b/train/v0001"]
    assert [folder.stat().st_mode & 0o777 for folder in folders] == [0o700] * 2


def test_a_run_that_saved_only_folders_comes_whole_without_files(ask, tmp_path):
    (saved_run(tmp_path / "a", "train/v0001", {}).path / "files/empty").mkdir(parents=True)
    ask("a", "push", "r")
    ask("b", "pull", "r", "--no-files")
    ask("b", "pull", "r")
    assert (tmp_path / "b/train/v0001/files/empty").is_dir()


def test_a_later_format_is_refused_by_name(ask, trained, tmp_path):
    ask("a", "push", "r")
    (tmp_path / "r/runner-remote.json").write_text('{"format": 2}')
    for command in ("push", "pull"):
        assert "has format 2" in ask("a", command, "r", status=2).stderr


def test_runs_sweeps_and_pipelines_of_the_first_release_travel(ask, tmp_path):
    shutil.copytree(ROOT / "tests/stored/format-1-project/outputs", tmp_path / "a", symlinks=True)
    saved_run(tmp_path / "b", "train/v0001", {})
    ask("a", "push", "r")
    ask("b", "pull", "r", "train/v0004")
    ask("b", "pull", "r")

    def ids(root, runs):
        return [Record.load(tmp_path / root / run).id for run in runs]

    jobs = {}
    for root in "ab":
        sweep = json.loads(ask(root, "show", "sweeps/latest", "--json").stdout)
        jobs[root] = [job["run"] for job in sweep["jobs"]]
        assert {Record.load(tmp_path / root / run).sweep for run in jobs[root]} == {"sweeps/v0001"}
        assert all(
            run in (tmp_path / root / "sweeps/v0001/summary.csv").read_text() for run in jobs[root]
        )
    others = ["train/prod", "flow/latest/steps/fit", "flow/latest/steps/count"]
    assert ids("b", [*jobs["b"], *others]) == ids("a", [*jobs["a"], *others])
    assert jobs["a"] != jobs["b"]
    ask("b", "verify", "flow/latest")
    assert "sweeps/v0001" in ask("c", "ls", "sweeps", "--remote", "r").stdout


@pytest.mark.slow
def test_a_kill_at_any_moment_shows_no_half_run_and_the_same_command_finishes(tmp_path):
    command = [sys.executable, "-m", "tests.support.oracles", "transfers", "8", tmp_path]
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    assert (done.returncode, "of pull" in done.stdout) == (0, True), done.stderr


def test_completion_leaves_a_remote_to_the_shell_and_then_offers_runs(ask, trained, monkeypatch):
    def offered(line):
        return ask("a", "completion", "bash", f"--line=runner {line}").stdout.split()

    assert offered("pu") == ["push", "pull"]
    assert offered("push ") == offered("ls --remote ") == []
    assert offered("push s3://team/runs tr") == ["train/v0001"]
    monkeypatch.setenv("RUNNER_REMOTE", "r")
    assert offered("pull da") == ["data/v0001"]
