"""The subcommands and their arguments."""

import argparse
from importlib import import_module
from typing import NoReturn

from runner.errors import Refused, nearest

COMMANDS = {
    "tasks": "list the tasks, or show one's keys, inputs, devices and outputs",
    "demo": "run every task on generated samples",
}

_USAGE = """runner task=NAME [key=value ...]           run a task
       runner -m task=NAME [key=a,b ...]          sweep over values
       runner COMMAND ..."""

_EXAMPLES = """examples:
  runner task=wds_resize data.in='shards/{000..099}.tar' image.size=256
  runner -m task=wds_resize data.in=photos workers=1,2,4 repeat=3
  runner tasks wds_resize

Hydra's flags work too: --cfg job, --config-dir DIR, --info; see --hydra-help."""


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise Refused(f"{message}; see `{self.prog} --help`")


def dispatch(arguments: list[str]) -> int:
    if arguments and arguments[0][:1] != "-" and arguments[0] not in COMMANDS:
        advice = nearest(arguments[0], COMMANDS, f"to run a task, type task={arguments[0]}")
        raise Refused(f"there is no command {arguments[0]!r}; {advice}")
    parser = build_parser()
    options = parser.parse_args(arguments or ["--help"])
    if options.version:
        from importlib.metadata import version

        print(f"runner {version('hydra-task-runner')}")
        return 0
    return int(import_module(f"runner.cli.{options.command}").main(options))


def build_parser() -> argparse.ArgumentParser:
    parser = _Parser(
        prog="runner",
        usage=_USAGE,
        epilog=_EXAMPLES,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("--version", action="store_true", help="print the version")
    subparsers = parser.add_subparsers(title="commands", dest="command", metavar="", prog="runner")

    def command(name: str, prints: bool = True) -> argparse.ArgumentParser:
        sub = subparsers.add_parser(name, help=COMMANDS[name], description=COMMANDS[name])
        sub.add_argument("--outputs", metavar="DIR", help="root of the run directories")
        if prints:
            sub.add_argument("--json", action="store_true", help="print JSON")
        return sub

    command("tasks").add_argument("name", nargs="?", metavar="NAME")
    command("demo", prints=False).add_argument("names", nargs="*", metavar="TASK")
    return parser
