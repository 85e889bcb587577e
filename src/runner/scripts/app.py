"""An unmodified Hydra app as a target. Its own Hydra, in its own process, composes its config."""

import argparse
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

from runner.config.arguments import is_hydra_setting, name_of
from runner.config.quoting import literal, path_literal
from runner.config.stored import absolute, flattened
from runner.errors import Refused, nearest
from runner.masking import MASK
from runner.plugins.keys import PREFIX
from runner.plugins.registry import Plugins
from runner.preflight.forwarding import ForwardingTarget
from runner.preflight.paths import paths_in_runs, runs_named_in
from runner.preflight.plan import Plan
from runner.preflight.target import Configuration
from runner.scripts.code import Code
from runner.scripts.task import TASK, OwnCode, record_program
from runner.storage.record import Record

if TYPE_CHECKING:
    from omegaconf import DictConfig

_PARTS_OF_A_SWEEP = ("sweeper", "launcher")


class App(ForwardingTarget):
    code: Code

    def __init__(self, plugins: Plugins, code: Code) -> None:
        super().__init__(plugins, code)
        self.code = code

    def own_names(self, arguments: Sequence[str]) -> Collection[str]:
        names: list[str] = self._ask("names", arguments)
        return names

    def is_sweep(self, arguments: Sequence[str]) -> bool:
        return bool(self._ask("is_sweep", self.split(arguments)[0]))

    def configure(
        self,
        overrides: Sequence[str],
        values: Mapping[str, Any] | None = None,
        check_only: bool = False,
    ) -> Configuration:
        self.code.arguments = list(overrides)
        task_overrides, texts = self.split(overrides)
        run_values, run_settings = self.run_settings(texts)
        self.code.use(run_settings.python)
        task_overrides = self._known_to_app(task_overrides)
        composed = self._compose(task_overrides, check_only)
        unpinned = composed["resolved"]
        if pinned := self.pins.changes(unpinned, {}):
            typed = {name_of(each): each for each in task_overrides}
            for name, path in pinned.items():
                key = typed.get(name, name).partition("=")[0]
                typed[name] = f"{key}={path_literal(path)}"
            composed = self._compose(task_overrides := list(typed.values()), check_only)
        resolved = composed["resolved"]
        flat = dict(flattened(composed["unresolved"], {}))
        config, keys = self.with_run_values(
            composed["unresolved"], [*flat, *composed["choices"]], run_values
        )

        def arguments(plan: Plan, run: Path, files: Path) -> list[object]:
            ours = [f"hydra.run.dir={path_literal(files)}", "hydra.mode=RUN"]
            return [task_overrides, ours, sorted(plan.configuration.secrets)]

        script = str(absolute(self.code.program.words[0]))
        configuration = Configuration(
            task=TASK,
            settings=OwnCode(self.code, arguments),
            run_settings=run_settings,
            keys=keys,
            unresolved=config,
            values=resolved,
            unpinned=unpinned,
            default_name=self.code.program.name,
            inputs=paths_in_runs(resolved),
            named_runs=runs_named_in(resolved),
            commands=[[f"{name}={value}" for name, value in composed["variables"].items()]],
            changed=[name_of(each) for each in task_overrides],
            choices=composed["choices"],
            sources=[script, *composed["sources"], *composed["config_files"]],
            program=record_program(
                self.code.program, self.stored_overrides(task_overrides, run_values)
            ),
            in_process=False,
        )
        self.check_name(configuration)
        return configuration

    def restore(self, record: Record, arguments: Sequence[str]) -> tuple[list[str], dict[str, Any]]:
        """Also sets each value that the app's config files have changed since."""
        from runner.config.composer import read_config

        overrides, _ = super().restore(record, arguments)
        assert record.program
        stored = dict(flattened(read_config(record), {}))
        given, typed = self._flat(overrides), list(map(name_of, arguments))
        before = given
        with suppress(Refused):
            before = self._flat(record.program["overrides"]) if arguments else given
        for name, value in given.items():
            is_typed = before.get(name, self) != value or any(
                f"{name}.".startswith(f"{t}.") for t in typed
            )
            old = stored.get(name, value)
            if not is_typed and repr(old) != repr(value) and MASK not in repr(old):
                overrides.append(f"{name}={literal(old)}")
        return overrides, {}

    def sweep_config(self, overrides: Sequence[str], folder: Path) -> "DictConfig":
        from omegaconf import flag_override

        directory = f"hydra.sweep.dir={path_literal(folder)}"
        nodes = self._ask("sweeper", [*self.split(overrides)[0], directory])
        self.session.loader.foreign_options = nodes["options"]
        beside_runner = [each for each in overrides if each not in self._known_to_app(overrides)]
        own = [each for each in overrides if not is_hydra_setting(each)]
        config = super().sweep_config([*own, *beside_runner], folder)
        with flag_override(config.hydra, ["readonly", "struct"], False):
            for part in _PARTS_OF_A_SWEEP:
                if not any(part in name_of(each) for each in beside_runner):
                    config.hydra[part] = nodes[part]
        return config

    def show(self, flags: argparse.Namespace, overrides: Sequence[str]) -> str:
        return str(self.code.ask("show", vars(flags), self.split(overrides)[0]))

    def shown_values(self, overrides: Sequence[str]) -> Mapping[str, Any]:
        composed = self._compose(self.split(overrides)[0], check_only=True)
        return {**composed["variables"], **composed["resolved"]}

    def _ask(self, question: str, overrides: Sequence[str], *arguments: object) -> Any:
        return self.code.ask(question, self._known_to_app(overrides), *arguments)

    def _known_to_app(self, overrides: Sequence[str]) -> list[str]:
        """Leaves out a sweeper or launcher, and its keys, that only runner's environment has."""
        chosen = {name_of(each): each.partition("=")[2] for each in overrides}
        foreign = tuple(
            start
            for part in _PARTS_OF_A_SWEEP
            if (group := f"hydra/{part}") in chosen
            and chosen[group] not in self.code.ask("options", group)
            for start in (group, f"hydra.{part}.")
        )
        return [each for each in overrides if not name_of(each).startswith(foreign)]

    def _compose(self, overrides: Sequence[str], check_only: bool) -> dict[str, Any]:
        try:
            composed: dict[str, Any] = self._ask("compose", overrides, check_only)
        except Refused as refusal:
            raise self._explained(refusal, overrides) from None
        return composed

    def _flat(self, overrides: Sequence[str]) -> dict[str, Any]:
        return dict(flattened(self._compose(self.split(overrides)[0], True)["unresolved"], {}))

    def _explained(self, refusal: Refused, overrides: Sequence[str]) -> Refused:
        """Adds the nearest key to Hydra's complaint of an unknown one."""
        message = str(refusal)
        for typed in overrides:
            name = name_of(typed)
            if message.startswith(f"Could not override '{name}'") and not is_hydra_setting(name):
                others = [each for each in overrides if each != typed]
                known = [
                    *self.own_names(others),
                    *self.keys,
                    *(PREFIX + each for each in self.keys),
                ]
                if name not in known:
                    advice = nearest(name, known, f"+{name}=... adds it")
                    return Refused(f"there is no key {name!r}; {advice}")
        return Refused(message)
