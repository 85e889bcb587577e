"""Opens an app, a function or a command as a target."""

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

from runner.scripts.process import CodeProcess
from runner.scripts.program import Program

if TYPE_CHECKING:
    from runner.plugins.registry import Plugins
    from runner.preflight.target import Target


def open_script(
    program: Program, load_plugins: "Callable[[], Plugins]", arguments: Sequence[str] = ()
) -> "Target":
    """Returns the target. The user's code starts to load first, then runner's libraries."""
    if program.kind == "command":
        from runner.scripts.command import Command

        return Command(load_plugins(), program)
    process = CodeProcess.of(program, arguments)
    try:
        from runner.scripts.app import App
        from runner.scripts.function import Function

        return (App if program.kind == "app" else Function)(load_plugins(), program, process)
    except BaseException:
        process.close()
        raise
