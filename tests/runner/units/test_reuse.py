import errno
import os
import shutil
from dataclasses import replace
from pathlib import Path

import pytest

from tests.support import ROOT
from tests.support.gpus import simulate_gpus
from tests.support.watching import loud, record_in

pytestmark = pytest.mark.slow


@pytest.fixture
def shout(run_task, texts):
    """Runs the task, and gives its record with the counts of computed and reused units."""

    def run(**settings):
        record = run_task("shout", {"data.in": texts, "workers": 1, **settings})
        assert record.status == "succeeded"
        return record, (record.units["computed"], record.units["reused"])

    return run


def test_the_same_command_links_and_computes_nothing(shout):
    (first, _), (second, counts) = shout(), shout(unused=1, workers=2)
    assert (counts, second.metrics) == ((0, 3), {"characters": 9})
    assert (first.path / "loud/000.txt").samefile(second.path / "loud/000.txt")
    assert not (second.path / "loud/000.txt").stat().st_mode & 0o222


def test_only_new_and_changed_files_are_computed(shout, texts):
    shout()
    (texts / "0.txt").write_text("nil")
    (texts / "2.txt").write_text("duo")
    record, counts = shout()
    assert (counts, loud(record.path)) == ((2, 2), ["NIL", "ONE", "DUO", "TEN"])


def test_a_changed_argument_computes_afresh_and_the_old_one_is_still_there(shout):
    assert [shout(suffix=suffix)[1] for suffix in "aba"] == [(3, 0), (3, 0), (0, 3)]


def test_reuse_can_be_turned_off(shout):
    assert [shout(reuse=False)[1] for _ in range(2)] == [(3, 0), (3, 0)]


def test_a_pipe_is_never_reused(shout):
    assert [shout(**{"data.in": "pipe:echo hi"})[1] for _ in range(2)] == [(1, 0), (1, 0)]


def test_damaged_or_deleted_output_is_computed_afresh(shout):
    first, _ = shout()
    (damaged := first.path / "loud/000.txt").chmod(0o644)
    damaged.write_text("EVE")
    next(f for f in first.path.glob(".units/*/loud.txt") if f.read_text() == "TWO").unlink()
    record, counts = shout()
    assert (counts, loud(record.path)) == ((2, 1), ["ONE", "TWO", "TEN"])


def test_a_torn_journal_entry_is_computed_afresh(shout):
    next(shout()[0].path.glob(".units/*.json")).write_text('{"run": "v0')
    assert shout()[1] == (1, 2)


@pytest.mark.parametrize("lost", ["v0001", "v0002", ".index"])
def test_work_is_found_while_any_run_holds_it(shout, lost):
    shout()
    shutil.rmtree(shout()[0].path.with_name(lost))
    assert shout()[1] == (0, 3)


def test_a_copied_outputs_folder_is_reused_by_checksum(shout, tmp_path):
    shout()
    shutil.copytree(tmp_path / "outputs", tmp_path / "copy", symlinks=True)
    shutil.rmtree(tmp_path / "outputs")
    assert shout(outputs=tmp_path / "copy")[1] == (0, 3)


def test_a_file_in_a_run_counts_by_its_checksum(shout):
    first, again = shout()[0], shout(reuse=False)[0]
    assert shout(**{"data.in": first.path / "loud"})[1] == (3, 0)
    assert shout(**{"data.in": again.path / "loud"})[1] == (0, 3)


def test_without_hard_links_units_are_copied_with_a_warning(shout, monkeypatch):
    def refuse(*arguments):
        raise OSError(errno.EPERM, "Operation not permitted")

    shout()
    monkeypatch.setattr(os, "link", refuse)
    record, counts = shout()
    assert (counts, loud(record.path)) == ((0, 3), ["ONE", "TWO", "TEN"])
    assert (record.path / "run.log").read_text().count("reused units are copied") == 1


def test_edited_code_computes_afresh(cli, texts, tmp_path, monkeypatch):
    import toy_tasks

    shutil.copytree(Path(toy_tasks.__file__).parent.parent, tmp_path / "plugin")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path / "plugin"))
    cli("task=shout", "data.in=texts")
    source = tmp_path / "plugin/toy_tasks/__init__.py"
    source.write_text(source.read_text().replace(".upper()", ".upper().lower()"))
    run = cli("task=shout", "data.in=texts").stdout.strip()
    assert (record_in(run)["units"]["computed"], loud(run)) == (3, ["one", "two", "ten"])


@pytest.mark.parametrize("damage", ["emptied", "one lost", "each cut", "each garbled"])
def test_a_damaged_index_is_rebuilt(shout, damage):
    files = sorted(shout()[0].path.with_name(".index").iterdir())
    for file in files[-1:] if damage == "one lost" else files:
        if damage.startswith("each"):
            file.write_bytes(b"" if damage == "each cut" else b"../\xff")
        else:
            file.unlink()
    assert shout()[1] == (0, 3)


def test_a_whole_index_spares_the_search_of_earlier_runs(shout, monkeypatch):
    shout()
    monkeypatch.setattr("runner.storage.journal._holders_in", lambda *_: pytest.fail("searched"))
    assert [shout(suffix=suffix)[1] for suffix in ("new", "")] == [(3, 0), (0, 3)]


def test_another_device_computes_afresh(run_task, texts, tmp_path, monkeypatch):
    from toy_tasks import runner_tasks

    simulate_gpus(monkeypatch, tmp_path, "GPU-a")
    task = replace(runner_tasks()[0], devices={"cpu", "gpu"})
    runs = [run_task(task, {"data.in": texts, "device": each}) for each in ("cpu", "gpu", "cpu")]
    assert [run.units["computed"] for run in runs] == [3, 3, 0]


def test_a_run_of_the_first_release_is_read_and_then_pruned(cli, tmp_path):
    outputs = shutil.copytree(ROOT / "tests/stored/format-1", tmp_path / "outputs")
    old = outputs / "wds_resize/v0001"
    (outputs / "wds_resize/.index").mkdir()
    (outputs / "wds_resize/.index/key").write_text('{"run": "v0001", "files": {}, "value": 1}')
    runs = [cli("task=wds_resize", f"data.in={old}").stdout.strip() for _ in range(2)]
    assert [record_in(run)["units"]["reused"] for run in runs] == [0, 1]
    assert cli("prune", "femnist_reader", "--keep", "1", "--yes").returncode == 0
    assert [run.name for run in outputs.glob("femnist_reader/v*")] == ["v0002"]
