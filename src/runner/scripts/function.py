"""A plain function as a target. Its parameters are its keys."""

import argparse
from collections.abc import Sequence
from dataclasses import asdict
from typing import Any

from runner.config.composer import Composer, ConfigFlags
from runner.config.secrets import secrets_in
from runner.config.stored import flattened
from runner.config.validation import refuse_missing, split_settings
from runner.errors import Refused
from runner.execution.recorder import LiveRun
from runner.inputs.input import Input
from runner.modules import project_files
from runner.plugins.keys import REQUIRED, Key, with_run_keys
from runner.plugins.registry import Plugins
from runner.preflight.composed import ComposedTarget
from runner.preflight.paths import paths_in_runs, runs_named_in
from runner.preflight.target import Configuration
from runner.scripts.process import CodeProcess
from runner.scripts.program import Program
from runner.scripts.running import TASK, Call, Script
from runner.terminal import format_value


class Function(ComposedTarget):
    def __init__(self, plugins: Plugins, program: Program, process: CodeProcess | None = None):
        super().__init__(plugins, program)
        self._script = Script(program, process)
        try:
            keys, self._docstring, modules = self._script.process().ask("describe")
            self._own: list[Key] = keys
            if taken := [key.name for key in keys if key.name.partition(".")[0] == "hydra"]:
                raise Refused(f"{program} can't have a parameter named {taken[0]}; rename it")
            self._sources = project_files(modules)
            self.keys = with_run_keys(keys)
            self.composer = Composer.for_keys(self.keys, ConfigFlags.from_words(program.flags))
        except BaseException:
            self.close()
            raise

    def show(self, flags: argparse.Namespace, overrides: Sequence[str]) -> str:
        if not flags.help:
            return super().show(flags, overrides)
        shown = {
            k.name: "(required)" if k.default == REQUIRED else format_value(k.default)
            for k in self._own
        }
        keys = "".join(f"  {name}={default}\n" for name, default in shown.items())
        return f"{self._script.program}: {self._docstring}\n\nKeys:\n{keys}"

    def close(self) -> None:
        self._script.close()

    def _validate(self, unresolved: dict[str, Any], resolved: dict[str, Any]) -> Configuration:
        script = self._script
        refuse_missing(str(script.program), resolved, self.keys)
        values, run_settings = split_settings(resolved, self.keys)
        script.process().ask("check", values)
        secrets = secrets_in(values, self.keys)
        declared = {
            name: Input(value, outputs=run_settings.outputs)
            for name, value in flattened(values, self.keys)
            if value
            and name in self.keys
            and self.keys[name].kinds == {"input"}
            and not self.keys[name].takes_mapping
        }

        def arguments(run: LiveRun) -> list[object]:
            fields = {"path": run.path, "device": run.device, "seed": run.seed, "secrets": secrets}
            resources = asdict(run.recorder.plan.resources)
            return [values, {**fields, "resources": resources, "reuse": run_settings.reuse}]

        return Configuration(
            task=TASK,
            settings=Call(script, arguments),
            run_settings=run_settings,
            keys=self.keys,
            unresolved=unresolved,
            values=values,
            default_name=script.program.name,
            inputs=paths_in_runs(values) | declared,
            named_runs=runs_named_in(values),
            secrets=secrets,
            sources=self._sources,
            program=script.recorded(),
            in_process=False,
        )
