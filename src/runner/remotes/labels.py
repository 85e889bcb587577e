"""Tags and notes. They lie beside the runs and may change, so every push and pull compares them."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from runner.errors import Refused
from runner.history.tags import set_tag
from runner.remotes.layout import Note, RunAddress, Stored
from runner.remotes.remote import Remote
from runner.remotes.tally import Tally
from runner.storage.directory import tagged_version
from runner.storage.notes import note_of, note_time, set_note
from runner.storage.record import Record
from runner.storage.store import tags_of
from runner.terminal import warn


def push_tags(remote: Remote, pushed: Sequence[Stored], force: bool, tally: Tally) -> None:
    runs = {RunAddress.of(run).mark: run for run in pushed if isinstance(run, Record)}
    tags = tags_of(runs.values())
    ours = {f"{r.task}/{tag}": mark for mark, r in runs.items() for tag in tags.get(r.path, ())}
    theirs = remote.tags(name.partition("/")[0] for name in ours) if ours else {}
    for name, mark in ours.items():
        if (before := remote.addresses.get(theirs.get(name, ""))) and before.mark == mark:
            continue
        if before and not force:
            tally.kept_tags[name] = str(before)
        else:
            remote.set_tag(name, mark)
            tally.tags.append(name)


def push_notes(remote: Remote, pushed: Sequence[Stored]) -> None:
    noted = {RunAddress.of(run).mark: run.path for run in pushed if note_of(run.path)}
    notes = remote.notes(noted) if noted else {}
    for mark, path in noted.items():
        note = Note(note_of(path), note_time(path))
        if _replaces(note, notes.get(mark)):
            remote.set_note(mark, note)


def pull_tags(remote: Remote, pulled: Mapping[str, Path], force: bool, tally: Tally) -> None:
    """`pulled` has each run's directory here, by its mark."""
    for name, mark in remote.tags(path.parent.name for path in pulled.values()).items():
        task, _, tag = name.partition("/")
        if not (run := pulled.get(mark)) or run.parent.name != task:
            continue
        if (before := tagged_version(run.with_name(tag))) == run.name:
            continue
        if before and not force:
            tally.kept_tags[name] = f"{task}/{before}"
            continue
        try:
            set_tag(run, tag)
            tally.tags.append(name)
        except Refused as refusal:
            warn(f"the tag {name} wasn't pulled: {refusal}")


def pull_notes(remote: Remote, pulled: Mapping[str, Path]) -> None:
    for mark, note in remote.notes(pulled).items():
        text = note_of(run := pulled[mark])
        if _replaces(note, Note(text, note_time(run)) if text else None):
            set_note(run, note.text, note.mtime_ns)


def _replaces(note: Note, other: Note | None) -> bool:
    """The note that was written last wins."""
    return other is None or (note.text != other.text and note.mtime_ns > other.mtime_ns)
