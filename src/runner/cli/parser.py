"""The subcommands and their arguments."""

import argparse
from collections.abc import Mapping
from datetime import timedelta
from importlib import import_module
from pathlib import Path
from typing import Any, NoReturn

from runner.durations import duration_of
from runner.errors import Refused, nearest
from runner.storage.directory import default_outputs

COMMANDS_BY_JOB = {
    "watch": {
        "ui": "serve a page that shows runs live, and compares them",
        "logs": "print what a run or a sweep has printed; -f follows it",
        "queue": "list what runs and what waits in your queue on this machine",
        "wait": "wait for runs or sweeps, or the whole queue, and exit as they did",
        "stop": "stop live runs or sweeps of this machine, as Ctrl-C does",
    },
    "look back": {
        "ls": "list the runs, newest first; `ls sweeps` lists the sweeps",
        "show": "show a run's settings, inputs, outputs and metrics, or a sweep's table",
        "compare": "set the settings and code that differ beside the metrics",
        "report": "write one HTML page for a run, a sweep, several runs, or all",
        "why": "name the run that wrote a file, and the runs that read it",
    },
    "run again": {
        "resume": "carry on from a run's files, or finish the jobs of a sweep",
        "rerun": "start a new run from a stored config",
        "reproduce": "run a run's own code and settings again, and say what came out the same",
    },
    "keep and share": {
        "tag": "give a run a name, such as prod, that works wherever a run or a path does",
        "note": "say what a run was for, or print that",
        "push": "copy runs, with all that they came from, to a folder or a bucket",
        "pull": "copy runs, with all that they came from, from a folder or a bucket",
        "verify": "check a run's outputs against their checksums",
        "prune": "delete old or named runs; lists them and asks first",
    },
    "set up": {
        "demo": "run every task on generated samples",
        "tasks": "list the tasks, or show one's keys, inputs, devices and outputs",
        "new": "write a working plugin package",
        "completion": 'print a completion script: eval "$(runner completion bash)"',
    },
}
COMMANDS = {name: does for job in COMMANDS_BY_JOB.values() for name, does in job.items()}

_USAGE = """\
Type runner where you typed python. Each run is kept under outputs/.

  runner [key=value ...] fit.py --flag ...   a plain script
  runner train.py [key=value ...]            a Hydra app
  runner file.py:function [key=value ...]    a function
  runner [key=value ...] -- COMMAND ...      any command
  runner flow.yaml [step.key=value ...]      a pipeline
  runner task=NAME [key=value ...]           an installed task

  -m          sweep: runner -m train.py lr=0.1,0.01 objective=min:loss
  --queue     run in turn, without the terminal
  --dry-run   say which steps of a pipeline would run, and why

Commands, each with its own --help:
{commands}

--version prints the version. Hydra's flags work too: see --hydra-help.
"""


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise Refused(f"{message}; see `{self.prog} --help`")


def dispatch(arguments: list[str]) -> int:
    if arguments and arguments[0][:1] != "-" and arguments[0] not in COMMANDS:
        _refuse_command(arguments[0])
    parser, commands = build_parser()
    if arguments and arguments[0] in COMMANDS:
        end = arguments.index("--") if arguments[0] == "resume" and "--" in arguments else None
        options = commands[arguments[0]].parse_intermixed_args(arguments[1:end])
        options.added = arguments[end + 1 :] if end else []
        return int(import_module(f"runner.cli.{arguments[0]}").main(options))
    from importlib.metadata import version

    parser.parse_args(arguments or ["--help"])  # only --version gets past this
    print(f"runner {version('hydra-task-runner')}")
    return 0


def build_parser() -> tuple[argparse.ArgumentParser, Mapping[str, argparse.ArgumentParser]]:
    """Returns the top parser, and each command's own."""
    jobs = (f"  {job:16} {', '.join(names)}" for job, names in COMMANDS_BY_JOB.items())
    parser = _Parser(
        prog="runner",
        usage=argparse.SUPPRESS,
        description=_USAGE.format(commands="\n".join(jobs)),
        formatter_class=argparse.RawDescriptionHelpFormatter,
        add_help=False,
    )
    parser.add_argument("-h", "--help", action="help", help=argparse.SUPPRESS)
    parser.add_argument("--version", action="store_true", help=argparse.SUPPRESS)
    subparsers = parser.add_subparsers(prog="runner", help=argparse.SUPPRESS)

    def command(name: str, prints: bool = True) -> argparse.ArgumentParser:
        sub = subparsers.add_parser(name, description=COMMANDS[name])
        sub.add_argument(
            "--outputs",
            metavar="DIR",
            type=Path,
            default=default_outputs(),
            help="root of the run directories (default: $RUNNER_OUTPUTS, else outputs)",
        )
        if prints:
            sub.add_argument("--json", action="store_true", help="print JSON")
        return sub

    run: dict[str, Any] = {"metavar": "RUN", "help": "a path, TASK/v0003, TASK/latest or TASK/TAG"}
    command("tasks").add_argument("name", nargs="?", metavar="NAME")
    ls = command("ls")
    ls.add_argument("task", nargs="?", metavar="TASK")
    ls.add_argument("-n", "--limit", type=_count, metavar="N", help="only the first N")
    repeatable: dict[str, Any] = {"action": "append", "default": []}
    ls.add_argument(
        "--where",
        metavar="CONDITION",
        help="filter by a metric, a setting, status, user, commit, tag or started, as in "
        "'optim.lr<0.1', 'model==wide' or 'started>7d'; may be repeated",
        **repeatable,
    )
    ls.add_argument(
        "--sort", metavar="NAME", help="sort by it, rising; --sort=-NAME falls", **repeatable
    )
    ls.add_argument(
        "--baseline", metavar="RUN", help="the run meant in --where 'accuracy>baseline'"
    )
    ls.add_argument("--csv", action="store_true", help="print every metric and setting as CSV")
    remote: dict[str, Any] = {"nargs": "?", "metavar": "REMOTE"}
    place = "a folder, or a URL such as s3://team/runs (default: $RUNNER_REMOTE)"
    ls.add_argument("--remote", const="", help=f"list what was pushed to {place}", **remote)
    push, pull = command("push"), command("pull")
    for each in (push, pull):
        each.add_argument("remote", help=place, **remote)
        every = "a run, a sweep, or a task for all its runs (default: every ended run)"
        each.add_argument("names", nargs="*", metavar="RUN", help=every)
        each.add_argument("--force", action="store_true", help="move tags that are on other runs")
    push.add_argument("--repair", action="store_true", help="send even what the remote has")
    pull.add_argument("--no-files", action="store_true", help="only records, logs, curves and code")
    command("show").add_argument("run", **run)
    compare = command("compare")
    compare.add_argument("runs", nargs="+", **run)
    compare.add_argument("--diff", action="store_true", help="print how two runs' code differs")
    command("why").add_argument("file", type=Path, metavar="FILE")
    report = command("report")
    report.add_argument("runs", nargs="*", **run)
    report.add_argument(
        "-o",
        "--to",
        type=Path,
        metavar="FILE",
        help="the page to write (default: one in OUTPUTS/reports)",
    )
    for name, metavar in {"rerun": "RUN", "resume": "RUN|SWEEP", "reproduce": "RUN"}.items():
        again = command(name, prints=False)
        again.add_argument("run", metavar=metavar, help=run["help"])
        again.add_argument("overrides", nargs="*", metavar="key=value", help="such as lr=0.2")
        if name != "reproduce":
            again.add_argument("--queue", action="store_true", help="add it to the queue")
        if name == "resume":
            again.epilog = "A script or a command also gets any words after --."
        if name == "reproduce":
            allowed = "how far a metric may differ, as a share of it (default: 1e-6)"
            again.add_argument("--rtol", type=float, default=1e-6, metavar="SHARE", help=allowed)
    ui = command("ui", prints=False)
    ui.add_argument(
        "--port", type=_count, metavar="N", help="the port (default: the first free one from 8642)"
    )
    command("queue")
    logs = command("logs", prints=False)
    logs.add_argument("run", **run)
    logs.add_argument("-f", "--follow", action="store_true", help="go on until it has ended")
    command("stop", prints=False).add_argument("runs", nargs="+", **run)
    command("wait", prints=False).add_argument("runs", nargs="*", **run)
    tag = command("tag")
    tag.add_argument("run", **run)
    tag.add_argument("name", nargs="?", metavar="NAME", help="it moves here from any other run")
    tag.add_argument("--remove", action="store_true", help="drop the tag NAME, or TASK/TAG")
    note = command("note")
    note.add_argument("run", **run)
    note.add_argument("text", nargs="*", metavar="TEXT", help="the new note; '' removes it")
    command("verify").add_argument("run", **run)
    prune = command("prune")
    prune.add_argument("names", nargs="*", metavar="TASK|RUN", help="default: every task")
    prune.add_argument(
        "--older-than",
        type=_age,
        metavar="AGE",
        help="only runs older than 12h, 30d, 8w or the like",
    )
    ended = ["succeeded", "failed", "interrupted", "stopped"]
    prune.add_argument("--status", action="append", choices=ended, help="only runs that ended so")
    prune.add_argument("--keep", type=_count, default=0, metavar="N", help="a task's newest N stay")
    only_files = "keep the runs, and delete what matches in their files/, such as '*.ckpt'"
    prune.add_argument("--files", metavar="PATTERN", help=only_files, **repeatable)
    prune.add_argument("--dry-run", action="store_true", help="only list them")
    prune.add_argument("-y", "--yes", action="store_true", help="don't ask")
    command("new", prints=False).add_argument("name", metavar="NAME")
    command("demo", prints=False).add_argument("names", nargs="*", metavar="TASK")
    completion = command("completion", prints=False)
    completion.add_argument("shell", choices=["bash", "zsh"])
    completion.add_argument("--line", help=argparse.SUPPRESS)
    return parser, subparsers.choices


def _refuse_command(word: str) -> NoReturn:
    from shutil import which

    from runner.plugins.registry import Plugins

    advice = nearest(word, COMMANDS, "see `runner --help`")
    if word in Plugins.load().tasks:
        advice = f"type task={word}"
    elif which(word):
        advice = f"to run that program, type `runner -- {word} ...`"
    raise Refused(f"there is no command {word!r}; {advice}")


def _count(text: str) -> int:
    if not text.isdecimal():
        raise argparse.ArgumentTypeError(f"{text!r} is not a count")
    return int(text)


def _age(text: str) -> timedelta:
    if (age := duration_of(text)) is None:
        raise argparse.ArgumentTypeError(f"{text!r} is not an age like 90min, 12h, 30d or 8w")
    return age
