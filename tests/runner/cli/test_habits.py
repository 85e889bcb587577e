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


def test_a_gate_that_the_script_ignores_is_said_to_go_before_it(cli):
    (cli.cwd / "any.py").write_text("")
    done = cli("any.py", "require=loss<1", "seed=1")
    assert "require= went to the script" in done.stderr
    assert "seed= went" not in done.stderr


def test_show_leaves_out_the_keys_of_runners_that_were_not_used(cli):
    cli("grace=5", "fit.py", "--lr", "1")
    settings = cli("show", "fit/v0001").stdout.partition("default)\n")[2].split("\n\n")[0]
    assert [line.split()[0] for line in settings.splitlines()] == ["lr", "seed", "grace"]


def test_the_help_fits_a_screen_and_names_what_completion_offers(capfd):
    with pytest.raises(SystemExit):
        main(["--help"])
    lines = capfd.readouterr().out.splitlines()
    assert len(lines) <= 24 and max(map(len, lines)) <= 80
    main(["completion", "bash", "--line=runner "])
    offered = {word for word in capfd.readouterr().out.split() if "=" not in word}
    grouped = lines[lines.index("Commands, each with its own --help:") + 1 : -2]
    assert {name for line in grouped for name in line[19:].split(", ")} == offered
    assert {"ui", "push", "pull", "why"} < offered


def test_a_key_that_the_script_refuses_is_said_to_go_before_it(cli):
    done = cli("fit.py", "gpus=0", "lr=1")
    assert done.returncode == 1
    assert "gpus= went to the script; runner's keys go before fit.py" in done.stderr
    assert "lr= went" not in done.stderr
