"""Opens the target for each kind of own code."""

from collections.abc import Callable, Sequence
from importlib import import_module
from pkgutil import resolve_name
from typing import TYPE_CHECKING

from runner.scripts.code import Code
from runner.scripts.program import Program

if TYPE_CHECKING:
    from runner.plugins.registry import Plugins
    from runner.preflight.target import Target
    from runner.storage.record import Record


def open_code(
    program: Program,
    load_plugins: "Callable[[], Plugins]",
    arguments: Sequence[str] = (),
    resumes: "Record | None" = None,
) -> "Target":
    """Returns the target. The user's code starts to load first, then runner's libraries."""
    code = Code(program, arguments, resumes)
    try:
        if code.waits:
            code.load()
        kind = resolve_name(f"runner.scripts.{program.kind}:{program.kind.title()}")
        target: Target = kind(load_plugins(), code)
        if code.waits:
            _load_ahead()
        return target
    except BaseException:
        code.close()
        raise


def _load_ahead() -> None:
    """Loads what every run needs, while the user's code is loading anyway."""
    for module in ("runner.execution.lifecycle", "psutil", "pynvml", "rich.console"):
        import_module(module)
