"""What people type out of habit with `python` gets the right form as its answer."""

import pytest

from runner.cli import main


@pytest.fixture(autouse=True)
def script(tmp_path, monkeypatch):
    (tmp_path / "fit.py").write_text("import argparse; argparse.ArgumentParser().parse_args()")
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize(
    ("words", "advice"),
    [
        ("sh fit.sh", "type `runner -- sh ...`"),
        ("-m package.train --lr 1", "type `runner -- python -m package.train ...`"),
        ("--lr 1 fit.py", "a script's flags go after it"),
        ("-u fit.py", "Python's in `runner -- python ...`"),
    ],
)
def test_a_refusal_names_the_form_that_works(words, advice, capfd):
    assert main(words.split()) == 2
    assert advice in capfd.readouterr().err


def test_a_key_that_the_script_refuses_is_said_to_go_before_it(cli):
    done = cli("fit.py", "gpus=0", "lr=1")
    assert done.returncode == 1
    assert "gpus= went to the script; runner's keys go before fit.py" in done.stderr
    assert "lr= went" not in done.stderr
