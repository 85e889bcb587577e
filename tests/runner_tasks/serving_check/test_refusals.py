"""What stops the task before any server starts."""

import sys

import pytest

from runner import Refused
from runner_tasks.serving.server import launch
from tests.support.serving.verdicts import failures, having


@pytest.fixture
def refusal(check, own, tmp_path):
    def refusal(settings):
        with pytest.raises(Refused) as raised:
            check(own() | settings)
        assert not (tmp_path / "outputs").exists()
        assert not (tmp_path / "server" / "pids").exists()
        return str(raised.value)

    return refusal


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"truth.file": None}, "there is no truth"),
        ({"truth.skip": True}, "more than one truth"),
        ({"truth.file": None, "truth.model": "nowhere"}, "there is no folder nowhere"),
        ({"truth.file": None, "truth.model": "."}, "must hold one Paddle model"),
        ({"fetch": ["y", "score"]}, "has no 'score' for sample 1"),
        ({"data.in": None}, "nothing to send"),
        ({"batch_sizes": []}, "batch_sizes"),
        ({"tolerance": float("inf")}, "tolerance"),
        ({"expect.log": [""]}, "expect.log"),
        ({"expect.not_log": "Error,FATAL"}, "write [A,B] for several"),
        ({"expect.not_log": "Error|FATAL"}, "write [A,B] for several"),
        ({"endpoints": []}, "at least one address"),
        ({"headers": {"X-A": "1\r\nX-B: 2"}}, "one line of ASCII"),
        ({"server.command": " "}, "it is empty"),
        ({"server.command": "A=1 serve"}, "server.env.NAME=VALUE"),
        ({"server.command": "serve >log 2>&1 &"}, "for > use sh -c"),
        ({"server.python": "no/such/python"}, "is no program"),
        ({"server.dir": "no/such/folder"}, "is no folder"),
    ],
)
def test_bad_settings(refusal, settings, words):
    assert words in refusal(settings)


@pytest.mark.parametrize(
    ("address", "words"),
    [("http://127.0.0.1:{}", "use one of pipeline+http"), ("feed+http://127.0.0.1:{}", "no model")],
)
def test_a_bad_endpoint(refusal, port, address, words):
    assert words in refusal({"endpoints": address.format(port)})


@pytest.mark.parametrize(
    ("lines", "words"),
    [
        (['{"y": 1}'] * 4, "4 lines for 5 samples"),
        (['{"y": 1}'] * 4 + ['{"y": null}'], "'y' of sample 5 holds null"),
        (['{"y": 1}'] * 4 + ['{"z": 1}'], "has no 'z' for sample 1"),
        (["{}"] * 5, "line 1"),
    ],
)
def test_a_truth_that_doesnt_cover_the_samples(refusal, files, lines, words):
    files["truth.file"].write_text("\n".join(lines))
    assert words in refusal({})


def test_a_started_server_must_be_on_this_machine(refusal, monkeypatch):
    monkeypatch.setattr(launch, "is_this_machine", lambda host: False)
    assert "is not on this machine" in refusal({})


def test_a_gpu_for_a_started_server_must_exist(refusal, monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    assert "needs a GPU and there is none" in refusal({"device": "gpu"})


def test_the_uci_example_needs_an_interpreter_with_paddle_serving(refusal):
    settings = {"service": "uci", "server.dir": None, "server.python": sys.executable}
    assert f"{sys.executable} has no Paddle Serving" in refusal(settings)


def test_an_interpreter_without_paddle_is_never_a_pass(check, own, tmp_path):
    (model := tmp_path / "model").mkdir()
    (model / "__model__").touch()
    settings = {"truth.file": None, "truth.model": str(model), "server.python": sys.executable}
    record = check(own() | settings)
    assert f"{sys.executable} has no Paddle" in failures(record)["truth"]
    assert having("passed", record) == {}


def test_shell_words_inside_quotes_are_only_words(check, own):
    settings = own()
    settings["server.command"] = f'sh -c "true && {settings["server.command"]} 2>&1"'
    assert failures(check(settings)) == {}
