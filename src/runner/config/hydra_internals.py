"""The one module that reaches into `hydra._internal`.

Hydra's own entry points hold global state, exit the process and print unmasked arguments, so this
uses the classes behind them. The dependency is pinned to the 1.3 series for that reason. The guest
uses it too, with an app's own Hydra 1.2 or 1.3.
"""

from __future__ import annotations

import argparse
import copy
import io
import os
import re
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager, redirect_stdout, suppress
from datetime import datetime
from functools import lru_cache
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Any

import yaml
from hydra import version
from hydra._internal import utils
from hydra._internal.callbacks import Callbacks
from hydra._internal.config_loader_impl import ConfigLoaderImpl, get_overrides_dirname
from hydra._internal.core_plugins.file_config_source import FileConfigSource
from hydra._internal.hydra import Hydra
from hydra._internal.sources_registry import SourcesRegistry
from hydra.core.config_search_path import ConfigSearchPath, SearchPathQuery
from hydra.core.hydra_config import HydraConfig
from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import Override
from hydra.core.plugins import Plugins
from hydra.core.utils import JobRuntime, configure_log
from hydra.errors import HydraException, MissingConfigException, OverrideParseException
from hydra.plugins.config_source import ConfigResult
from hydra.types import HydraContext, RunMode
from omegaconf import DictConfig, OmegaConf, open_dict
from omegaconf.errors import OmegaConfBaseException

from ..errors import Refused, nearest
from ..overlay import overlaid
from .arguments import is_hydra_setting, name_of

if TYPE_CHECKING:
    from typing import Self

    Defaults = Callable[[DictConfig], DictConfig | None]
    """Returns the defaults to merge beneath a composed config, or None if it has them already."""

    AppRunner = Callable[[list[str], Callable[[DictConfig], Any]], None]
    """Runs an app as Hydra would, with these overrides and this main function."""

SWEEP_START = "RUNNER_SWEEP_START"
"""The variable with the time that `${now:...}` means in all the jobs of a sweep."""

_CACHED_COMPOSITIONS = 64


class HydraSession:
    """Composes configs from one search path, and runs sweeps over them."""

    def __init__(self, loader: _Loader, config_name: str | None, job_name: str) -> None:
        self.loader = loader
        self.config_name = config_name
        self._hydra = Hydra(job_name, loader)
        self._checked: dict[tuple[str, ...], tuple[DictConfig, Sequence[str]]] = {}
        if SWEEP_START in os.environ:
            use_sweeps_time()

    @classmethod
    def create(
        cls,
        primary: str | None,
        config_name: str | None,
        folders: Sequence[tuple[str | Path, str]] = (),
        keys: Collection[str] | None = None,
        defaults: Defaults | None = None,
    ) -> Self:
        """Starts from the `primary` source, with each folder before the source named with it.

        `keys` are names that set a value even where a config group has the name. With None, the
        config is Hydra's own alone, and all other overrides are only listed in it.
        """
        if not version.base_at_least("1.2"):
            version.setbase("1.3")
        search_path = utils.create_config_search_path(primary)
        SourcesRegistry.instance().register(_TolerantFileSource)
        for folder, before in folders:
            if not Path(folder).is_dir():
                raise Refused(f"there is no config folder {folder}")
            source = f"saved://{Path(folder).absolute()}"
            search_path.prepend("runner", source, SearchPathQuery(before))
        loader = _Loader(search_path, keys, defaults)
        if config_name is None:  # Runner's own config.yaml says the same.
            loader.implied = ["hydra/job_logging=none", "hydra/hydra_logging=none"]
        return cls(loader, config_name, "runner")

    def compose(self, overrides: Sequence[str], mode: RunMode = RunMode.RUN) -> DictConfig:
        """Returns the whole config, with Hydra's own part under `hydra`."""
        with config_errors():
            config = self.loader.load_configuration(self.config_name, list(overrides), mode)
        HydraConfig.instance().set_config(config)  # for `${hydra:...}`
        return config

    def recompose(self, overrides: Sequence[str]) -> DictConfig:
        """Composes fast, for checking a sweep, by changing the values in an earlier result."""
        shape = tuple(
            each.partition("=")[0] if self.loader.is_value(each) and "{" not in each else each
            for each in overrides
        )
        if shape in self._checked:
            config, before = self._checked[shape]
            changed = [new for new, old in zip(overrides, before) if new != old]
            with config_errors():
                _apply([re.sub(r"^\+(?!\+)", "++", each) for each in changed], config, RunMode.RUN)
        else:
            config = self.compose(overrides)
        _remember(self._checked, shape, (config, overrides))
        return config

    def compose_groups(self, arguments: Sequence[str]) -> DictConfig:
        """Returns the config that the groups among these arguments give. Don't change it."""
        with config_errors():
            return self.loader.composed(self.config_name, arguments, RunMode.MULTIRUN)

    def is_sweep(self, arguments: Sequence[str]) -> bool:
        """Says whether the config or an argument sets Hydra's mode to a sweep."""
        typed = [each.upper() for each in arguments if name_of(each) == "hydra.mode"]
        if typed:
            return typed[-1].endswith("=MULTIRUN")
        return bool(self.compose_groups(arguments).hydra.mode == RunMode.MULTIRUN)

    def options(self, group: str) -> list[str]:
        """Returns the presets in a config group; none if there is no such group."""
        return list(self.loader.get_group_options(group))

    def sweeper_and_launcher(self, overrides: Sequence[str]) -> dict[str, Any]:
        hydra = self.compose(overrides, RunMode.MULTIRUN).hydra
        with config_errors():
            return {
                name: OmegaConf.to_container(hydra[name], resolve=True, enum_to_str=True)
                for name in ("sweeper", "launcher")
            }

    def config_files(self) -> list[str]:
        """Returns every file that composing looked for, whether it is there or not."""
        names = [name if name.endswith(".yaml") else f"{name}.yaml" for name in self.loader.read]
        folders = filter(None, map(_folder_of, self.loader.sources))
        return sorted({f"{folder}/{name}" for folder in folders for name in names})

    def show(self, flags: argparse.Namespace, overrides: Sequence[str]) -> str:
        """Returns what Hydra prints for `--cfg`, `--info`, `--help` or `--hydra-help`."""
        parser, name = utils.get_args_parser(), self.config_name
        typed = argparse.Namespace(overrides=list(overrides), resolve=flags.resolve)
        with config_errors(), redirect_stdout(io.StringIO()) as shown:
            if flags.help:
                self._hydra.app_help(name, parser, typed)
            elif flags.hydra_help:
                self._hydra.hydra_help(name, parser, argparse.Namespace(overrides=[]))
            elif flags.info:
                self._hydra.show_info(flags.info, name, typed.overrides)
            else:
                self._hydra.show_cfg(name, typed.overrides, flags.cfg, flags.package, flags.resolve)
        return shown.getvalue()

    def sweep(
        self, config: DictConfig, function: Callable[[DictConfig], Any], launcher: Any = None
    ) -> None:
        """Runs the config's sweeper, with its launcher unless another is given."""
        with config_errors():
            callbacks = Callbacks(config)
            callbacks.on_multirun_start(config=config, config_name=self.config_name)
            context = HydraContext(config_loader=self.loader, callbacks=callbacks)
            sweeper: Any = Plugins.instance().instantiate_sweeper(
                config=config, hydra_context=context, task_function=function
            )
            sweeper.validate_batch_is_legal = lambda batch: None  # every job has been checked
            if launcher:
                getattr(sweeper, "sweeper", sweeper).launcher = launcher  # Optuna's wraps another
            overrides: Any = OmegaConf.to_container(config.hydra.overrides.task)
            sweeper.sweep(arguments=overrides)
            callbacks.on_multirun_end(config=config, config_name=self.config_name)


def intercept_app(
    handle: Callable[[HydraSession, Callable[[DictConfig], Any], list[str], AppRunner], None],
) -> None:
    """Has the next call of a `@hydra.main` function go to `handle`, before anything is composed.

    `handle` gets a session on the app's search path, the undecorated function, the overrides on the
    command line, and a way to run the app.
    """
    run_app, get_mode = utils._run_app, Hydra.get_mode

    def intercepted(
        hydra: Hydra, config_name: str | None, task_function: Any, overrides: list[str], **_: Any
    ) -> None:
        def run(overrides: list[str], function: Callable[[DictConfig], Any]) -> None:
            def compose_once(**_: Any) -> DictConfig:
                """Spares Hydra composing again what runner has just had composed."""
                del hydra.compose_config
                config = loader.load_configuration(config_name, overrides, RunMode.RUN)
                configure_log(config.hydra.hydra_logging, config.hydra.verbose)
                return config

            hydra.compose_config = compose_once  # type: ignore[assignment,method-assign]
            utils.run_and_report(lambda: hydra.run(config_name, function, overrides))

        utils._run_app, Hydra.get_mode = run_app, get_mode  # type: ignore[method-assign]
        loader = _Loader(hydra.config_loader.get_search_path(), keys=())
        handle(
            HydraSession(loader, config_name, JobRuntime().get("name")),
            task_function,
            overrides,
            run,
        )

    utils._run_app, Hydra.get_mode = intercepted, lambda *_, **__: None  # type: ignore[assignment,method-assign]


def use_sweeps_time() -> None:
    def now(pattern: str) -> str:
        start = os.environ.get(SWEEP_START)
        return (datetime.fromtimestamp(float(start)) if start else datetime.now()).strftime(pattern)

    OmegaConf.register_new_resolver("now", now, use_cache=True, replace=True)


@lru_cache(maxsize=4096)
def parse_override(override: str) -> Override:
    with config_errors():
        return OverridesParser.create().parse_overrides([override])[0]


@contextmanager
def keeping_callers_hydra() -> Iterator[None]:
    """Puts back the `HydraConfig` of a Hydra app that calls runner as a library."""
    theirs = HydraConfig.instance().cfg
    try:
        yield
    finally:
        HydraConfig.instance().cfg = theirs


@contextmanager
def config_errors() -> Iterator[None]:
    """Turns what Hydra, OmegaConf and YAML raise about a config into a short refusal."""
    try:
        yield
    except MissingConfigException as error:
        group, _, name = (error.missing_cfg_file or "").rpartition("/")
        advice = "check its name"
        if error.options:
            listed = f"{group} can be {', '.join(error.options)}"
            advice = f"{nearest(name, error.options, '')} {listed}".strip()
        if not name:
            raise Refused(_first_lines(error)) from None
        raise Refused(f"there is no config {name!r}; {advice} (its file ends in .yaml)") from None
    except OverrideParseException as error:
        advice = "check its brackets and quotes"
        raise Refused(f"can't read the argument {error.override}; {advice}") from None
    except (HydraException, OmegaConfBaseException, yaml.YAMLError) as error:
        raise Refused(_first_lines(error)) from None


class _Loader(ConfigLoaderImpl):
    """Composes once for each choice of groups, and sets the values in a copy."""

    def __init__(
        self,
        search_path: ConfigSearchPath,
        keys: Collection[str] | None,
        defaults: Defaults | None = None,
    ) -> None:
        super().__init__(search_path)
        self.read: set[str] = set()
        self.sources: set[str] = set()
        self.foreign_options: Mapping[str, list[str]] = {}
        """The options of groups that another process composes, for `glob(*)`."""
        self.implied: Sequence[str] = ()
        self._keys, self._defaults = keys, defaults
        self._composed: dict[tuple[object, ...], DictConfig] = {}
        self._is_group: dict[str, bool] = {}

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_composed": {}}

    def is_value(self, override: str) -> bool:
        """Says whether an override sets a value, rather than a config group or Hydra itself."""
        name = name_of(override)
        if is_hydra_setting(name):
            return False
        if self._keys is None or name in self._keys:
            return True
        if name not in self._is_group:
            # A folder without configs, such as `outputs` beside a config.yaml, is none.
            is_folder = self.repository.group_exists(name)
            self._is_group[name] = "@" in name or bool(is_folder and self.get_group_options(name))
        return not self._is_group[name] or override.partition("=")[2].startswith("{")

    def composed(self, name: str | None, overrides: Sequence[str], mode: RunMode) -> DictConfig:
        """Returns the cached config for those of the overrides that select groups."""
        groups = tuple(filter(self._selects, overrides))
        if mode == RunMode.MULTIRUN:
            with suppress(HydraException):  # Unless a group is swept, both modes give one config.
                return self.composed(name, groups, RunMode.RUN)
        if (name, groups, mode) not in self._composed:
            config = super().load_configuration(name, [*self.implied, *groups], mode)
            self.read |= {key.partition("config_path=")[2] for key in self._repository.cache}
            self.sources |= {source.full_path() for source in self._repository.get_sources()}
            del self._repository
            if self._defaults and (defaults := self._defaults(config)) is not None:
                OmegaConf.set_struct(config, False)
                config = DictConfig(OmegaConf.merge(defaults, config))
                OmegaConf.set_struct(config, True)
            _remember(self._composed, (name, groups, mode), config)
        return self._composed[name, groups, mode]

    def load_configuration(
        self,
        config_name: str | None,
        overrides: list[str],
        run_mode: RunMode,
        from_shell: bool = True,
        validate_sweep_overrides: bool = True,
    ) -> DictConfig:
        late = [each for each in overrides if not self._selects(each)]
        config = copy.deepcopy(self.composed(config_name, overrides, run_mode))
        _apply([o for o in late if self._keys is not None or is_hydra_setting(o)], config, run_mode)
        own = [each for each in overrides if not is_hydra_setting(each)]
        config.hydra.overrides.task = own
        config.hydra.overrides.hydra = list(filter(is_hydra_setting, overrides))
        style = config.hydra.job.config.override_dirname
        config.hydra.job.override_dirname = get_overrides_dirname(
            list(map(parse_override, own)), style.exclude_keys, style.item_sep, style.kv_sep
        )
        return config

    def get_group_options(self, group_name: str, *args: Any, **options: Any) -> list[str]:
        if group_name in self.foreign_options:
            return self.foreign_options[group_name]
        return super().get_group_options(group_name, *args, **options)

    def _selects(self, override: str) -> bool:
        name = name_of(override)
        is_hydra_value = name.startswith("hydra.") and name != "hydra.searchpath"
        return not (is_hydra_value or self.is_value(override))

    def _process_config_searchpath(self, config_name: Any, overrides: Any, repo: Any) -> None:
        self._repository = repo
        super()._process_config_searchpath(config_name, overrides, repo)


class _TolerantFileSource(FileConfigSource):
    """A folder of configs. Hydra's own source overlooks `# @package` after a BOM or comment."""

    @staticmethod
    def scheme() -> str:
        return "saved"

    def load_config(self, config_path: str) -> ConfigResult:
        if (kept := overlaid(self.path)) != self.path:
            return type(self)(self.provider, f"saved://{kept}").load_config(config_path)
        file = Path(self.path, self._normalize_file_name(config_path))
        try:
            result = super().load_config(config_path)
            text = file.read_text(encoding="utf-8-sig")
        except UnicodeError:
            raise Refused(f"{file} is not UTF-8; save it as that") from None
        if package := re.search(r"^\s*#\s*@package +(\S+)", text, re.MULTILINE):
            result.header["package"] = package[1]
        return result


def _apply(overrides: Sequence[str], config: DictConfig, mode: RunMode) -> None:
    parsed = list(map(parse_override, overrides))
    for each in parsed if mode == RunMode.RUN else ():
        if each.is_sweep_override():
            fix = "add -m to run each in turn, or put a list in brackets and text in quotes"
            raise Refused(f"{each.key_or_group} has several values; {fix}")
    ConfigLoaderImpl.validate_sweep_overrides_legal(parsed, mode, from_shell=True)
    single = [each for each in parsed if not each.is_sweep_override()]
    ConfigLoaderImpl._apply_overrides_to_config(single, config)


def _remember(cache: dict[Any, Any], key: object, value: object) -> None:
    cache[key] = value
    if len(cache) > _CACHED_COMPOSITIONS:
        del cache[next(iter(cache))]


def _folder_of(source: str) -> str | None:
    scheme, _, place = source.partition("://")
    if scheme == "pkg" and place != "hydra.conf":
        try:
            return str(next(iter(import_module(place.replace("/", ".")).__path__)))
        except (ImportError, AttributeError, TypeError, ValueError, StopIteration):
            return None
    return place if scheme in ("file", "saved") else None


def _first_lines(error: Exception) -> str:
    lines = f"{error}\n{error.__cause__ or ''}".splitlines()
    noise = ("See http", "object_type=", "reference_type=")
    kept = [line.strip(" .\t") for line in lines if not line.strip().startswith(noise)]
    return "; ".join(list(dict.fromkeys(filter(None, kept)))[:3])


def assign(config: DictConfig, name: str, value: Any) -> None:
    with config_errors(), open_dict(config):
        OmegaConf.update(config, name, value, force_add=True)
