"""What the page can do to a run. Each returns a sentence that says what happened."""

from runner.errors import Refused
from runner.history.tags import remove_tag, set_tag
from runner.queue.interruption import interrupt
from runner.storage.notes import set_note
from runner.storage.record import LIVE
from runner.ui.root import Root


def stop(root: Root, name: str, _: str) -> str:
    if (found := root.get(name)).status not in LIVE:
        return f"{found.name} had ended already: {found.status}."
    interrupt([found])
    return f"{found.name} was asked to stop."


def note(root: Root, name: str, text: str) -> str:
    set_note(root.run(name).path, text)
    return "The note is saved." if text.strip() else "The note is removed."


def tag(root: Root, name: str, text: str) -> str:
    run = root.run(name)
    before = set_tag(run.path, text.strip())
    was = f" (it was {run.task}/{before})" * (before not in (None, run.path.name))
    return f"{run.task}/{text.strip()} is {run.name}{was}."


def untag(root: Root, name: str, text: str) -> str:
    run = root.run(name)
    if root.store.tags(run.task).get(text) != run.path.name:
        raise Refused(f"{run.name} has no tag {text!r}")
    remove_tag(run.path.parent / text)
    return f"{run.task}/{text} is removed."
