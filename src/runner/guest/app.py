"""Hydra apps. The one that was typed waits at its main function; any other joins the run."""

from __future__ import annotations

import argparse
import functools
import json
import logging
import os
import re
import sys
import zlib
from contextlib import suppress
from itertools import count, takewhile

from .. import variables
from ..config.arguments import is_hydra_setting, leaves_of, name_of
from ..modules import imported_modules, project_files
from ..observer.watcher import muted
from ..ranks import is_main_rank, launch
from ..secrets import Secrets
from .channel import Channel, report_error, report_result
from .events import emit

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Iterator
    from typing import Any

    from ..config.hydra_internals import HydraSession

_FILES = "<files>"
"""Stands for the output directory while the run has none."""

_SERIES = ("1.2.", "1.3.")
_RESOLVER = re.compile(r"\$\{\s*(?!hydra:|now:|python_version:|oc\.)([\w.-]+)\s*:")


def hold_app(hydra: Any, channel: Channel) -> None:
    """Has the first call of a `@hydra.main` function answer questions until the run starts."""
    if not hydra.__version__.startswith(_SERIES):
        channel.refuse(
            f"{sys.argv[0]} has Hydra {hydra.__version__}, and an app needs 1.2 or 1.3; "
            f"run it as a command: runner -- python {sys.argv[0]}"
        )
    from ..config.hydra_internals import intercept_app

    flags = [word for word in sys.argv[1:] if word.startswith("--config-")]
    script, given = sys.argv[0], [word for word in sys.argv[1:] if word not in flags]

    def handle(session: HydraSession, main: Any, parsed: list[str], run: Any) -> None:
        # The script may have put overrides of its own into `sys.argv`, before or after ours.
        before = list(takewhile(lambda each: each not in given, parsed)) if given else []
        after = [each for each in parsed[len(before) :] if each not in given]
        with suppress(Exception), muted():  # while runner loads; its questions report any fault
            session.compose_groups(parsed)
        overrides, ours, secrets = channel.answer(_Questions(session, before, after))
        sys.argv[:] = [script, *flags, *overrides]
        run(
            [*before, *overrides, *after, *ours], _reporting(main, lambda _: Secrets(found=secrets))
        )

    intercept_app(handle)


def join_apps(hydra: Any) -> None:
    """Gives an app that the code starts the run's `files/`, and reports its config and result."""
    is_rank_of_app = os.environ[variables.KIND] in ("app", "function")
    if not hydra.__version__.startswith(_SERIES) or (is_rank_of_app and is_main_rank()):
        return
    from hydra.types import RunMode

    utils = hydra._internal.utils
    run_app = utils._run_app

    def joined(**given: Any) -> None:
        with suppress(Exception):
            overrides, main = given["overrides"], given["task_function"]
            if is_rank_of_app and not given["multirun"]:  # whatever mode its config asks for
                given.update(mode=RunMode.RUN, overrides=[*overrides, "hydra.mode=RUN"])
            if not given["multirun"] and given["mode"] != RunMode.MULTIRUN:
                if "hydra.run.dir" not in map(name_of, overrides):
                    folder = _own_folder(overrides).replace("'", r"\'").replace("${", r"\${")
                    given["overrides"] = [*given["overrides"], f"hydra.run.dir='{folder}'"]
                given["task_function"] = _reporting(main, _report_config)
        run_app(**given)

    utils._run_app = joined


class _Questions:
    """What runner can ask about the app's config."""

    def __init__(self, session: HydraSession, before: list[str], after: list[str]) -> None:
        self._session, self._before, self._after = session, before, after

    def names(self, arguments: list[str]) -> list[str]:
        """Returns every key, and every config group of the defaults list."""
        config = self._session.compose_groups(self._all(arguments))
        keys = (name for name, _ in leaves_of(_plain(config, resolve=False)))
        return [*keys, *config.hydra.runtime.choices]

    def options(self, group: str) -> list[str]:
        return self._session.options(group)

    def is_sweep(self, arguments: list[str]) -> bool:
        return self._session.is_sweep(self._all(arguments))

    def compose(self, overrides: list[str], check_only: bool) -> dict[str, Any]:
        from omegaconf import OmegaConf, read_write

        session = self._session
        config = (session.recompose if check_only else session.compose)(self._all(overrides))
        with read_write(config.hydra):
            config.hydra.runtime.output_dir = _FILES
        unresolved = _plain(config, resolve=False)
        called = (name for text in _texts(unresolved) for name in _RESOLVER.findall(text))
        resolve = functools.partial(_plain, config, resolve=True)
        return {
            "unresolved": unresolved,
            # The app's own resolvers may count or draw numbers, which must not move on here.
            "resolved": _in_fork(resolve)
            if any(map(OmegaConf.has_resolver, called))
            else resolve(),
            "choices": _choices(config.hydra),
            "variables": _plain(config.hydra.job.env_set, resolve=True),
            "config_files": [] if check_only else session.config_files(),
            "sources": [] if check_only else project_files(imported_modules()),
        }

    def sweeper(self, overrides: list[str]) -> dict[str, Any]:
        """Returns the sweeper, the launcher, and the options of each group that is swept."""
        nodes = self._session.sweeper_and_launcher(self._all(overrides))
        names = map(name_of, [*overrides, *(nodes["sweeper"].get("params") or ())])
        groups = {name.partition("@")[0] for name in names}
        return {**nodes, "options": {group: self._session.options(group) for group in groups}}

    def show(self, flags: dict[str, Any], overrides: list[str]) -> str:
        return self._session.show(argparse.Namespace(**flags), self._all(overrides))

    def _all(self, overrides: list[str]) -> list[str]:
        return [*self._before, *overrides, *self._after]


def _reporting(
    main: Callable[[Any], Any], secrets_of: Callable[[Any], Secrets]
) -> Callable[[Any], Any]:
    @functools.wraps(main)
    def reporting(config: Any) -> Any:
        with suppress(Exception), muted():
            _mask_hydras_files(secrets_of(config))
        pid = os.getpid()
        try:
            returned = main(config)
        except Exception as error:
            report_error(error)
            raise
        if os.getpid() == pid:
            with suppress(Exception):
                report_result(returned)
        return returned

    return reporting


def _report_config(config: Any) -> Secrets:
    """Reports the config of an app that has joined the run, and returns its credentials."""
    from hydra.core.hydra_config import HydraConfig

    hydra, values, secrets = HydraConfig.get(), _plain(config, resolve=False), Secrets()
    typed = [name_of(each) for each in hydra.overrides.task]
    emit("settings", values=values, typed=typed, choices=_choices(hydra))
    secrets.learn([values, dict(hydra.job.env_set)])
    return secrets


def _own_folder(overrides: list[str]) -> str:
    """Returns `files/` for the first app of a run and its other ranks, and else a folder in it."""
    files = os.path.realpath(os.environ[variables.FILES])
    if os.environ[variables.KIND] in ("app", "function"):
        return files
    own = [each for each in overrides if not is_hydra_setting(each)]
    own = [each for each in own if not (launch() and "rank" in name_of(each))]
    app = str(zlib.crc32(ascii([sys.argv[0], own]).encode()))
    for number in count(1):
        claim = f"{os.environ[variables.EVENTS]}.app{number}"
        with suppress(FileExistsError):
            os.symlink(app, claim)
        if os.readlink(claim) == app:
            break
    stem = os.path.splitext(os.path.basename(sys.argv[0]))[0]
    return files if number == 1 else f"{files}/{stem}-{number}"


def _mask_hydras_files(secrets: Secrets) -> None:
    """Keeps credentials out of the copies of the config and the log that Hydra writes."""
    from pathlib import Path

    from hydra.core.hydra_config import HydraConfig

    for handler in logging.getLogger().handlers if secrets else ():
        if isinstance(handler, logging.FileHandler):
            handler.format = lambda record, plain=handler.format: secrets.text(plain(record))  # type: ignore[method-assign,misc]
    hydra = HydraConfig.get()
    if hydra.output_subdir is not None:
        for file in Path(hydra.runtime.output_dir, hydra.output_subdir).glob("*.yaml"):
            text = file.read_text(encoding="utf-8")
            if (masked := secrets.yaml(text)) != text:
                file.write_text(masked, encoding="utf-8")


def _choices(hydra: Any) -> dict[str, str]:
    choices = hydra.runtime.choices.items()
    return {k: v for k, v in choices if isinstance(v, str) and not k.startswith("hydra/")}


def _plain(config: Any, resolve: bool) -> dict[str, Any]:
    """Returns the app's part of a config. What can't be resolved yet stays as it is written."""
    from omegaconf import OmegaConf

    def value(node: Any, key: Any, written: Any, depth: int) -> Any:
        if isinstance(written, (dict, list)) or (resolve and "${" in str(written) and depth < 32):
            try:
                child = node[key]
            except Exception:
                return written
            if OmegaConf.is_config(child):
                return container(child, depth + 1)
            written = child
        return (
            written if written is None or isinstance(written, (str, int, float)) else str(written)
        )

    def container(node: Any, depth: int) -> Any:
        written: Any = OmegaConf.to_container(node, enum_to_str=True)
        if isinstance(written, list):
            return [value(node, index, each, depth) for index, each in enumerate(written)]
        pairs = zip(node.keys(), written.items()) if isinstance(written, dict) else ()
        return {str(name): value(node, key, each, depth) for key, (name, each) in pairs}

    names = [name for name in config if name != "hydra"]
    plain: dict[str, Any] = container(OmegaConf.masked_copy(config, names), 0)
    return plain


def _texts(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, (dict, list)):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _texts(item)


def _in_fork(function: Callable[[], Any]) -> Any:
    """Returns the function's result, and keeps none of its effects on this process."""
    reader, writer = os.pipe()
    if (pid := os.fork()) == 0:
        try:
            with open(writer, "w") as stream:
                json.dump(function(), stream)
        finally:
            os._exit(0)
    os.close(writer)
    try:
        with open(reader) as stream:
            return json.load(stream)
    finally:
        os.waitpid(pid, 0)
