"""Puts the code that a command was queued with in the place of the project's."""

from collections.abc import Iterator
from contextlib import ExitStack, chdir, contextmanager, suppress
from pathlib import Path

from runner.errors import Refused
from runner.execution.kept_code import KeptCode
from runner.history.provenance import provenance_of
from runner.observer import watcher
from runner.storage.record import Record
from runner.storage.store import Store
from runner.storage.sweep import Sweep


@contextmanager
def code_as_typed(keeper: Record | Sweep, project: Path | None = None) -> Iterator[None]:
    """Does so even if nothing differs yet, since an edit may come while the code loads."""
    if not (code := KeptCode(keeper.path)).root:
        yield
        return
    project, store = project or Path(code.root), Store.holding(keeper.path)
    changed = list(code.changed(project))
    # The runs before it may have added to a file of results, which it mustn't take back.
    results = {n for n in changed if n.endswith(".json") and _is_result(project / n, store)}
    code.give_up(results)
    with code.running(project, always=True) as tree, ExitStack() as stack:
        if tree:
            watcher.watch()  # so that a plugin's code comes from the snapshot too
            # Imports find the snapshot from anywhere, but `open("config.yaml")` only from inside.
            needs_tree = any(not name.endswith(".py") for name in {*changed} - results)
            if needs_tree and (here := Path.cwd()).is_relative_to(project):
                stack.enter_context(chdir(tree / here.relative_to(project)))
        yield


def _is_result(file: Path, store: Store) -> bool:
    with suppress(Refused):
        return any(Path(use.path) == file for use in provenance_of(file, store).writers)
    return False
