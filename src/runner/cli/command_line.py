"""Reads a command line that starts runs: the target, Hydra's flags and the overrides."""

import argparse
from dataclasses import dataclass
from typing import NoReturn, Self

from runner.errors import Refused
from runner.scripts.program import Program, is_program

_CONFIG_FLAGS = {"--config-dir": "-cd", "--config-path": "-cp", "--config-name": "-cn"}
_INFO = ["all", "config", "defaults", "defaults-tree", "plugins", "searchpath"]


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise Refused(f"{message}; see `runner --help`")


@dataclass(frozen=True)
class CommandLine:
    words: list[str]
    """All before any `--`."""
    target: Program | list[str]
    """A program, or the tasks that `task=` names."""
    arguments: list[str]
    config_flags: list[str]
    flags: argparse.Namespace

    @classmethod
    def parse(cls, words: list[str]) -> Self:
        command = None
        if "--" in words:
            words, command = words[: words.index("--")], words[words.index("--") + 1 :]
        flags, unknown = _parser().parse_known_intermixed_args(words)
        if unknown:
            is_outputs = unknown[0].startswith("--outputs")
            fix = "a run takes outputs=DIR" if is_outputs else "see `runner --help`"
            raise Refused(f"{unknown[0]} isn't supported; {fix}")
        given = {flag: getattr(flags, flag[2:].replace("-", "_")) for flag in _CONFIG_FLAGS}
        config_flags = [f"{flag}={value}" for flag, value in given.items() if value]
        arguments: list[str] = flags.overrides
        tasks = [each.removeprefix("task=") for each in arguments if each.startswith("task=")]
        target: Program | list[str] = tasks[-1].split(",") if tasks else []
        if command == []:
            raise Refused("there is no command after --; type one, as in `runner -- python fit.py`")
        if command and not (tasks and all("=" in word for word in command[:1])):
            target = Program("command", tuple(command), tuple(config_flags))
        elif command:  # `--` only ended the flags
            return cls.parse([*words, *command])
        elif arguments and is_program(arguments[0]):
            target = Program.named(arguments.pop(0), config_flags)
        elif tasks and is_program(tasks[-1]):
            target = Program.named(tasks[-1], config_flags)
            arguments.remove(f"task={tasks[-1]}")
        return cls(words, target, arguments, config_flags, flags)


def _parser() -> argparse.ArgumentParser:
    parser = _Parser(prog="runner", add_help=False)
    parser.add_argument("overrides", nargs="*")
    for switch in (
        "--help -h",
        "--hydra-help",
        "--multirun -m",
        "--run -r",
        "--resolve",
        "--dry-run",
    ):
        parser.add_argument(*switch.split(), action="store_true")
    parser.add_argument("--cfg", "-c", choices=["job", "hydra", "all"])
    parser.add_argument("--package", "-p")
    parser.add_argument("--info", "-i", const="all", nargs="?", choices=_INFO)
    for flag, short in _CONFIG_FLAGS.items():
        parser.add_argument(flag, short)
    return parser
