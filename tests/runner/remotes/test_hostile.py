"""Whoever can write to a remote may have put anything there."""

import json
import os
import random

import pytest

from runner.remotes.layout import Damaged, Listing
from tests.support.remotes import entries_in, object_of, put, runs_in, saved_run, tamper


@pytest.fixture
def remote(ask, tmp_path):
    saved_run(tmp_path / "a", "train/v0001", {"model": b"weights"})
    ask("a", "push", "r")
    (tmp_path / "outside").mkdir()
    return tmp_path / "r"


def with_file(name, **links):
    def change(_, listing):
        listing["files"][name] = listing["files"]["files/model"]
        listing["links"] |= links

    return change


def with_links(links):
    return lambda _, listing: listing["links"].update(links)


def with_fields(**fields):
    return lambda entry, _: entry["record"].update(fields)


def step(run):
    return {"run": run, "status": "succeeded", "reused": False, "needs": [], "seconds": 1}


CHANGES = {
    "dots": with_file("../../../../outside/x"),
    "dots inside": with_file("files/../../x"),
    "a NUL": with_file("files/a\0b"),
    "through a link": with_file("out/x", out="../../../../outside"),
    "through a link inside": with_file("in/x", **{"in": "files"}),
    "a link up": with_links({"files/up": "../.."}),
    "an absolute link": with_links({"files/root": "/"}),
    "an empty link": with_links({"files/none": ""}),
    "a chain of links": with_links({"here": ".", "up": "here/.."}),
    "a link and a folder": with_links({"files": "."}),
    "a link as the record": with_links({"run.json": "files/model"}),
    "a link as the step's key": with_links({".step.json": "files/model"}),
    "a second record": with_file("RUN.json"),
    "a folder": lambda _, listing: listing["folders"].append("../x"),
    "the manifest": lambda _, listing: listing.update(
        also_recorded={"../../x": listing["files"]["files/model"][:2]}
    ),
    "a checksum": lambda _, listing: listing["files"].update(x=["../../a", 1, 0, False, False]),
    "the curves": with_fields(curves="../../../outside/x"),
    "the code": with_fields(sources="/etc"),
    "the task": with_fields(task="../outside"),
    "another id": with_fields(id="0" * 32),
    "a live status": with_fields(status="running"),
    "a parent": with_fields(resumed_from="../../outside/v0001"),
    "a step's name": with_fields(steps={"../../x": step("train/v0001")}),
    "a step's run": with_fields(steps={"x": step("../outside")}),
    "a step's run that it doesn't declare": with_fields(steps={"x": step("other/v0001")}),
    "a later record": with_fields(format=2),
    "no record": lambda entry, _: entry.update(record={}),
    "a reference": lambda entry, _: entry["references"][0].update(name="../v0001"),
}


@pytest.mark.parametrize("change", [*CHANGES, "an absolute path"])
def test_a_run_that_could_reach_outside_itself_is_refused(ask, remote, tmp_path, change):
    absolute = with_file(f"{tmp_path}/outside/x")
    tamper(remote, entries_in(remote)[0], CHANGES.get(change, absolute))
    before = {*tmp_path.rglob("*")}
    assert "error: train/v0001: " in ask("b", "pull", "r", status=1).stderr
    new = {str(each.relative_to(tmp_path)) for each in {*tmp_path.rglob("*")} - before}
    assert new <= {"b", "b/.lock", "b/.pull.lock"}


def test_no_links_that_pass_the_check_lead_outside(tmp_path):
    dice, passed = random.Random(0), 0
    for number in range(400):
        names = dice.sample(["a", "b", "d/a", "d/b", "d/e/a"], 2)
        parts = ["..", ".", "a", "b", "d", "e"]
        links = {name: "/".join(dice.choices(parts, k=dice.randint(1, 3))) for name in names}
        try:
            Listing(links=links, folders=["d", "d/e"]).check()
        except Damaged:
            continue
        passed += 1
        (run := tmp_path / str(number)).joinpath("d/e").mkdir(parents=True)
        for name, target in links.items():
            (run / name).symlink_to(target)
        assert all(f"{os.path.realpath(run / n)}/".startswith(f"{run}/") for n in links), links
    assert passed > 50


@pytest.mark.parametrize(
    "config",
    ["a: train/v0001\nb: !!python/object/apply:os.mkdir [outside/x]", "a: &a [train/v0001]\nb: *a"],
)
def test_a_config_is_never_evaluated_or_expanded(ask, remote, tmp_path, config):
    file = {"config.yaml": [*put(remote, config.encode()), 0, False, False]}
    saved_run(tmp_path / "b", "train/v0001", {})
    tamper(remote, entries_in(remote)[0], lambda _, listing: listing["files"].update(file))
    assert "config.yaml is damaged" in ask("b", "pull", "r", status=1).stderr
    assert not [*(tmp_path / "outside").iterdir()]


def test_a_pipe_in_the_place_of_a_file_holds_nothing_up(ask, remote):
    (file := object_of(remote, put(remote, b"weights")[0])).unlink()
    os.mkfifo(file)
    assert "files/model is missing" in ask("b", "pull", "r", status=1).stderr


def test_a_damaged_entry_hides_no_other_run(ask, remote, tmp_path):
    saved_run(tmp_path / "a", "train/v0002", {})
    ask("a", "push", "r")
    entries_in(remote)[0].write_text("[" * 100_000)
    (remote / "runs/train/notes.txt").write_text("a stranger's file")
    listed = ask("b", "ls", "--remote", "r", "--json")
    assert (len(json.loads(listed.stdout)), "is damaged" in listed.stderr) == (1, True)
    ask("b", "pull", "r", status=1)
    assert [run.name for run in runs_in(tmp_path / "b").values()] == ["v0002"]


def test_a_tag_can_take_no_name_of_runners(ask, remote, tmp_path):
    for name in ("v0007", ".index", "latest"):
        (remote / "tags/train").mkdir(parents=True, exist_ok=True)
        (remote / "tags/train" / name).write_text(entries_in(remote)[0].name.split(".")[1])
    assert ask("b", "pull", "r").stderr.count("wasn't pulled") == 3
    names = sorted(each.name for each in (tmp_path / "b/train").iterdir())
    assert names == [".travelled", "latest", "v0001"]
