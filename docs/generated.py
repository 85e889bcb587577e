"""Writes the parts of the docs that come from the code, between a pair of comments.

`<!-- keys: TASK -->` gets a task's keys, `<!-- keys: every task -->` those that all tasks share,
and `<!-- commands -->` every command with its arguments.
"""

import argparse
import re
from collections.abc import Iterable, Iterator
from pathlib import Path

from runner import Config, Task
from runner.cli.parser import COMMANDS_BY_JOB, build_parser
from runner.cli.tasks import describe_task, key_rows
from runner.plugins.registry import Plugins

PAGES = sorted(Path(__file__).parent.rglob("*.md"))

_KEYS = re.compile(r"(<!-- keys: (.+?) -->\n).*?(<!-- /keys -->)", re.DOTALL)
_COMMANDS = re.compile(r"(<!-- commands -->\n).*?(<!-- /commands -->)", re.DOTALL)
_SAID_ONCE = {"help", "outputs", "json"}


def filled(page: str) -> str:
    page = _KEYS.sub(lambda match: match[1] + _keys(match[2]) + match[3], page)
    return _COMMANDS.sub(lambda match: match[1] + "".join(_commands()) + match[2], page)


def _keys(name: str) -> str:
    own = name != "every task"
    task = Plugins.load().find(name) if own else Plugins.load().including(Task("bare", "", Config))
    rows = [
        (f"`{key}`", default if default in ("required", "") else f"`{default}`", meaning)
        for key, default, meaning in key_rows(describe_task(task), own)
    ]
    return _table(("key", "default", "meaning"), rows)


def _commands() -> Iterator[str]:
    parsers = build_parser()[1]
    for job, commands in COMMANDS_BY_JOB.items():
        rows = []
        for name, does in commands.items():
            actions = [each for each in parsers[name]._actions if each.help != argparse.SUPPRESS]
            words = [_positional(each) for each in actions if not each.option_strings]
            words += ["[--json]" for each in actions if each.dest == "json"]
            rows.append((f"**`{' '.join(['runner', name, *words])}`**", _sentence(does)))
            rows += [
                (f"`{_option(each)}`", _sentence(each.help or ""))
                for each in actions
                if each.option_strings and each.dest not in _SAID_ONCE
            ]
        yield f"\n## {job.capitalize()}\n\n{_table(('command', 'does'), rows)}"


def _positional(action: argparse.Action) -> str:
    name = action.metavar or "|".join(action.choices or ())
    return {"?": "[{}]", "*": "[{} ...]", "+": "{} ..."}.get(action.nargs, "{}").format(name)


def _option(action: argparse.Action) -> str:
    value = action.metavar or "|".join(action.choices or ())
    return f"{', '.join(action.option_strings)} {value}".strip()


def _sentence(text: str) -> str:
    return f"{text[:1].upper()}{text[1:]}."


def _table(header: tuple[str, ...], rows: Iterable[tuple[str, ...]]) -> str:
    lines = (
        " | ".join(cell.replace("|", r"\|") for cell in row)
        for row in [header, ("---",) * len(header), *rows]
    )
    return "".join(f"| {line} |\n" for line in lines)


if __name__ == "__main__":
    for page in PAGES:
        page.write_text(filled(page.read_text()))
