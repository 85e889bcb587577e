"""`runner task=NAME ...`: Hydra's command line, for one run or a sweep."""

import argparse
import io
import sys
from contextlib import redirect_stdout

from hydra._internal.utils import get_args_parser
from hydra.types import RunMode

from runner.cli.announcing import announcing, exit_status
from runner.config.composer import Composer, explained
from runner.config.secrets import masked_command
from runner.errors import Refused
from runner.launch import launch
from runner.masking import mask
from runner.plugins import Plugins


def start(arguments: list[str]) -> int:
    parser = get_args_parser()
    parser.prog = "runner"
    flags, unknown = parser.parse_known_intermixed_args(arguments)
    if unknown or flags.experimental_rerun or flags.shell_completion:
        raise Refused(f"{(unknown or ['that flag'])[0]} isn't supported; see `runner --help`")
    if flags.help:
        from runner.cli import tasks

        name = next(each for each in arguments if each.startswith("task=")).removeprefix("task=")
        return tasks.main(argparse.Namespace(name=name, json=False))

    plugins = Plugins.load()
    folders = filter(None, [flags.config_path, flags.config_dir])
    composer = Composer(plugins, folders, flags.config_name)
    overrides = composer.overrides(flags.overrides, sweep=flags.multirun)
    if flags.cfg or flags.info or flags.hydra_help:
        _inspect(composer, overrides, flags, parser)
        return 0

    command = ["runner", *masked_command(arguments, composer.keys_for(flags.overrides))]
    config = composer.compose(overrides, RunMode.MULTIRUN if flags.multirun else RunMode.RUN)
    with announcing() as announce:
        ended = launch(config, plugins, command)
        announce(ended.record.path)
        return exit_status(ended)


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
    masked = masked_command(flags.overrides, composer.keys_for(flags.overrides))
    secrets = [value for value, safe in zip(typed, masked, strict=True) if safe.endswith("=***")]
    sys.stdout.write(mask(shown.getvalue(), secrets))
