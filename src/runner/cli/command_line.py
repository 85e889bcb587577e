"""Reads a command line that starts runs: the target, Hydra's flags and the overrides."""

import argparse
from dataclasses import dataclass, replace
from itertools import takewhile
from typing import NoReturn, Self

from runner.errors import Refused
from runner.scripts.program import Program, asks_for_help, is_program

_CONFIG_FLAGS = {"--config-dir": "-cd", "--config-path": "-cp", "--config-name": "-cn"}
_VALUE_FLAGS = {*_CONFIG_FLAGS, *_CONFIG_FLAGS.values()}
_INFO = ["all", "config", "defaults", "defaults-tree", "plugins", "searchpath"]


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise Refused(f"{message}; see `runner --help`")


@dataclass(frozen=True)
class CommandLine:
    words: list[str]
    """Runner's part: all before any `--`, or up to a plain script."""
    rest: list[str]
    """The other part: the `--` and the command, or that script and its arguments."""
    target: Program | list[str]
    """A program, or the tasks that `task=` names."""
    arguments: list[str]
    config_flags: list[str]
    flags: argparse.Namespace

    @classmethod
    def parse(cls, words: list[str], is_before_script: bool = False) -> Self:
        if script := _plain_script(words):
            words, rest = words[: -len(script.words)], list(script.words)
            if not (line := cls.parse(words, is_before_script=True)).target:
                line.flags.help |= asks_for_help(rest[1:])
                ours = [_runners(each) for each in line.arguments]
                return cls(words, rest, script, ours, [], line.flags)
            words = [*words, *rest]
        command = None
        if "--" in words:
            words, command = words[: words.index("--")], words[words.index("--") + 1 :]
        flags = _flags_in(words, is_before_script)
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
        elif named := next(filter(is_program, arguments[: 1 if tasks else None]), None):
            target = Program.named(named, config_flags)
            arguments.remove(named)
        elif tasks and is_program(tasks[-1]):
            target = Program.named(tasks[-1], config_flags)
            arguments.remove(f"task={tasks[-1]}")
        return cls(
            words, ["--", *command] if command else [], target, arguments, config_flags, flags
        )


def _plain_script(words: list[str]) -> Program | None:
    """Returns the script with all the words after it, if the first program typed is a plain one."""
    for place, word in enumerate(takewhile(lambda word: word != "--", words)):
        is_value = word.startswith("-") or (place and words[place - 1] in _VALUE_FLAGS)
        if is_program(word) and not is_value:
            program = Program.named(word)
            return (
                replace(program, words=tuple(words[place:])) if program.kind == "script" else None
            )
    return None


def _flags_in(words: list[str], is_before_script: bool) -> argparse.Namespace:
    """Parses runner's part, or raises `Refused` with the form that the user may have meant."""
    module = "".join(words[1:2]) if words[:1] == ["-m"] else ""
    if all(map(str.isidentifier, module.split("."))) and not is_program(module):
        raise Refused(f"-m sweeps; to run a module, type `runner -- python -m {module} ...`")
    flags, unknown = _parser().parse_known_intermixed_args(words)
    if not unknown:
        return flags
    fix = "see `runner --help`"
    if unknown[0].startswith("--outputs"):
        fix = "a run takes outputs=DIR"
    elif is_before_script:
        fix = "a script's flags go after it, and Python's in `runner -- python ...`"
    raise Refused(f"{unknown[0]} isn't supported; {fix}")


def _runners(argument: str) -> str:
    """Makes a key that stands before a script runner's, whatever flags the script has."""
    is_plain = "=" in argument and not argument.lstrip("+~").startswith(("runner.", "hydra"))
    return f"runner.{argument}" if is_plain else argument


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
        "--queue",
    ):
        parser.add_argument(*switch.split(), action="store_true")
    parser.add_argument("--cfg", "-c", choices=["job", "hydra", "all"])
    parser.add_argument("--package", "-p")
    parser.add_argument("--info", "-i", const="all", nargs="?", choices=_INFO)
    for flag, short in _CONFIG_FLAGS.items():
        parser.add_argument(flag, short)
    return parser
