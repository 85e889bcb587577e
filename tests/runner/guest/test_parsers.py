"""A plain script's settings are what its parser came to."""

import json
import subprocess
from pathlib import Path

import pytest

from tests.support.watching import all_text, record_in

ARGPARSE = """
    import argparse, json, pathlib
    parser = argparse.ArgumentParser()
    parser.add_argument("data")
    parser.add_argument("--learning-rate", "-l", dest="lr", type=float, default=0.1)
    parser.add_argument("--batch-size", type=int, default=32)
    parser.add_argument("--size", type=int, nargs=2, default=[1, 1])
    parser.add_argument("--tag", action="append", default=[])
    parser.add_argument("--amp", action="store_true")
    parser.add_argument("--start")
    parser.add_argument("--out", type=pathlib.Path)
    json.dump(vars(parser.parse_args()), open("seen.json", "w"), default=str)
"""
CLICK = """
    import click, json, pathlib
    @click.command()
    @click.argument("data")
    @click.option("--learning-rate", "-l", "lr", default=0.1)
    @click.option("--batch-size", default=32)
    @click.option("--size", type=int, nargs=2, default=(1, 1))
    @click.option("--tag", multiple=True)
    @click.option("--amp/--no-amp", default=False)
    @click.option("--start")
    @click.option("--out", type=pathlib.Path)
    def main(**given):
        json.dump(given, open("seen.json", "w"), default=str)
    main()
"""
TYPER = """
    import json, pathlib, typer
    from typing import List, Optional, Tuple
    def main(data: str, lr: float = typer.Option(0.1, "--learning-rate", "-l"),
             batch_size: int = 32, size: Tuple[int, int] = (1, 1), tag: List[str] = [],
             amp: bool = False, start: Optional[str] = None, out: Optional[pathlib.Path] = None):
        json.dump(dict(locals()), open("seen.json", "w"), default=str)
    typer.run(main)
"""
SUBCOMMANDS = {
    "argparse": """
        import argparse, json
        parser = argparse.ArgumentParser()
        parser.add_argument("--level", type=int, default=1)
        commands = parser.add_subparsers(dest="command")
        commands.add_parser("test").add_argument("--unused", default=0)
        commands.add_parser("fit").add_argument("--epochs", type=int, default=2)
        given = parser.parse_args()
        json.dump([given.level, given.epochs], open("seen.json", "w"))
    """,
    "click": """
        import click, json
        @click.group()
        @click.option("--level", default=1)
        def main(level): pass
        @main.command()
        @click.option("--epochs", default=2)
        def fit(epochs):
            level = click.get_current_context().parent.params["level"]
            json.dump([level, epochs], open("seen.json", "w"))
        main()
    """,
}
TWICE = """
    import argparse, options
    early = argparse.ArgumentParser(add_help=False)
    early.add_argument("--config")
    given, rest = early.parse_known_args()
    options.parser.set_defaults(depth=len(given.config))
    options.parser.parse_args(rest)
    import library
"""
OPTIONS = """
    import argparse
    parser = argparse.ArgumentParser()
    parser.add_argument("--lr", type=float)
    parser.add_argument("--depth", type=int)
"""
LIBRARY = """
    import argparse
    parser = argparse.ArgumentParser()
    parser.add_argument("--lr", default="the library's")
    parser.parse_args([])
"""
SECRETS = """
    import argparse, os
    parser = argparse.ArgumentParser()
    parser.add_argument("--api-key")
    parser.add_argument("-t", dest="hf_token")
    parser.add_argument("--password", default=os.environ["HIDDEN"])
    parser.add_argument("--max-tokens", type=int)
    print(parser.parse_args())
"""


def seen():
    return json.loads(Path("seen.json").read_text())


def settings(done, names):
    assert done.returncode == 0, done.stderr
    return {name: record_in(done.stdout)["settings"][name] for name in names}


@pytest.mark.parametrize("source", [ARGPARSE, CLICK, TYPER], ids=["argparse", "click", "typer"])
def test_settings_are_all_that_the_parser_came_to_and_rerun_changes_them(
    typed, write, python, source
):
    write({"train.py": source})
    words = ["-l", "1e-3", "--start=a", "--tag", "x", "--size", "2", "3", "photos"]
    done = typed("train.py", *words, "--out", "{files}/m")
    expected = {"data": "photos", "lr": 0.001, "batch_size": 32, "size": [2, 3], "tag": ["x"]}
    expected |= {"amp": False, "start": "a", "out": "{files}/m"}
    assert settings(done, expected) == expected
    assert {*record_in(done.stdout)["changed"]} == {"data", "lr", "size", "tag", "start", "out"}

    changes = ["lr=0.2", "batch_size=8", "size=[4,5]", "tag=[y,z]", "amp=true", "start=null"]
    again = typed("rerun", "train/v0001", *changes, "data=scans")
    expected |= {"data": "scans", "lr": 0.2, "batch_size": 8, "size": [4, 5], "tag": ["y", "z"]}
    expected |= {"amp": True, "start": None}
    assert settings(again, expected) == expected
    assert seen() | {"out": "{files}/m"} == expected
    assert "did you mean batch_size?" in typed("rerun", "train/v0001", "batchsize=1").stderr


@pytest.mark.parametrize("parser", SUBCOMMANDS)
def test_a_flag_is_put_on_its_own_side_of_a_subcommand(typed, write, python, parser):
    write({"train.py": SUBCOMMANDS[parser]})
    done = typed("train.py", "fit")
    assert settings(done, ["level", "epochs"]) == {"level": 1, "epochs": 2}
    assert "unused" not in record_in(done.stdout)["settings"]
    assert (typed("rerun", "train/v0001", "level=5", "epochs=6").returncode, seen()) == (0, [5, 6])


def test_a_script_may_parse_twice_and_a_librarys_own_parsing_is_left_out(typed, write, bare):
    (site,) = Path("env").glob("lib/python*/site-packages")
    write({"train.py": TWICE, "options.py": OPTIONS, f"{site}/library.py": LIBRARY})
    done = typed("train.py", "--config", "big", "--lr", "0.5")
    expected = {"config": "big", "lr": 0.5, "depth": 3}
    assert settings(done, expected) == expected
    assert {*record_in(done.stdout)["changed"]} == {"config", "lr"}


def test_words_that_the_parser_leaves_to_the_script_are_settings_too(typed, write, python):
    write({"train.py": "from options import *; parser.parse_known_args()", "options.py": OPTIONS})
    done = typed("train.py", "--lr", "2", "model.width=3", "--other", "a")
    assert {*record_in(done.stdout)["changed"]} == {"lr", "model.width", "other"}
    again = typed("rerun", "train/v0001", "model.width=4", "other=b")
    expected = {"lr": 2, "depth": None, "model.width": 4, "other": "b"}
    assert settings(again, expected) == expected


def test_a_setting_that_no_word_gives_is_refused_on_a_rerun(typed, write, python):
    source = "from options import *; parser.set_defaults(mode='a'); parser.parse_args()"
    write({"train.py": source, "options.py": OPTIONS})
    typed("train.py")
    done = typed("rerun", "train/v0001", "mode=b")
    assert (done.returncode, "no flag or word of train/v0001 gives mode" in done.stderr) == (
        2,
        True,
    )


def test_a_library_may_parse_the_scripts_words_for_it(typed, write, bare):
    (site,) = Path("env").glob("lib/python*/site-packages")
    write(
        {"train.py": "import trainer; trainer.parser.parse_args()", f"{site}/trainer.py": OPTIONS}
    )
    assert settings(typed("train.py", "--lr=2"), ["lr", "depth"]) == {"lr": 2, "depth": None}


def test_a_command_gets_the_settings_and_the_python_of_the_script_that_it_starts(
    typed, write, python
):
    write({"train.py": ARGPARSE, "go.sh": f"{python} train.py photos -l $1"})
    done = typed("rate=0.3", "--", "sh", "go.sh", "{rate}")
    expected = {"rate": 0.3, "lr": 0.3, "batch_size": 32}
    assert settings(done, expected) == expected
    version = subprocess.check_output([python, "-V"], text=True).split()[1]
    assert record_in(done.stdout)["versions"]["python"] == version


def test_a_usage_error_is_shown_as_the_script_printed_it(typed, write, python):
    write({"train.py": ARGPARSE})
    printed = subprocess.run([python, "train.py", "-l", "x"], capture_output=True, text=True).stderr
    done = typed("train.py", "-l", "x")
    assert (done.returncode, record_in(done.stdout)["status"]) == (1, "failed")
    assert "invalid float value" in printed and done.stderr.startswith(printed)


def test_a_secret_among_the_flags_or_their_defaults_reaches_no_file(
    typed, write, python, monkeypatch, tmp_path
):
    write({"train.py": SECRETS})
    monkeypatch.setenv("HIDDEN", "hunter2three")
    done = typed("train.py", "--api-key", "hunter2one", "-t", "hunter2two", "--max-tokens", "5")
    expected = {"api_key": "***", "hf_token": "***", "password": "***", "max_tokens": 5}
    assert settings(done, expected) == expected
    assert "hunter2" not in done.stderr + all_text(tmp_path / "outputs")
    assert "give api_key=... again" in typed("rerun", "train/v0001").stderr
    assert "give t=... again" in typed("rerun", "train/v0001", "api_key=hunter2x").stderr
    assert typed("rerun", "train/v0001", "api_key=hunter2x", "t=hunter2y").returncode == 0
    assert "hunter2" not in all_text(tmp_path / "outputs")
