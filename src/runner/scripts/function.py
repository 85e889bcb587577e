"""A plain function as a target. Its parameters are its keys."""

import argparse
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

import msgspec

from runner.config.composer import Composer, ConfigFlags
from runner.config.stored import flattened
from runner.config.validation import refuse_missing, split_settings
from runner.errors import BadValue, Refused
from runner.inputs.input import Input
from runner.plugins.fields import REQUIRED, Key
from runner.plugins.keys import with_run_keys
from runner.plugins.registry import Plugins
from runner.preflight.composed import ComposedTarget
from runner.preflight.paths import paths_in_runs, runs_named_in
from runner.preflight.plan import Plan
from runner.preflight.target import Configuration
from runner.scripts.code import Code
from runner.scripts.task import TASK, OwnCode, record_program
from runner.terminal import format_value


class Function(ComposedTarget):
    code: Code

    def __init__(self, plugins: Plugins, code: Code) -> None:
        super().__init__(plugins, code)
        self.code, program = code, code.program
        try:
            described = code.ask("describe")
            self._docstring, self._sources = described["docstring"], described["sources"]
            self._own = keys = msgspec.convert(described["keys"], list[Key])
            if taken := [key.name for key in keys if key.name.partition(".")[0] == "hydra"]:
                raise Refused(f"{program} can't have a parameter named {taken[0]}; rename it")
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
        return f"{self.code.program}: {self._docstring}\n\nKeys:\n{keys}"

    def _validate(self, unresolved: dict[str, Any], resolved: dict[str, Any]) -> Configuration:
        code = self.code
        refuse_missing(str(code.program), resolved, self.keys)
        values, run_settings = split_settings(resolved, self.keys)
        code.use(run_settings.python)
        try:
            code.ask("check", values)
        except Refused as refusal:
            raise BadValue(str(refusal), *values.values()) from None
        declared = {
            name: Input(value, outputs=run_settings.outputs)
            for name, value in flattened(values, self.keys)
            if value
            and name in self.keys
            and self.keys[name].kinds == {"input"}
            and not self.keys[name].takes_mapping
        }

        def arguments(plan: Plan, run: Path, _: Path) -> list[object]:
            fields = {"directory": run, "device": plan.device, "resources": asdict(plan.resources)}
            ours = {"seed": run_settings.seed, "reuse": run_settings.reuse}
            return [values, {**fields, **ours, "secrets": sorted(plan.configuration.secrets)}]

        return Configuration(
            task=TASK,
            settings=OwnCode(code, arguments),
            run_settings=run_settings,
            keys=self.keys,
            unresolved=unresolved,
            values=values,
            default_name=code.program.name,
            inputs=paths_in_runs(values) | declared,
            named_runs=runs_named_in(values),
            sources=self._sources,
            program=record_program(code.program),
            in_process=False,
        )
