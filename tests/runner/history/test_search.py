import pytest

from tests.support.records import write_run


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
