"""What a run was for, in its user's words. A note lies beside the run, since it may change."""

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


def set_note(run: Path, text: str) -> None:
    """Replaces the run's note. Blank text removes it."""
    if text.strip():
        make_folder(_file_of(run).parent)
        write_atomically(_file_of(run), f"{text.strip()}\n")
    else:
        _file_of(run).unlink(missing_ok=True)


def _file_of(run: Path) -> Path:
    return run.parent / ".notes" / f"{run.name}.txt"
