"""`runner rerun RUN [key=value ...]`."""

import argparse
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from omegaconf import DictConfig, OmegaConf

from runner.cli.start import start_one
from runner.config.composer import Composer, assign, explained
from runner.config.keys import Key, key_for, values_of
from runner.config.quoting import name_of, uninterpolated
from runner.config.secrets import masked_command
from runner.config.stored import flattened
from runner.errors import Refused
from runner.history.finding import locate
from runner.masking import MASK
from runner.plugins import Plugins
from runner.runs.record import Record


def main(options: argparse.Namespace) -> int:
    record = Record.load(locate(options.run, options.outputs))
    composer = Composer(Plugins.load(), [record.task])
    keys = composer.keys
    chosen = f"task={record.task}"
    overrides = composer.overrides([*options.overrides, chosen], sweep=False)
    config = composer.compose(overrides)

    # What is typed now, by itself or through a preset, stands. The rest is as it was.
    defaults, given = _flat(composer.compose([chosen]), keys), _flat(config, keys)
    typed = {name_of(argument) for argument in options.overrides}
    typed |= {name for name in given if given[name] != defaults.get(name)}
    for name, value in _stored(record, keys).items():
        if isinstance(value, dict) and name in typed:
            assign(config, name, value | given[name])
        elif not any(f"{name}.".startswith(f"{each}.") for each in typed):
            assign(config, name, value)

    for name, value in values_of(_flat(config, keys)):
        if isinstance(value, str) and MASK in value and (key := key_for(name, keys)):
            name = name if key.takes_mapping else key.name
            raise Refused(f"{name} held a credential, which was not stored; give {name}=... again")
    command = ["runner", "rerun", record.name, *masked_command(options.overrides, keys)]
    return start_one(config, composer.plugins, command)


def _stored(record: Record, keys: Mapping[str, Key]) -> dict[str, Any]:
    """The run's settings, with `latest` as it was then, and paths into the root as it is now."""
    file = record.path / "config.yaml"
    try:
        with explained():
            stored = _flat(OmegaConf.load(file), keys)
    except OSError as error:
        raise Refused(f"can't read {file}: {error.strerror}") from None
    old, new = f"{stored.get('outputs')}/", uninterpolated(str(record.path.parent.parent))

    sources = [source["run"] for given in record.inputs.values() for source in given["runs"]]

    def placed(value: Any) -> Any:
        if isinstance(value, list):
            return [placed(item) for item in value]
        if not isinstance(value, str):
            return value
        for run in sources:
            value = re.sub(rf"/{Path(run).parent}/latest(?=/|::|$)", f"/{run}", value)
        return f"{new}/{value.removeprefix(old)}" if value.startswith(old) else value

    return {name: placed(value) for name, value in stored.items()} | {"outputs": new, "repeat": 1}


def _flat(config: Any, keys: Mapping[str, Key]) -> dict[str, Any]:
    if not isinstance(config, DictConfig):
        raise Refused("the run's config.yaml is damaged; start it by its command instead")
    values: Any = OmegaConf.to_container(config, resolve=False)
    values.pop("hydra", None)
    return dict(flattened(values, keys))
