"""`runner new NAME`."""

import argparse
from pathlib import Path

from runner.kit.scaffold import write_plugin
from runner.terminal import echo, printable


def main(options: argparse.Namespace) -> int:
    name = options.name
    folder = write_plugin(name, Path.cwd())
    print(printable(str(folder)), flush=True)
    echo(f"Next:\n  pip install -e ./{name}\n  runner task={name} data.in={name}/README.md")
    return 0
