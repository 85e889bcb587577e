"""A secret is planted by every route, every command is run, and every byte is searched."""

import json
import os
import pickle
import subprocess
from pathlib import Path
from textwrap import dedent

import pytest
import yaml

from runner.secrets import Secrets
from tests.support.watching import record_in, wait_until

PROJECT = {
    "app.py": """
        import logging, os, hydra
        @hydra.main(config_path="conf", config_name="config", version_base="1.3")
        def main(cfg):
            logging.info("%s %s %s", dict(cfg), cfg.note, os.environ.get("MY_TOKEN"))
            return 1
        main()
        """,
    "conf/config.yaml": """
        db: {password: 1, pwd: a, dsn: a, url: a}
        wandb: {key: hunter2config}
        note: ${oc.env:HF_TOKEN,hunter2fallback}
        other: a
        """,
    "fit.py": """
        import os
        def main(api_key="", note="", pin="", size: int = 1):
            print(api_key, note, pin, os.environ["WANDB_API_KEY"], repr(os.environ["DB_PASSWORD"]))
            if size == 2:
                raise ValueError(f"{api_key} was refused")
            return size
        """,
    "plain.py": """
        import argparse
        parser = argparse.ArgumentParser()
        parser.add_argument("-k", dest="api_key")
        parser.add_argument("--hub-token")
        print(parser.parse_args())
        """,
    "flow.yaml": """
        api_key: hunter2own
        password: swordfish
        steps:
          words: {command: "echo ${oc.env:HF_TOKEN} {x} ${password}", x: "${api_key}"}
          call: {task: "fit.py:main", note: "${api_key}", pin: "${password}"}
          joined: {command: "python app.py other=${password}"}
          plugin: {task: score, headers.X-Mine: hunter2header, tags: ["a ${api_key}"]}
        """,
    ".env": "DEBUG=1\n",
}
APPS_KEYS = [
    "db.password=90817263",
    "db.pwd=hunter2pwd",
    "db.dsn='host=h password=hunter2dsn'",
    "db.url=postgres://me:hunter2url@h/db",
    "+hydra.job.env_set.MY_TOKEN=hunter2set",
    "+extra={auth_token:hunter2inline}",
]
PLANTED = (b"hunter2", b"90817263", b"swordfish")


def test_no_secret_is_stored_or_printed(typed, write, tmp_path, monkeypatch):
    write(PROJECT)
    for words in ("init", "add .", "-c user.name=A -c user.email=a@example.org commit -m First"):
        subprocess.run(["git", *words.split()], check=True, capture_output=True)
    write({".env": "DEBUG=1\nOPENAI_API_KEY=hunter2dotenv\n"})
    variables = {"HF_TOKEN": "hunter2hf", "WANDB_API_KEY": "hunter2w", "DB_PASSWORD": "a\\'hunter2"}
    for name, value in {**variables, "MINE": "hunter2mine"}.items():
        monkeypatch.setenv(name, value)
    sweep = ["fit.py:main", "api_key=hunter2one,hunter2two", "size=1,2", "objective=max:result"]
    commands = [
        (0, "app.py", *APPS_KEYS),
        (0, "app.py", *APPS_KEYS, "--cfg", "all", "--resolve"),
        (2, "app.py", "db.pasword=1", "db.pwd='hunter2typo"),
        (0, "fit.py:main", "secrets=pin", "pin=hunter2pin", "note=hunter2hf"),
        (2, "fit.py:main", "size=hunter2hf"),
        (1, "-m", *sweep),
        (1, "resume", "sweeps/latest", "api_key=hunter2one,hunter2two"),
        (0, "plain.py", "-k", "hunter2short", "--hub-token=hunter2flag"),
        (0, "secrets=MINE", "--", "sh", "-c", 'echo $MINE \'{"api_key": "hunter2json"}\''),
        (0, "flow.yaml", "call.api_key=hunter2typed"),
        (0, "flow.yaml", "api_key=hunter2new", "--dry-run"),
        (0, "flow.yaml", "--cfg", "job", "--resolve"),
        (0, "rerun", "flow/latest", "call.api_key=hunter2typed"),
        (2, "rerun", "app/v0001"),
        *((0, "ls", *flag) for flag in ([], ["--json"], ["--csv"], ["sweeps"])),
        (0, "compare", "app/v0001", "fit_main/v0001"),
        (0, "verify", "flow/latest"),
        (0, "tag", "app/v0001", "prod"),
        (0, "report", "--to", "outputs/all.html"),
        (0, "prune", "--dry-run"),
    ]
    printed = {}

    def run(status, *words):
        done = typed(*words)
        assert done.returncode == status, (words, done.stderr)
        printed[" ".join(words)] = (done.stdout + done.stderr).encode()

    for command in commands:
        run(*command)
    for folder in Path("outputs").glob("*/v0*"):
        run(0, "show", str(folder))
        run(0, "report", str(folder), "--to", f"outputs/{'-'.join(folder.parts)}.html")
    roots = [tmp_path / "outputs", Path(os.environ["XDG_CACHE_HOME"])]
    files = [file for root in roots for file in root.rglob("*") if file.is_file()]
    everything = printed | {str(file): file.read_bytes() for file in files}
    assert [name for name, data in everything.items() if any(s in data for s in PLANTED)] == []
    assert "'.env', which holds a credential" in Path("outputs/app/v0001/code.diff").read_text()
    hydras = yaml.safe_load(Path("outputs/app/v0001/files/.hydra/config.yaml").read_text())
    assert hydras["db"] == {
        "password": "***",
        "pwd": "***",
        "dsn": "host=h password=***",
        "url": "postgres://***@h/db",
    }


def test_ordinary_settings_are_shown_and_run_again(typed, write, monkeypatch):
    monkeypatch.setenv("POSTGRES_PASSWORD", "postgres")
    write({"fit.py": "def main(class_token, user, hub_token): return len(class_token)"})
    keys = ["user=postgres", "hub_token=abc123def", "secrets=-hub_token", "objective=max:result"]
    done = typed("-m", "fit.py:main", "class_token=person,woman", *keys)
    assert "Best: class_token=person" in done.stderr
    record = record_in(typed("rerun", "fit_main/v0001").stdout)
    assert [record["settings"][key] for key in ("user", "hub_token")] == ["postgres", "abc123def"]


def test_masking_keeps_the_seeds_of_a_point_together(typed, write):
    write({"fit.py": "def main(api_key, seed): return len(api_key) + seed / 10"})
    done = typed("-m", "fit.py:main", "api_key=abc,defgh", "seed=0,1", "objective=max:result")
    assert "Best: api_key=***, with result 5.05." in done.stderr


def test_a_plain_word_is_hidden_only_where_it_is_the_secret():
    written = {"password": "postgres", "data": "postgres/x", "token": "${a}", "a": "letmein"}
    secrets = Secrets()
    secrets.learn(written)
    secrets.learn_resolved(written | {"token": "letmein"})
    for each in (secrets, pickle.loads(pickle.dumps(secrets))):
        assert each.settings(written) == written | {"password": "***", "a": "***"}
        assert each.text("as postgres") == "as ***"


@pytest.mark.parametrize(
    ("command", "expected"),
    [
        ("--password 1234 --pad_token x", "--password *** --pad_token x"),
        ("--token {t} --api-key ${oc.env:KEY} --no-auth in.txt", None),
        ("tokenizer={pad_token:x} --use_auth_token=true", None),
        ("+db.pwd='a' ++wandb.key=b", "+db.pwd=*** ++wandb.key=***"),
    ],
)
def test_the_words_of_a_command(command, expected):
    assert Secrets().words(command.split()) == (expected or command).split()


def test_a_dotenv_file_and_a_scripts_odd_flags_leave_no_secret(typed, write, tmp_path):
    script = """
        import argparse
        parser = argparse.ArgumentParser()
        parser.add_argument("-k", "--api-key")
        parser.add_argument("-p", "--password")
        for flag in ("--opts", "--hdr", "--lr"):
            parser.add_argument(flag, nargs="+")
        print(parser.parse_args(), open(".env").read().split('"')[1], "hf_" + "hunter2" * 5)
        """
    write({"a.py": script, ".env": '\ufeffexport WANDB_API_KEY="hunter2env"\r\nMODE=plain\r\n'})
    odd = "-phunter2glued", "--opts", "DB.PASSWORD", "hunter2yacs", "--hdr", "X-Api-Key: hunter2x"
    assert typed("a.py", *odd).returncode == 0
    assert typed("-m", "a.py", "-k", "hunter2sweep", "--lr", "1,2").returncode == 0
    files = [file for file in (tmp_path / "outputs").rglob("*") if file.is_file()]
    assert [
        f for f in files if b"hunter2" in f.read_bytes() and b"argparse" not in f.read_bytes()
    ] == []


def test_a_secret_that_was_glued_to_its_flag_is_asked_for_by_that_flag(typed, write, tmp_path):
    script = """
        import argparse
        from runner import log_metrics
        parser = argparse.ArgumentParser()
        parser.add_argument("--out")
        parser.add_argument("-p", "--password")
        log_metrics({"length": len(parser.parse_args().password)})
        """
    write({"a.py": script})
    typed("a.py", "--out", "x", "-phunter2glued")
    assert "give p=... again" in typed("rerun", "a/v0001").stderr
    for name in ("p", "password"):
        run = record_in(typed("rerun", "a/v0001", f"{name}=hunter2again").stdout)
        assert run["metrics"] == {"length": 12} and run["settings"]["out"] == "x"
    files = [file for file in (tmp_path / "outputs").rglob("*") if file.is_file()]
    assert [file for file in files if b"hunter2" in file.read_bytes()] == []


def test_a_sweep_loses_a_parsers_secret_while_its_first_job_runs(cli, write, tmp_path):
    write({"a.py": dedent(PROJECT["plain.py"]) + "import time; time.sleep(600)"})
    sweep = cli.start("-m", "seed=1,2", "a.py", "-k", "hunter2sweep")
    file = tmp_path / "outputs/sweeps/v0001/sweep.json"
    wait_until(lambda: file.exists() and "hunter2" not in file.read_text())
    assert sweep.poll() is None
    assert json.loads(file.read_text())["command"][-3:] == ["a.py", "-k", "***"]
