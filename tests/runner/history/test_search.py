import csv
from datetime import UTC, date, datetime, timedelta

import pytest

import runner
from tests.support.records import code, write_run


@pytest.fixture
def found(command, outputs):
    """Lists six runs with these arguments, and returns the numbers of those shown."""
    runs = [
        ({"optim.lr": 0.1, "model": "wide", "amp": True}, {"loss": 0.5, "accuracy": 0.8}),
        ({"optim.lr": 0.01, "model": "deep", "amp": False}, {"loss": 0.25, "accuracy": 0.9}),
        ({"optim.lr": "1e-3", "model": "wide", "loss": "l2"}, {"loss": 10, "accuracy": 0.85}),
        ({"optim.lr": 0.05, "model": None}, {}),
        ({"optim.lr": "auto"}, {"loss": 2}),
        ({}, {"loss": -1}),
    ]
    for number, (settings, metrics) in enumerate(runs, 1):
        status = "succeeded" if metrics else "failed"
        write_run(outputs, f"t/v000{number}", settings=settings, metrics=metrics, status=status)
    return lambda *words: [int(run["path"][-1]) for run in command("ls", "--json", *words)[1]]


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        ("--where optim.lr<0.1", [4, 3, 2]),
        ("--where optim.lr<0.1 --sort loss", [2, 3, 4]),
        ("--where optim.lr==0.001", [3]),
        ("--where loss>=0.5 --where loss<10", [5, 1]),
        ("--where model==wide --sort accuracy", [1, 3]),
        ("--where model==null", [4]),
        ("--where amp==False", [2]),
        ("--where amp>0", []),
        ("--where settings.loss==l2", [3]),
        ("--where status==failed", [4]),
        ("--where accuracy>baseline+0.05 --baseline t/v0001", [2]),
        ("--sort=-accuracy -n 2", [2, 3]),
        ("--sort=-optim.lr", [1, 4, 2, 3, 5, 6]),
        ("--sort model --sort loss", [2, 1, 3, 6, 5, 4]),
    ],
)
def test_ls_filters_and_sorts_by_settings_and_metrics(found, arguments, expected):
    assert found(*arguments.split()) == expected


def test_ls_shows_what_was_asked_about(found, command):
    row = command("ls", "--sort=-accuracy", "--where", "model==deep")[1].splitlines()[1]
    assert row.split()[-5:] == [
        "accuracy=0.9",
        "loss=0.25",
        "model=deep",
        "optim.lr=0.01",
        "amp=false",
    ]


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ("--where lr<0.1", "did you mean optim.lr?"),
        ("--sort acuracy", "did you mean accuracy?"),
        ("--where loss=1", "one of < <= > >= =="),
        ("--where model<wide", "must be one number"),
        ("--where loss<baseline", "--baseline"),
        ("sweeps --sort loss", "are for runs"),
    ],
)
def test_a_search_that_could_never_match_is_refused(found, command, arguments, words):
    status, out, errors = command("ls", *arguments.split())
    assert (status, out, words in errors) == (2, "", True)


@pytest.fixture
def by_facts(command, outputs):
    """Lists three runs, of 30, 8 and 1 days ago, and returns the numbers of those shown."""
    runs = [(30, "ana", "1"), (8, "bo", "a"), (1, "ana", "")]
    for number, (days, user, commit) in enumerate(runs):
        started = datetime.now(UTC) - timedelta(days=days)
        fields = {"user": user, "started": started, "code": code(commit) if commit else None}
        write_run(outputs, f"t/v000{number + 1}", **fields)
    command("tag", "t/v0002", "prod")
    return lambda *words: [int(run["path"][-1]) for run in command("ls", "--json", *words)[1]]


def test_ls_filters_by_user_commit_tag_and_start(by_facts):
    day = date.today() - timedelta(days=8)
    expected = {
        "user==ana": [3, 1],
        "commit==1111": [1],
        "commit==AAAAAAA": [2],
        "tag==prod": [2],
        "started>7d": [3],
        "started<1w": [2, 1],
        f"started>{day}": [3, 2],
        f"started<{day}T00:00+00:00": [1],
        f"started=={day}": [2],
    }
    assert {condition: by_facts("--where", condition) for condition in expected} == expected
    assert by_facts("--sort", "started") == [1, 2, 3]


def test_a_setting_keeps_its_name_and_runners_own_has_the_prefix(by_facts, outputs):
    write_run(outputs, "t/v0004", settings={"tag": "prod", "user": "ana"}, user="cy")
    assert [by_facts("--where", f"{name}==prod") for name in ("tag", "runner.tag")] == [[4], [2]]
    assert by_facts("--where", "user==ana") == by_facts("--where", "runner.user==cy") == [4]


@pytest.mark.parametrize("condition", ["started>soon", "started>7m", "user>a", "started==7d"])
def test_a_fact_that_cannot_be_compared_so_is_refused(by_facts, command, condition):
    assert command("ls", "--where", condition)[:2] == (2, "")


def test_rows_and_csv_are_flat_and_tell_equal_names_apart(command, outputs):
    settings = {"lr": 0.1, "status": "=1+1", "headers": {"a": "b,c"}, "sizes": [1, 2]}
    write_run(outputs, "t/v0001", settings=settings, metrics={"loss": 2})
    write_run(outputs, "t/v0002", settings={"lr": 0.2}, metrics={"lr": 0, "loss": 1})
    first = {"run": "t/v0001", "status": "succeeded", "loss": 2, "settings.lr": 0.1}
    assert runner.runs("t", sort=["-loss"], outputs=outputs).rows() == [
        first | {"settings.status": "=1+1", "headers.a": "b,c", "sizes": [1, 2]},
        {"run": "t/v0002", "status": "succeeded", "lr": 0, "loss": 1, "settings.lr": 0.2},
    ]
    assert list(csv.reader(command("ls", "--csv", "--sort=-loss")[1].splitlines())) == [
        ["run", "status", "loss", "lr", "settings.lr", "settings.status", "headers.a", "sizes"],
        ["t/v0001", "succeeded", "2", "", "0.1", "'=1+1", "b,c", "[1,2]"],
        ["t/v0002", "succeeded", "1", "0", "0.2", "", "", ""],
    ]
