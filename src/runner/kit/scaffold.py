"""Writes a new plugin package from the folder `template`."""

import keyword
import re
import sys
from importlib import metadata
from importlib.machinery import PathFinder
from pathlib import Path
from string import Template

from runner.errors import Refused
from runner.libraries.installed import DISTRIBUTION
from runner.plugins.registry import Plugins
from runner.storage.files import files_in
from runner.task.outputs import NOT_TASKS

_TEMPLATE = Path(__file__).with_name("template")


def write_plugin(name: str, parent: Path) -> Path:
    _check_name(name)
    folder = parent / name
    try:
        folder.mkdir()
    except FileExistsError:
        raise Refused(f"{folder} exists already; choose another name or move it") from None
    except OSError as error:
        raise Refused(f"can't make {folder}: {error.strerror}") from None
    values = {"name": name, "runner": f"{DISTRIBUTION}>={metadata.version(DISTRIBUTION)}"}
    for source in files_in(_TEMPLATE):
        relative = str(source.relative_to(_TEMPLATE)).removesuffix(".in").replace("NAME", name)
        (target := folder / relative).parent.mkdir(parents=True, exist_ok=True)
        target.write_text(Template(source.read_text("utf-8")).substitute(values), "utf-8")
    return folder


def _check_name(name: str) -> None:
    """The name will be a task's, a module's and a package's."""
    if not re.fullmatch(r"[a-z](?:[a-z0-9_]{0,62}[a-z0-9])?", name):
        raise Refused(f"{name!r} can't be a name; use lower case, digits and _, as in word_count")
    module = PathFinder.find_spec(name)
    taken = {
        "a word of Python's": keyword.iskeyword(name) or name in sys.stdlib_module_names,
        "a word of runner's": name in NOT_TASKS,
        "an installed task": name in Plugins.load().tasks,
        "an installed package": (module and module.origin)
        or any(metadata.distributions(name=name)),
    }
    for what, clash in taken.items():
        if clash:
            raise Refused(f"{name} is {what}; choose another name")
