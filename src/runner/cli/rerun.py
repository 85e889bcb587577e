"""`runner rerun RUN [key=value ...]`."""

import argparse
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from omegaconf import DictConfig, OmegaConf

from runner.cli.announcing import load_plugins
from runner.cli.start import start_one
from runner.config.composer import Composer, assign, config_errors
from runner.config.quoting import name_of, uninterpolated
from runner.config.secrets import masked_command
from runner.config.stored import flattened
from runner.errors import Refused
from runner.history.finding import load_run
from runner.masking import MASK
from runner.plugins.keys import Key, key_for, values_of
from runner.storage.record import Record


def main(options: argparse.Namespace) -> int:
    record = load_run(options.run, options.outputs)
    composer = Composer(load_plugins(), [record.task])
    keys = composer.keys
    chosen = f"task={record.task}"
    overrides = composer.overrides([*options.overrides, chosen], sweep=False)
    config = composer.compose(overrides)

    # What is typed now stands, and the rest is as it was.
    defaults, given = _flat(composer.compose([chosen]), keys), _flat(config, keys)
    typed = {name_of(argument) for argument in options.overrides}
    for values in [given, *_presets(composer, chosen, typed - keys.keys() - {"task"})]:
        typed |= {name for name in values if values[name] != defaults.get(name)}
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


def _presets(composer: Composer, task: str, groups: Iterable[str]) -> Iterator[dict[str, Any]]:
    """Every preset of these groups: a typed one must leave nothing of the one that it replaces."""
    for group in groups:
        for preset in composer.options(group):
            yield _flat(composer.compose([task, f"{group}={preset}"]), composer.keys)


def _stored(record: Record, keys: Mapping[str, Key]) -> dict[str, Any]:
    """The run's settings. If its outputs root has moved, paths into the root move with it."""
    file = record.path / "config.yaml"
    try:
        with config_errors():
            stored = _flat(OmegaConf.load(file), keys)
    except OSError as error:
        raise Refused(f"can't read {file}: {error.strerror}") from None
    old, new = f"{stored.get('outputs')}/", uninterpolated(str(record.path.parent.parent))

    def moved(value: Any) -> Any:
        if isinstance(value, list):
            return [moved(item) for item in value]
        inside = isinstance(value, str) and value.startswith(old)
        return f"{new}/{value.removeprefix(old)}" if inside else value

    return {name: moved(value) for name, value in stored.items()} | {"outputs": new, "repeat": 1}


def _flat(config: Any, keys: Mapping[str, Key]) -> dict[str, Any]:
    if not isinstance(config, DictConfig):
        raise Refused("the run's config.yaml is damaged; start it by its command instead")
    values: Any = OmegaConf.to_container(config, resolve=False)
    values.pop("hydra", None)
    return dict(flattened(values, keys))
