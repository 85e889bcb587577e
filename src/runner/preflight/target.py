"""What can be typed after `runner`, and the validated configuration that each kind comes to."""

import argparse
import os
import re
from abc import ABC, abstractmethod
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, Protocol, Self

from pydantic import SecretStr

from runner.config.quoting import path_literal
from runner.config.stored import flattened, stored_config
from runner.errors import Refused
from runner.inputs.input import Input
from runner.plugins.fields import Key
from runner.plugins.keys import PREFIX, values_of
from runner.plugins.registry import Plugins
from runner.preflight.paths import SEPARATOR, path_like
from runner.secrets import Secrets
from runner.storage.record import Record, RecordedProgram
from runner.storage.store import pin
from runner.storage.working_folder import WorkingFolder
from runner.task.declaration import Task
from runner.task.outputs import NOT_TASKS
from runner.task.settings import RunSettings

if TYPE_CHECKING:  # An app or a script that isn't swept needs no Hydra in runner's process.
    from omegaconf import DictConfig

    from runner.config.hydra_internals import HydraSession

_NO_JOB_FOLDERS = ("mode=MULTIRUN", "sweep.subdir=.", "output_subdir=null", "job.chdir=false")


class WaitingCode(Protocol):
    """The user's own code, which needs its working folder before it loads."""

    resumes: Record | None

    @property
    def loading_s(self) -> float: ...

    def working_folder(self, outputs: Path, resumes: Record | None) -> WorkingFolder: ...

    def close(self) -> None: ...


@dataclass(frozen=True, kw_only=True)
class Configuration:
    """A task with valid settings. Nothing that the settings name has been looked at yet."""

    task: Task
    settings: Any
    """What the task's function is given."""
    run_settings: RunSettings
    keys: Mapping[str, Key]
    unresolved: dict[str, Any]
    """The whole config, with `${...}` as it was typed."""
    values: dict[str, Any]
    """The task's own part of it, resolved."""
    unpinned: dict[str, Any] = field(default_factory=dict)
    """The task's values and a command's words, before `latest` and tags were pinned."""
    default_name: str
    inputs: dict[str, Input] = field(default_factory=dict)
    named_runs: Mapping[str, Sequence[Path]] = field(default_factory=dict)
    """The runs that other values name a path in. They count as read, but aren't checked."""
    commands: Sequence[Sequence[str]] = ()
    """The words of each command that it starts, as filled in, and variables that it sets."""
    passed_secrets: Collection[str] = ()
    """Credentials that its own keys don't show to be such, as those that a pipeline gives it."""
    changed: list[str] | None = None
    """The keys that differ from their defaults, where `keys` can't tell."""
    choices: dict[str, str] = field(default_factory=dict)
    """The preset of each config group, where the config doesn't show it."""
    libraries: dict[str, str] = field(default_factory=dict)
    environment: dict[str, str] = field(default_factory=dict)
    sources: Sequence[str] = ()
    """The files of the task's code and config that are known so far, the main one first."""
    program: RecordedProgram | None = None
    in_process: bool = True
    """Whether the task computes in this process, whose GPU can't change once it is in use."""

    @property
    def own_code(self) -> "WaitingCode | None":
        """The user's code, where the task is an app, a function, a script or a command."""
        return None if self.in_process else getattr(self.settings, "code", None)

    @property
    def name(self) -> str:
        return self.run_settings.name or self.default_name

    @property
    def needs_new_process(self) -> bool:
        return self.in_process and self.run_settings.gpus is not None

    @cached_property
    def secrets(self) -> Secrets:
        """Its credentials, by whichever way they came."""
        named = self.run_settings.secrets
        secrets = secrets_for(self.keys, [named] if isinstance(named, str) else named)
        secrets.pass_on(self.passed_secrets)
        secrets.learn([self.unresolved, *(self.program or {}).values()])
        secrets.learn_resolved([self.values, self.environment, *self.commands])
        # A plugin's default or validator may fetch one.
        hidden = (each for _, each in values_of(self.settings) if isinstance(each, SecretStr))
        secrets.update(each.get_secret_value() for each in hidden)
        return secrets

    def stored(self) -> tuple[dict[str, Any], dict[str, Any], list[str]]:
        """Returns the config to store, its value for each dotted key, and the changed keys."""
        config = stored_config(self.unresolved, self.keys)
        flat = dict(flattened(config, self.keys))
        flat = {**self.choices, **flat}
        if "task" not in self.keys and not self.program:
            del flat["task"]
        known = (self.keys[name] for name in flat if name in self.keys)
        changed = [
            k.name
            for k in known
            if k.run_setting not in ("outputs", "note") and flat[k.name] != k.default
        ]
        return config, flat, [name for name in self.changed or () if name in flat] + changed


def secrets_for(keys: Mapping[str, Key], names: Sequence[str] = ()) -> Secrets:
    """Returns the environment's credentials, ready to learn those among these keys' values."""
    secrets = Secrets(names=names)
    for name, key in keys.items():
        if (
            "secret" in key.kinds
            or key.choices
            or key.run_setting
            or key.kinds <= {"path", "input"}
        ):
            secrets.declared[name] = "secret" in key.kinds
    secrets.declared |= {PREFIX + name: False for name in RunSettings.model_fields}
    return secrets


class Pins(dict[str, str]):
    """What each path through `latest` or a tag means. The first answer holds for a whole sweep."""

    def __missing__(self, text: str) -> str:
        parts = [text] if os.path.lexists(text) else SEPARATOR.split(text)
        self[text] = "".join(pin(part) if "/" in part else part for part in parts)
        return self[text]

    def changes(self, values: Mapping[str, Any], keys: Mapping[str, Key]) -> dict[str, str]:
        """Returns each value that pinning changes, under its dotted name."""
        paths = {name: text for name, text in path_like(values).items() if "/" in text}
        pinned = {name: self[text] for name, text in paths.items()}
        key_of_setting = {key.run_setting: key.name for key in keys.values()}
        if (name := key_of_setting.get("baseline")) in paths and not os.path.lexists(paths[name]):
            # A baseline may be named from the outputs root, as `train/prod` is.
            root = f"{path_like(values).get(key_of_setting['outputs'])}/"
            pinned[name] = self[root + paths[name]].removeprefix(root)
        return {name: path for name, path in pinned.items() if path != paths[name]}


class Target(ABC):
    """A plugin's task, an app, a function, a command or a pipeline, ready to be configured.

    It can be pickled, so that a sweep's jobs can configure it in any process.
    """

    keys: Mapping[str, Key]
    """The keys that are known before anything is composed."""
    code: WaitingCode | None = None

    def __init__(self, plugins: Plugins, *arguments: object) -> None:
        self.plugins = plugins
        self.pins = Pins()
        self._arguments = arguments

    @property
    @abstractmethod
    def session(self) -> "HydraSession":
        """The Hydra that runs its sweeps."""

    @abstractmethod
    def overrides(self, arguments: Sequence[str], sweep: bool) -> list[str]:
        """Returns Hydra's overrides for typed arguments."""

    @abstractmethod
    def from_python(self, values: Mapping[str, Any]) -> tuple[list[str], dict[str, Any]]:
        """Returns what `configure` takes, for Python values under dotted keys."""

    @abstractmethod
    def restore(self, record: Record, arguments: Sequence[str]) -> tuple[list[str], dict[str, Any]]:
        """Returns what `configure` takes to repeat a run, with these arguments on top."""

    @abstractmethod
    def configure(
        self,
        overrides: Sequence[str],
        values: Mapping[str, Any] | None = None,
        check_only: bool = False,
    ) -> Configuration:
        """Composes and validates. With `check_only`, the result is only for checking a sweep."""

    @abstractmethod
    def show(self, flags: argparse.Namespace, overrides: Sequence[str]) -> str:
        """Returns the answer to `--help`, `--cfg` or `--info`."""

    def shown_values(self, overrides: Sequence[str]) -> Mapping[str, Any]:
        """Returns the settings that `show` may print, resolved as far as they can be."""
        return {}

    def is_sweep(self, arguments: Sequence[str]) -> bool:
        """Says whether the config asks for a sweep, though `-m` wasn't typed."""
        return self.session.is_sweep(arguments)

    def sweep_config(self, overrides: Sequence[str], folder: Path) -> "DictConfig":
        """Returns the config that names the sweeper and the launcher, which write to `folder`."""
        from hydra.types import RunMode

        ours = [f"sweep.dir={path_literal(folder)}", *_NO_JOB_FOLDERS]
        return self.session.compose([*overrides, *(f"hydra.{o}" for o in ours)], RunMode.MULTIRUN)

    def dry_run(self, overrides: Sequence[str]) -> str:
        """Returns what a run would do."""
        raise Refused("--dry-run is for pipelines; --cfg job shows any task's config")

    def secrets_in(self, words: Sequence[str]) -> Secrets:
        """Returns the credentials that are known before anything is composed."""
        lists = (each.partition("=") for each in words)
        named = " ".join(text for name, _, text in lists if name.removeprefix(PREFIX) == "secrets")
        secrets = secrets_for(self.keys, re.findall(r"[\w.-]+", named))
        secrets.learn(words)
        return secrets

    def close(self) -> None:
        """Ends any process that was started for checking. The target can still be used."""
        if self.code:
            self.code.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __reduce__(self) -> tuple[Any, ...]:
        return _reopen, (type(self), self._arguments), {"pins": self.pins}

    def check_name(self, configuration: Configuration) -> None:
        """Refuses a name that can't be a folder of runs, or that holds another task's."""
        name, fix = configuration.name, "choose another with runner.name=NAME"
        is_own = name == configuration.default_name and not configuration.program
        if not re.fullmatch(r"[^./\0][^/\0]{0,99}", name) or name in NOT_TASKS:
            raise Refused(f"a run can't be named {name!r}; {fix}")
        if not is_own and self.plugins.has_task(name):
            raise Refused(f"{name} is the name of a plugin's task; {fix}")


def _reopen(kind: Any, arguments: tuple[object, ...]) -> Any:
    return kind(Plugins.load(), *arguments)
