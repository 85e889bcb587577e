"""`runner task=NAME ...`: Hydra's command line, for one run or a sweep."""

import argparse
import io
import sys
from collections.abc import Iterator
from contextlib import redirect_stdout
from pathlib import Path

from hydra._internal.utils import get_args_parser
from hydra.core.hydra_config import HydraConfig
from hydra.core.utils import env_override
from hydra.types import RunMode
from omegaconf import DictConfig, OmegaConf

from runner.cli.announcing import load_plugins, reserve_stdout
from runner.config.composer import Composer, config_errors, tasks_named
from runner.config.quoting import name_of
from runner.config.secrets import is_secret, masked_command
from runner.errors import Refused
from runner.execution.launch import launch
from runner.execution.lifecycle import Origin
from runner.masking import mask
from runner.plugins.keys import values_of
from runner.plugins.registry import Plugins
from runner.terminal import printable, warn


def start(arguments: list[str]) -> int:
    parser = get_args_parser()
    parser.prog = "runner"
    flags, unknown = parser.parse_known_intermixed_args(arguments)
    if unknown or flags.experimental_rerun or flags.shell_completion:
        flag = (unknown or ["that flag"])[0]
        fix = "a run takes outputs=DIR" if flag.startswith("--outputs") else "see `runner --help`"
        raise Refused(f"{flag} isn't supported; {fix}")
    names = tasks_named(flags.overrides)
    if flags.help:
        from runner.cli import tasks

        return tasks.main(argparse.Namespace(name=names[0], json=False))

    plugins = load_plugins()
    own = {name: getattr(flags, name) for name in ("config_dir", "config_path", "config_name")}
    composer = Composer(plugins, names, **own)
    _warn_of_what_is_ignored(flags)
    sweeping = flags.multirun or any(
        each.startswith("sweep=") or each == "hydra.mode=MULTIRUN" for each in flags.overrides
    )
    overrides = composer.overrides(flags.overrides, sweeping)
    if flags.cfg or flags.info or flags.hydra_help:
        _inspect(composer, overrides, flags, parser)
        return 0

    command = ["runner", *masked_command(arguments, composer.keys)]
    if not sweeping:
        config = composer.compose(overrides)
        if config.hydra.mode != RunMode.MULTIRUN:
            return start_one(config, plugins, command)
    return start_sweep(composer, overrides, command)


def start_one(config: DictConfig, plugins: Plugins, command: list[str]) -> int:
    HydraConfig.instance().set_config(config)  # for `${hydra:...}`
    with reserve_stdout() as announce, env_override(config.hydra.job.env_set):
        ended = launch(config, plugins, Origin(command))
        announce(ended.record.path)
    return _exit_status(ended.record.status, ended.signal_number)


def start_sweep(composer: Composer, overrides: list[str], command: list[str]) -> int:
    from runner.cli.show import print_sweep
    from runner.sweeps.driver import run_sweep

    with reserve_stdout() as announce:
        sweep, signal_number = run_sweep(composer, overrides, command)
        print_sweep(sweep)
        print(f"Report: {printable(str(sweep.path))}/report.html", flush=True)
        for job in sweep.jobs:
            if job.run:
                announce((sweep.path.parent.parent / job.run).resolve())
        announce(sweep.path)
    return _exit_status(sweep.status, signal_number)


def _warn_of_what_is_ignored(flags: argparse.Namespace) -> None:
    for name in map(name_of, flags.overrides):
        if name in ("hydra.run.dir", "hydra.sweep.dir", "hydra.job.chdir", "hydra.output_subdir"):
            warn(f"{name} is ignored; runs are versioned under outputs=")
    primary = Path(flags.config_dir or "", "config.yaml")
    if flags.config_dir and not flags.config_name and primary.exists():
        warn(f"{primary} is ignored; --config-path would start from it")


def _exit_status(status: str, signal_number: int | None) -> int:
    return 128 + signal_number if signal_number else int(status != "succeeded")


def _inspect(
    composer: Composer,
    overrides: list[str],
    flags: argparse.Namespace,
    parser: argparse.ArgumentParser,
) -> None:
    """Hydra's own views of the config, masked."""
    with config_errors(), redirect_stdout(io.StringIO()) as shown:
        if flags.hydra_help:
            composer.hydra.hydra_help(composer.config_name, parser, flags)
        elif flags.info:
            composer.hydra.show_info(flags.info, composer.config_name, overrides)
        else:
            name = composer.config_name
            composer.hydra.show_cfg(name, overrides, flags.cfg, flags.package, flags.resolve)
    sys.stdout.write(mask(shown.getvalue(), _secrets(composer.compose(overrides), composer)))


def _secrets(config: DictConfig, composer: Composer) -> Iterator[str]:
    for name, value in values_of(OmegaConf.to_container(config, resolve=False)):
        if value and is_secret(name, composer.keys):
            yield str(OmegaConf.select(config, name, throw_on_resolution_failure=False))
