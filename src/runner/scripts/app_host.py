"""Runs a Hydra app as `python` would, and holds it at its main function until the run starts."""

import argparse
import functools
import logging
import os
import sys
from collections.abc import Callable, Collection, Iterator
from contextlib import suppress
from importlib.machinery import SourceFileLoader
from itertools import takewhile
from multiprocessing.connection import Connection, Pipe
from pathlib import Path
from types import ModuleType
from typing import Any

from hydra.core.hydra_config import HydraConfig
from hydra.types import RunMode
from omegaconf import DictConfig, ListConfig, OmegaConf, read_write

from runner.config.arguments import name_of
from runner.config.hydra_internals import AppRunner, HydraSession, config_errors, intercept_app
from runner.masking import mask
from runner.modules import imported_modules
from runner.scripts.host import Host

FILES = "<files>"
"""Stands for the output directory while the run has none."""

_BUILT_IN_RESOLVERS = ("hydra", "now", "python_version", "oc.")


def host_app(
    connection: "Connection[Any, Any]", argv: list[str], given: list[str], path: list[str]
) -> None:
    """`argv` is the script with its flags, and `given` the overrides that follow them."""
    host, script = Host(connection, argv[0]), Path(argv[0]).absolute()

    def handle(
        session: HydraSession, main: Callable[[DictConfig], Any], parsed: list[str], run: AppRunner
    ) -> None:
        # The script may have put overrides of its own into `sys.argv`, before or after ours.
        before = list(takewhile(lambda each: each not in given, parsed)) if given else []
        after = [each for each in parsed[len(before) :] if each not in given]
        with suppress(Exception):  # while runner is still loading; its questions report any fault
            session.compose_groups(parsed)
        overrides, ours, secrets = host.answer(_Questions(session, before, after))
        sys.argv[:] = [*argv, *overrides]
        run([*before, *overrides, *after, *ours], _reporting(main, host, secrets))

    with host.running():
        intercept_app(handle)
        sys.argv[:] = [*argv, *given]
        sys.path[:] = [str(script.resolve().parent), *path]
        if any(Path(sys.path[0], name).is_file() for name in ("runner.py", "runner/__init__.py")):
            for name in [name for name in sys.modules if name.partition(".")[0] == "runner"]:
                del sys.modules[name]  # the project has a module of that name itself
        sys.modules["__runner_main__"] = sys.modules["__main__"]
        sys.modules["__main__"] = module = ModuleType("__main__")
        loader = SourceFileLoader("__main__", str(script))
        vars(module).update(__file__=str(script), __loader__=loader, __cached__=None)
        exec(compile(script.read_bytes(), script, "exec", dont_inherit=True), vars(module))


class _Questions:
    """What runner can ask about the app's config."""

    def __init__(self, session: HydraSession, before: list[str], after: list[str]) -> None:
        self._session, self._before, self._after = session, before, after

    def names(self, arguments: list[str]) -> list[str]:
        """Returns every key and config group."""
        config = self._session.compose_groups(self._all(arguments))
        keys = _dotted(_plain(config, resolve=False), "")
        return [*keys, *self._session.loader.list_groups(""), *config.hydra.runtime.choices]

    def is_sweep(self, arguments: list[str]) -> bool:
        return self._session.is_sweep(self._all(arguments))

    def compose(self, overrides: list[str], check_only: bool) -> dict[str, Any]:
        session = self._session
        config = (session.recompose if check_only else session.compose)(self._all(overrides))
        with read_write(config.hydra):
            config.hydra.runtime.output_dir = FILES
        unresolved = _plain(config, resolve=False)
        calls = [each.rpartition("${")[2] for each in repr(unresolved).split(":")[:-1]]
        resolve = functools.partial(_plain, config, resolve=True)
        is_custom = any(
            OmegaConf.has_resolver(c) and not c.startswith(_BUILT_IN_RESOLVERS) for c in calls
        )
        choices = config.hydra.runtime.choices.items()
        return {
            "unresolved": unresolved,
            # The app's own resolvers may count or draw numbers, which must not move on here.
            "resolved": _in_fork(resolve) if is_custom else resolve(),
            "choices": {
                k: v for k, v in choices if isinstance(v, str) and not k.startswith("hydra/")
            },
            "config_files": [] if check_only else session.config_files(),
            "modules": {} if check_only else imported_modules(),
        }

    def sweeper(self, overrides: list[str]) -> dict[str, Any]:
        """Returns the sweeper, the launcher, and the options of each group that is swept."""
        hydra = self._session.compose(self._all(overrides), RunMode.MULTIRUN).hydra
        with config_errors():
            nodes: dict[str, Any] = {
                name: OmegaConf.to_container(hydra[name], resolve=True, enum_to_str=True)
                for name in ("sweeper", "launcher")
            }
        names = map(name_of, [*overrides, *(nodes["sweeper"].get("params") or ())])
        groups = {name.partition("@")[0] for name in names}
        return {**nodes, "options": {group: self._session.options(group) for group in groups}}

    def show(self, flags: dict[str, Any], overrides: list[str]) -> str:
        return self._session.show(argparse.Namespace(**flags), self._all(overrides))

    def _all(self, overrides: list[str]) -> list[str]:
        return [*self._before, *overrides, *self._after]


def _reporting(
    main: Callable[[DictConfig], Any], host: Host, secrets: Collection[str]
) -> Callable[[DictConfig], Any]:
    @functools.wraps(main)
    def reporting(config: DictConfig) -> Any:
        _mask_hydras_files(secrets)
        try:
            returned = main(config)
        except Exception as error:
            host.report_error(error)
            raise
        host.report_result(returned)
        return returned

    return reporting


def _mask_hydras_files(secrets: Collection[str]) -> None:
    """Keeps credentials out of the copies of the config and the log that Hydra writes."""
    hydra = HydraConfig.get()
    if hydra.output_subdir is not None:
        for file in Path(hydra.runtime.output_dir, hydra.output_subdir).glob("*.yaml"):
            text = file.read_text(encoding="utf-8")
            if (masked := mask(text, secrets)) != text:
                file.write_text(masked.replace(" ***\n", " '***'\n"), encoding="utf-8")
    for handler in logging.getLogger().handlers if secrets else ():
        if isinstance(handler, logging.FileHandler):
            handler.format = lambda record, plain=handler.format: mask(plain(record), secrets)  # type: ignore[method-assign,misc]


def _plain(config: DictConfig, resolve: bool) -> dict[str, Any]:
    """Returns the app's part of a config. What can't be resolved yet stays as it is written."""

    def value(node: Any, key: Any, written: Any, depth: int) -> Any:
        if isinstance(written, dict | list) or (resolve and "${" in str(written) and depth < 32):
            try:
                child = node[key]
            except Exception:
                return written
            if isinstance(child, DictConfig | ListConfig):
                return container(child, depth + 1)
            written = child
        return written if isinstance(written, str | int | float | None) else str(written)

    def container(node: Any, depth: int) -> Any:
        written = OmegaConf.to_container(node, enum_to_str=True)
        if isinstance(written, list):
            return [value(node, index, each, depth) for index, each in enumerate(written)]
        pairs = zip(node.keys(), written.items(), strict=True) if isinstance(written, dict) else ()
        return {name: value(node, key, each, depth) for key, (name, each) in pairs}

    names: list[Any] = [name for name in config if name != "hydra"]
    plain: dict[str, Any] = container(OmegaConf.masked_copy(config, names), 0)
    return plain


def _dotted(values: dict[str, Any], prefix: str) -> Iterator[str]:
    for name, value in values.items():
        if isinstance(value, dict) and value:
            yield from _dotted(value, f"{prefix}{name}.")
        else:
            yield f"{prefix}{name}"


def _in_fork(function: Callable[[], Any]) -> Any:
    """Returns the function's result, and keeps none of its effects on this process."""
    reader, writer = Pipe(duplex=False)
    if (pid := os.fork()) == 0:
        try:
            writer.send(function())
        finally:
            os._exit(0)
    writer.close()
    try:
        return reader.recv()
    finally:
        os.waitpid(pid, 0)
