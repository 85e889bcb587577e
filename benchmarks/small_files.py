"""Folders of many tiny files."""

from pathlib import Path

from benchmarks.timing import DATA


def small_files(count: int) -> Path:
    """Returns a folder with so many files, a thousand in each of its folders."""
    folder = DATA / f"small-files-{count}"
    if not (folder / f"{count // 1000 - 1}/999").exists():
        for number in range(count):
            if not number % 1000:
                (folder / str(number // 1000)).mkdir(parents=True, exist_ok=True)
            (folder / f"{number // 1000}/{number % 1000}").write_text(str(number))
    return folder
