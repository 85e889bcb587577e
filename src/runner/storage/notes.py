"""What a run was for, in its user's words. A note lies beside the run, since it may change."""

import os
from pathlib import Path

from runner.storage.directory import make_folder
from runner.storage.files import write_atomically


def note_of(run: Path) -> str:
    try:
        # In a shared root, a link could show one of the reader's own files as a note.
        if (file := _file_of(run)).is_symlink() or file.parent.is_symlink():
            return ""
        return file.read_text(encoding="utf-8", errors="replace").strip()
    except OSError:
        return ""


def note_time(run: Path) -> int:
    """Returns when the note of a run that has one was written, in nanoseconds."""
    return _file_of(run).stat().st_mtime_ns


def set_note(run: Path, text: str, time_ns: int | None = None) -> None:
    """Replaces the run's note. Blank text removes it."""
    if text.strip():
        make_folder(_file_of(run).parent)
        write_atomically(_file_of(run), f"{text.strip()}\n")
        if time_ns is not None:
            os.utime(_file_of(run), ns=(time_ns, time_ns))
    else:
        _file_of(run).unlink(missing_ok=True)


def _file_of(run: Path) -> Path:
    return run.parent / ".notes" / f"{run.name}.txt"
