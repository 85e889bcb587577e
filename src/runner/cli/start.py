"""`runner task=NAME ...`: Hydra's command line, for one run or a sweep."""

import argparse
import io
import sys
from contextlib import redirect_stdout

from hydra._internal.utils import get_args_parser
from hydra.core.hydra_config import HydraConfig
from hydra.types import RunMode
from omegaconf import DictConfig

from runner.cli.announcing import announcing
from runner.config.composer import Composer, explained, tasks_named
from runner.config.secrets import masked_command
from runner.errors import Refused
from runner.launch import launch
from runner.masking import mask
from runner.plugins import Plugins
from runner.runs.lifecycle import Origin
from runner.terminal import printable


def start(arguments: list[str]) -> int:
    parser = get_args_parser()
    parser.prog = "runner"
    flags, unknown = parser.parse_known_intermixed_args(arguments)
    if unknown or flags.experimental_rerun or flags.shell_completion:
        raise Refused(f"{(unknown or ['that flag'])[0]} isn't supported; see `runner --help`")
    names = tasks_named(flags.overrides)
    if flags.help:
        from runner.cli import tasks

        return tasks.main(argparse.Namespace(name=names[0], json=False))

    plugins = Plugins.load()
    folders = filter(None, [flags.config_path, flags.config_dir])
    composer = Composer(plugins, names, folders, flags.config_name)
    sweeping = flags.multirun or any(each.startswith("sweep=") for each in flags.overrides)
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
    with announcing() as announce:
        ended = launch(config, plugins, Origin(command))
        announce(ended.record.path)
    return _exit_status(ended.record.status, ended.signal_number)


def start_sweep(composer: Composer, overrides: list[str], command: list[str]) -> int:
    from runner.cli.show import print_sweep
    from runner.sweeps.driver import run_sweep

    with announcing() as announce:
        sweep, signal_number = run_sweep(composer, overrides, command)
        print_sweep(sweep)
        print(f"Report: {printable(str(sweep.path))}/report.html", flush=True)
        for job in sweep.jobs:
            if job.run:
                announce((sweep.path.parent.parent / job.run).resolve())
        announce(sweep.path)
    return _exit_status(sweep.status, signal_number)


def _exit_status(status: str, signal_number: int | None) -> int:
    return 128 + signal_number if signal_number else int(status != "succeeded")


def _inspect(
    composer: Composer,
    overrides: list[str],
    flags: argparse.Namespace,
    parser: argparse.ArgumentParser,
) -> None:
    """Hydra's own views of the config, masked."""
    with explained(), redirect_stdout(io.StringIO()) as shown:
        if flags.hydra_help:
            composer.hydra.hydra_help(composer.config_name, parser, flags)
        elif flags.info:
            composer.hydra.show_info(flags.info, composer.config_name, overrides)
        else:
            name = composer.config_name
            composer.hydra.show_cfg(name, overrides, flags.cfg, flags.package, flags.resolve)
    typed = [a.partition("=")[2] for a in flags.overrides]
    masked = masked_command(flags.overrides, composer.keys)
    secrets = [value for value, safe in zip(typed, masked, strict=True) if safe.endswith("=***")]
    sys.stdout.write(mask(shown.getvalue(), secrets))
