"""The store's answers, held against a plain scan of the directories."""

import json
import os
import random
import shutil
import socket
import sqlite3
import subprocess
import sys
from contextlib import ExitStack, closing
from datetime import datetime
from pathlib import Path

import pytest

import runner
from runner.history.prune import Selection, choose, delete
from runner.history.tags import set_tag
from runner.storage import catalog, stats
from runner.storage.directory import claim_version
from runner.storage.index import Index
from runner.storage.liveness import keep_alive
from runner.storage.query import Query
from runner.storage.store import Store
from tests.support import ROOT
from tests.support.records import write_run

RELEASED = ROOT / "tests/stored/format-1-project/outputs/train"


@pytest.fixture
def outputs(tmp_path, monkeypatch):
    monkeypatch.setattr(catalog, "BLOCK_SIZE", 4)
    monkeypatch.setattr(stats, "_TICK_NS", 4_000_000)  # so that most changes meet a stored block
    (tmp_path / "outputs").mkdir()
    return tmp_path / "outputs"


def scan(outputs, live=()):
    """Returns the name, status, loss and tags of each run, newest first, using none of runner."""
    found = []
    for file in sorted(outputs.glob("*/v[0-9]*/run.json"), reverse=True):
        try:
            run, folder = json.loads(file.read_text()), file.parent
        except ValueError:
            continue
        status, loss = run["status"], run["metrics"].get("loss")
        if status == "running":
            status = "running" if folder in live else "interrupted"
            loss = json.loads((folder / "metrics.jsonl").read_text().splitlines()[-1])["loss"]
        links = (each for each in folder.parent.iterdir() if each.is_symlink())
        tags = [each.name for each in links if each.resolve() == folder]
        found.append((datetime.fromisoformat(run["started"]), folder, status, loss, tags))
    found.sort(key=lambda run: run[1].parent.name)
    return [run[1:] for run in sorted(found, key=lambda run: run[0], reverse=True)]


def check(outputs, live=()):
    def listed(task=None, **query):
        runs = Store(outputs, quiet=True).runs(task, Query(**query))
        return [(run.path, run.status, run.metrics.get("loss")) for run in runs]

    runs = [run[:3] for run in scan(outputs, live)]
    assert listed() == runs
    assert listed(limit=5) == runs[:5]
    low = sorted((run for run in runs if run[2] < 0.5), key=lambda run: run[2])
    assert listed(where=["loss<0.5"], sort=["loss"], limit=7) == low[:7]
    assert listed(where=["status==interrupted"]) == [r for r in runs if r[1] == "interrupted"]
    tagged = [run[:3] for run in scan(outputs, live) if "best" in run[3]]
    assert listed(where=["tag==best"]) == tagged


class History:
    def __init__(self, outputs, seed, stack):
        self.outputs, self.random, self.stack = outputs, random.Random(seed), stack
        self.live = {}

    def free(self):
        (path := claim_version(self.outputs / self.random.choice("ab"))).rmdir()
        return path

    def any_run(self):
        return self.random.choice([r[0] for r in scan(self.outputs) if r[0] not in self.live])

    def run(self, **fields):
        name = self.free().relative_to(self.outputs)
        fields = fields or {"metrics": {"loss": self.random.random()}}
        return write_run(self.outputs, name, **fields).path

    def start(self):
        logged = [{"loss": self.random.random()}]
        path = self.run(status="running", ended=None, host=socket.gethostname(), logged=logged)
        self.live[path] = self.stack.enter_context(ExitStack())
        self.live[path].enter_context(keep_alive(path))

    def log(self):
        for path in self.live:
            with (path / "metrics.jsonl").open("a") as curves:
                print(json.dumps({"loss": self.random.random()}), file=curves)

    def kill(self):
        if self.live:
            self.live.popitem()[1].close()

    def end(self):
        if self.live:
            path, alive = self.live.popitem()
            self.edit(path, status="failed", ended="2030-01-01T00:00:00Z")
            alive.close()

    def edit(self, path=None, **fields):
        file = (path or self.any_run()) / "run.json"
        fields["metrics"] = {"loss": self.random.random()}
        if (old := json.loads(file.read_text()))["status"] != "running" or path:
            file.write_text(json.dumps(old | fields))

    def copy(self):
        shutil.copytree(self.any_run(), self.free())

    def overwrite(self):
        if (source := self.any_run()) != (target := self.any_run()):
            shutil.copytree(source, target, dirs_exist_ok=True)  # with its times, as `rsync -a`

    def released(self):
        shutil.copytree(self.random.choice(sorted(RELEASED.glob("v*"))), self.free())

    def remove(self):
        self.run()
        shutil.rmtree(self.any_run())

    def damage(self):
        self.run()
        (self.any_run() / "run.json").write_text('{"format": 1, "ta')

    def tag(self):
        if not (link := (run := self.any_run()).with_name("best")).exists():
            link.unlink(missing_ok=True)
        set_tag(run, "best")

    def prune(self):
        self.run()
        delete(self.outputs, choose(self.outputs, Selection({self.any_run()}), quiet=True)[0])


@pytest.mark.parametrize("seed", range(3))
def test_every_answer_is_a_plain_scans_over_a_random_history(outputs, seed):
    with ExitStack() as stack:
        history = History(outputs, seed, stack)
        history.run()
        events = "run run start log kill end edit copy overwrite released remove damage tag prune"
        for _ in range(70):
            getattr(history, history.random.choice(events.split()))()
            check(outputs, history.live)


@pytest.fixture
def indexed(outputs):
    """Forty runs, of which a search reads only those that it lists."""
    for number in range(1, 41):
        write_run(outputs, f"t/v{number:04}", metrics={"loss": number * 37 % 41 / 41})
    while records_read_by_a_search(outputs) > 1:
        pass
    return Index(outputs).file


def records_read_by_a_search(outputs):
    with pytest.MonkeyPatch.context() as patch:
        read, blocks = catalog.read_record, []
        patch.setattr(catalog, "read_record", lambda *given: blocks.append(1) or read(*given))
        (best,) = Store(outputs).runs("t", Query(sort=["loss"], limit=1))
    assert best.name == "t/v0010"  # 10 * 37 = 9 * 41 + 1
    return len(blocks) + 1


def test_no_damage_to_the_index_changes_an_answer(outputs, indexed):
    whole, draw = indexed.read_bytes(), random.Random(0)
    for damage in [b"", b"no database", whole[: len(whole) // 2], *[None] * 40]:
        broken = bytearray(whole if damage is None else damage)
        for _ in range(60 if damage is None else 0):
            broken[draw.randrange(len(broken))] ^= 1 << draw.randrange(8)
        indexed.write_bytes(broken)
        records_read_by_a_search(outputs)
    indexed.write_bytes(b"no database" * 100)
    assert [records_read_by_a_search(outputs) for _ in range(3)][-1] == 1


def test_a_locked_or_unwritable_index_only_costs_time(outputs, indexed, tmp_path, monkeypatch):
    with closing(sqlite3.connect(indexed, isolation_level=None)) as other:
        other.execute("BEGIN EXCLUSIVE")
        assert records_read_by_a_search(outputs) == 41
    assert records_read_by_a_search(outputs) == 1
    (tmp_path / "file").touch()
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "file"))
    assert records_read_by_a_search(outputs) == 41


def test_an_old_record_that_was_overwritten_is_noticed(outputs, indexed, monkeypatch):
    monkeypatch.setattr(catalog, "RECENT_BLOCKS", 0)
    shutil.copy(outputs / "t/v0001/run.json", outputs / "t/v0040/run.json")
    assert [run.path.name for run in Store(outputs).runs("t", Query(limit=1))] == ["v0039"]


def test_the_first_build_says_so_and_a_damaged_record_hides_no_other(outputs, capfd):
    for number in range(1, 51):
        write_run(outputs, f"t/v{number:04}")
    (outputs / "t/v0050/run.json").write_text("{")
    for first in (True, False):
        while not stats.is_settled((outputs / "t/v0050/run.json").stat().st_ctime_ns):
            pass
        assert [run.name for run in Store(outputs).runs("t", Query(limit=1))] == ["t/v0049"]
        said = capfd.readouterr().err
        assert ("Indexing the 50 runs of t" in said, "v0050/run.json is damaged" in said) == (
            first,
            True,
        )


RACER = """
import sys, runner
from pathlib import Path
from runner.storage.directory import claim_version
from tests.support.records import write_run
outputs, mine = Path(sys.argv[1]), set()
for count in range(15):
    run = write_run(outputs / sys.argv[2], f"t/v{count + 1:04}", metrics={"loss": 0.1})
    (run.path / "run.json").rename((path := claim_version(outputs / "t")) / "run.json")
    mine.add(path)
    assert mine <= {run.path for run in runner.runs("t", where="loss<1", outputs=outputs)}
"""


@pytest.mark.slow
def test_many_processes_write_and_search_at_once(tmp_path):
    command = [sys.executable, "-c", RACER, tmp_path]
    racers = [subprocess.Popen([*command, f".own{n}"], cwd=ROOT) for n in range(8)]
    assert [racer.wait() for racer in racers] == [0] * 8
    assert len(runner.runs("t", sort="loss", outputs=tmp_path)) == 120


def test_a_killed_run_has_the_last_whole_values_of_its_curves(outputs):
    logged = [{"step": 0, "val": 3, "loss": 2, "grad": 1}, {"step": 1, "loss": 1}]
    curves = write_run(outputs, "t/v0001", status="running", ended=None, logged=logged).path
    curves /= "metrics.jsonl"
    for text, mode, expected in [
        ('{"grad": NaN}\n{"loss": 0.1', "a", {"val": 3, "loss": 1}),
        ("25}\n", "a", {"val": 3, "loss": 0.125}),
        ('{"other": 4}\n' * 20, "w", {"other": 4}),
    ]:
        with curves.open(mode) as stream:
            stream.write(text)
        assert Store(outputs).run("t/v0001").metrics == expected


def test_latest_moves_only_forwards_and_is_mended(outputs):
    statuses = ["succeeded", "succeeded", "failed", "succeeded", "failed"]
    runs = [write_run(outputs, f"t/v000{n}", status=s).path for n, s in enumerate(statuses, 1)]
    link = outputs / "t/latest"
    for before in ("v0001", "v0004", "v0003", "gone"):
        link.unlink(missing_ok=True)
        link.symlink_to(before)
        Store(outputs).update_latest(runs[1])
        assert link.readlink() == Path("v0004")


def test_odd_names_and_values_are_searched_like_any(outputs):
    odd = {os.fsdecode(b"caf\xe9"): os.fsdecode(b"\xff"), "big": 10**30, "nan": float("nan")}
    write_run(outputs, "t/v0001", settings=odd)
    write_run(outputs, "t/v0002", settings={"big": 1})
    for condition in ("big>1e29", "=".join([*list(odd)[:1], "", os.fsdecode(b"\xff")])):
        assert [run.name for run in runner.runs(where=condition, outputs=outputs)] == ["t/v0001"]
