"""A plain script as a target. The words after it are its own, and a key changes one of them."""

import argparse
import os
import shlex
import subprocess
import tempfile
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from runner import variables
from runner.config.arguments import is_hydra_setting, name_of
from runner.config.quoting import escape_interpolation, swept_word
from runner.config.stored import absolute, as_yaml
from runner.errors import Refused, describe_exit, nearest
from runner.plugins.keys import PREFIX
from runner.plugins.registry import Plugins
from runner.preflight.forwarding import ForwardingTarget
from runner.preflight.paths import paths_in_runs, runs_named_in
from runner.preflight.plan import Plan
from runner.preflight.target import Configuration
from runner.scripts.code import Code
from runner.scripts.command import fill, split_word
from runner.scripts.flags import (
    Options,
    key_of,
    slots_in,
    typed_settings,
    with_option,
    with_positional,
    with_value,
)
from runner.scripts.process import guest_variables
from runner.scripts.program import asks_for_help
from runner.scripts.task import TASK, OwnCode, record_program
from runner.storage.record import Record


class Script(ForwardingTarget):
    code: Code

    def __init__(self, plugins: Plugins, code: Code) -> None:
        super().__init__(plugins, code)
        self.code, self._words = code, list(code.program.words[1:])

    def own_names(self, arguments: Sequence[str]) -> Collection[str]:
        return [slot.name for slot in slots_in(self._words)]

    def is_sweep(self, arguments: Sequence[str]) -> bool:
        return "hydra.mode=MULTIRUN" in arguments

    def overrides(self, arguments: Sequence[str], sweep: bool) -> list[str]:
        for name in map(name_of, arguments):
            if name.startswith(PREFIX) and (bare := name.removeprefix(PREFIX)) not in self.keys:
                fix = f"the script's flags go after it, as in {self.code.program} --{bare} ..."
                raise Refused(f"there is no key {bare!r}; {nearest(bare, self.keys, fix)}")
        slots = slots_in(self._words) if sweep else []
        texts = {slot.name: self._words[slot.place].removeprefix(slot.prefix) for slot in slots}
        swept = [f"{name}={value}" for name in texts if (value := swept_word(texts[name]))]
        return [*super().overrides(arguments, sweep), *swept]

    def restore(self, record: Record, arguments: Sequence[str]) -> tuple[list[str], dict[str, Any]]:
        assert record.program
        options = record.program.get("options", {})
        known = {*options, *self.own_names([]), *(record.settings.keys() - self._our_names())}
        # The words that `resume` added stay apart, since `rerun` leaves them out.
        end = len(self._words) - self.code.program.added
        words, added, ours = self._words[:end], self._words[end:], []
        for argument in arguments:
            name, equals, text = argument.partition("=")
            if not equals:
                raise Refused(f"{argument!r} is not key=value; quote a value that has spaces")
            if name not in known and (name in self._our_names() or is_hydra_setting(name)):
                ours.append(argument)
            elif name not in known and options:
                advice = nearest(name, known, f"`runner show {record.name}` lists its settings")
                raise Refused(f"there is no key {name!r}; {advice}")
            elif _names_of(name, options) & typed_settings(added).keys():
                added = _changed(added, name, text, record)
            else:
                words = _changed(words, name, text, record)
        words += added
        prefixed = [each if "." in name_of(each) else PREFIX + each for each in ours]
        return super().restore(record, prefixed)[0], {"words": words, "added": len(added)}

    def configure(
        self,
        overrides: Sequence[str],
        values: Mapping[str, Any] | None = None,
        check_only: bool = False,
    ) -> Configuration:
        own, texts = self.split([each for each in overrides if not is_hydra_setting(each)])
        run_values, run_settings = self.run_settings(texts)
        python, program = self.code.use(run_settings.python), self.code.program
        typed = list((values or {}).get("words", self._words))
        added = (values or {}).get("added", program.added)
        for override in own:
            typed = with_value(typed, name_of(override), _text_of(override))
        pinned = [flag + self.pins[path] for flag, path in map(split_word, typed)]
        words = typed
        if any(each.startswith("hydra.job.num=") for each in overrides):
            # All the jobs of a sweep read the same runs, and there a plain comma needs its escape.
            words = pinned = [word.replace("\\,", ",") for word in pinned]
        settings = typed_settings(pinned)
        escaped = {name: _escaped(value) for name, value in settings.items()}
        config, keys = self.with_run_values(escaped, list(settings), run_values)

        def arguments(plan: Plan, run: Path, files: Path) -> list[str]:
            ours = {"files": str(files), "seed": str(run_settings.seed), "device": plan.device}
            return [python.program, program.words[0], *fill(words, ours)]

        configuration = Configuration(
            task=TASK,
            settings=OwnCode(self.code, arguments),
            run_settings=run_settings,
            keys=keys,
            unresolved=config,
            values=settings,
            unpinned={**typed_settings(typed), "the order of the words": typed},
            default_name=program.name,
            inputs=paths_in_runs(settings),
            named_runs=runs_named_in(settings),
            changed=list(settings),
            sources=[str(absolute(program.words[0]))],
            program=record_program(
                replace(program, words=(program.words[0], *pinned), added=added),
                self.stored_overrides([], run_values),
            ),
            in_process=False,
        )
        self.check_name(configuration)
        return configuration

    def show(self, flags: argparse.Namespace, overrides: Sequence[str]) -> str:
        if flags.help:
            python = self.code.use(self.run_settings(self.split(overrides)[1])[1].python)
            words = self.code.program.words
            return _help([python.program, *words, *["--help"] * (not asks_for_help(words[1:]))])
        if flags.cfg != "job":
            return self.session.show(flags, list(filter(is_hydra_setting, overrides)))
        return as_yaml(self.configure(overrides).stored()[0])

    def _our_names(self) -> set[str]:
        return {*self.keys, *(PREFIX + name for name in self.keys)}


def _help(command: Sequence[str]) -> str:
    """Returns what a script prints for its help. It finds all that it would in a run."""
    with tempfile.TemporaryDirectory(prefix="runner-") as folder:
        environment = {
            **os.environ,
            **guest_variables(os.environ, Path(os.devnull)),
            variables.KIND: "script",
            variables.FILES: folder,
            variables.METRICS: os.devnull,
        }
        done = subprocess.run(
            command, stdout=subprocess.PIPE, env=environment, text=True, errors="replace"
        )
    if done.returncode and not done.stdout:  # absl prints its help and exits with 1
        raise Refused(f"{shlex.join(command[1:])} {describe_exit(done.returncode)}")
    return done.stdout


def _names_of(name: str, options: Options) -> set[str]:
    """Returns a setting's name, and what each of its flags is called among the words."""
    return {name, *map(key_of, options.get(name, ()))}


def _changed(words: list[str], name: str, text: str, record: Record) -> list[str]:
    assert record.program
    options = record.program.get("options")
    if options and name in options:
        return with_option(words, name, text, options)
    is_assigned = any(slot.name == name and slot.prefix for slot in slots_in(words))
    is_left_over = (name, record.settings.get(name)) in typed_settings(words).items()
    if options is None or name not in record.settings or is_assigned or is_left_over:
        return with_value(words, name, text)
    if changed := with_positional(words, record.settings[name], text, options):
        return changed
    if options:
        raise Refused(f"no flag or word of {record.name} gives {name} a value; type its command")
    return [*words, f"{name}={text}"]  # A script with settings and no flags calls a Hydra app.


def _text_of(override: str) -> str:
    from runner.config.hydra_internals import parse_override

    text = override.partition("=")[2]
    return str(parse_override(override).value()) if text[:1] in "'\"" and text else text


def _escaped(value: Any) -> Any:
    if isinstance(value, list):
        return list(map(_escaped, value))
    return escape_interpolation(value) if isinstance(value, str) else value
