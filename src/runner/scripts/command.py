"""Any command as a target. Its keys are the `{key}`s in its words that are given a value."""

import argparse
import os
import re
import shutil
import sys
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from itertools import pairwise
from pathlib import Path
from typing import Any

from runner.config.arguments import name_of
from runner.config.composer import Composer, ConfigFlags
from runner.config.stored import absolute, flattened
from runner.config.validation import refuse_missing, split_settings
from runner.errors import BadValue, Refused, nearest
from runner.modules import is_installed
from runner.plugins.fields import Key
from runner.plugins.keys import PREFIX, with_run_keys
from runner.plugins.registry import Plugins
from runner.preflight.composed import ComposedTarget
from runner.preflight.paths import paths_in_runs, runs_named_in
from runner.preflight.plan import Plan
from runner.preflight.target import Configuration
from runner.scripts.code import Code
from runner.scripts.program import SCRIPT_SUFFIXES, check_exists
from runner.scripts.task import TASK, OwnCode, record_program
from runner.storage.record import Record
from runner.terminal import format_value

_PLACEHOLDER = re.compile(r"\{([A-Za-z_][\w.-]*)\}")
_CODE = (*SCRIPT_SUFFIXES, ".yaml", ".yml", ".toml")


class Command(ComposedTarget):
    code: Code

    def __init__(self, plugins: Plugins, code: Code, typed: Iterable[str] = ()) -> None:
        """`typed` are the names that have been given a value."""
        super().__init__(plugins, code)
        self.code, program = code, code.program
        self._placeholders = [name for word in program.words for name in _PLACEHOLDER.findall(word)]
        self._declare(typed)

    def overrides(self, arguments: Sequence[str], sweep: bool) -> list[str]:
        self._declare(map(name_of, arguments))
        own = [each.lstrip("+") if name_of(each) in self._typed else each for each in arguments]
        for name in map(name_of, own):
            is_runners = name.removeprefix(PREFIX).partition(".")[0] in with_run_keys([])
            if name not in self.keys and not is_runners and self.session.loader.is_value(name):
                known = [*self._placeholders, *self.keys]
                advice = nearest(name, known, f"write {{{name}}} in the command to use it")
                raise Refused(f"there is no key {name!r}; {advice}")
        return super().overrides(own, sweep)

    def from_python(self, values: Mapping[str, Any]) -> tuple[list[str], dict[str, Any]]:
        self._declare(values)
        return super().from_python(values)

    def restore(self, record: Record, arguments: Sequence[str]) -> tuple[list[str], dict[str, Any]]:
        assert record.program
        self._declare(map(name_of, record.program["overrides"]))
        return super().restore(record, arguments)

    def show(self, flags: argparse.Namespace, overrides: Sequence[str]) -> str:
        if flags.help:
            return f"Keys: {', '.join(dict.fromkeys(self._placeholders)) or 'none'}\n"
        return super().show(flags, overrides)

    def _declare(self, names: Iterable[str]) -> None:
        known = getattr(self, "_typed", None)
        typed = [name for name in names if name in self._placeholders and name != "files"]
        self._typed: list[str] = list(dict.fromkeys([*(known or ()), *typed]))
        if self._typed != known:
            program = self.code.program
            self._arguments = (self.code, self._typed)
            self.keys = with_run_keys(Key(name, None, verbatim=True) for name in self._typed)
            self.composer = Composer.for_keys(self.keys, ConfigFlags.from_words(program.flags))

    def _validate(self, unresolved: dict[str, Any], resolved: dict[str, Any]) -> Configuration:
        program = self.code.program
        refuse_missing("the command", resolved, self.keys)
        values, run_settings = split_settings(resolved, self.keys)
        texts = {name: format_value(value) for name, value in flattened(values, self.keys)}
        template = [flag + self.pins[path] for flag, path in map(split_word, program.words)]
        words = fill(template, texts)
        _check_program(words)
        paths, typed = _paths(words, texts), _paths(fill(program.words, texts), texts)
        code = [path for path in paths.values() if path.lower().endswith(_CODE) or path == words[0]]
        files = [str(absolute(path)) for path in code if os.path.isfile(path)]  # noqa: PTH113
        files += _module_files(words)

        def arguments(plan: Plan, run: Path, files: Path) -> list[str]:
            ours = {"files": str(files), "seed": str(run_settings.seed), "device": plan.device}
            return fill(template, ours | texts)

        return Configuration(
            task=TASK,
            settings=OwnCode(self.code, arguments),
            run_settings=run_settings,
            keys=self.keys,
            unresolved=unresolved,
            values=values,
            unpinned=values | typed,
            default_name=program.name,
            inputs=paths_in_runs(values | paths),
            named_runs=runs_named_in(values | paths),
            commands=[words],
            changed=self._typed,
            sources=[file for file in files if not is_installed(file)] or [str(Path.cwd())],
            program=record_program(replace(program, words=tuple(template)), self._typed),
            in_process=False,
        )


def _check_program(words: Sequence[str]) -> None:
    program, script = words[0], "".join(words[1:2])
    if not shutil.which(program):
        fix = "make it executable" if Path(program).is_file() else "check its name, and PATH"
        raise BadValue(f"there is no program {program!r}; {fix}", program)
    if re.fullmatch(r"python[\d.]*", Path(program).name) and script.endswith(".py"):
        check_exists(script)


def _module_files(words: Sequence[str]) -> list[str]:
    """Returns the project's files that `python -m package.module` starts from."""
    stems = [name.split(".") for flag, name in pairwise(words) if flag == "-m"]
    paths = (
        Path(folder, *parts[:n])
        for parts in stems
        for folder in (".", *sys.path)
        for n in range(len(parts), 0, -1)
    )
    files = (f"{path}{end}" for path in paths for end in (".py", "/__main__.py", "/__init__.py"))
    return [str(absolute(file)) for file in files if os.path.isfile(file)]  # noqa: PTH113


def _paths(words: Sequence[str], texts: Mapping[str, str]) -> dict[str, str]:
    """Returns what may be a path in each word, other than a key's value."""
    paths = {
        f"word {number} of the command": split_word(word)[1] for number, word in enumerate(words, 1)
    }
    return {name: path for name, path in paths.items() if path not in texts.values()}


def fill(words: Sequence[str], texts: Mapping[str, str]) -> list[str]:
    """Puts each key's text in the place of its `{key}`."""
    return [_PLACEHOLDER.sub(lambda match: texts.get(match[1], match[0]), word) for word in words]


def split_word(word: str) -> tuple[str, str]:
    """Splits `--flag=value` or `key=value` after the equals sign; any other word is all value."""
    flag = re.match(r"[-+]*[\w.-]+=", word)
    return (flag[0], word[flag.end() :]) if flag and not os.path.lexists(word) else ("", word)
