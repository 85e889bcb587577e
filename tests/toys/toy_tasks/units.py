"""Functions for `run.map`, here because workers must be able to import them."""

import resource
import threading
import time
from dataclasses import dataclass
from pathlib import Path

from runner import spread


@dataclass(frozen=True)
class Square:
    root: int
    pair: tuple[int, int]


def square(number, folder) -> Square:
    time.sleep(0.2 if number == 0 else 0)
    (folder / "square.txt").write_text(str(number**2))
    return Square(number, (number, number**2))


def read_number(file, folder, extra=None):
    return int(file.read_text())


def count_threads(count, folder):
    def work(number):
        time.sleep(0.01)
        return number, threading.get_ident()

    numbers, threads = zip(*spread(work, range(count)), strict=True)
    return numbers == tuple(range(count)), len(set(threads))


def bump(unit, folder, counter):
    counter[0] += 1
    return counter[0]


def rewrite(file, folder):
    file.path.write_text("something longer")


def link_to(file, folder):
    (folder / "soft").symlink_to(file.path)
    (folder / "hard").hardlink_to(file.path)


def halve(number, folder: "OnlyForTypeCheckers") -> int:  # noqa: F821
    return number / 2 if number % 2 else number // 2


def add_to(unit, folder, path=None):
    """Lengthens a file, or adds one to a folder."""
    path = path or unit
    with (path / "new" if path.is_dir() else path).open("a") as file:
        file.write("more")


def add_to_first(unit, folder, path):
    add_to(min(path.iterdir()), folder)


def exhaust(unit, folder):
    return len(bytearray(1 << 60))


def read_or_blame(file, folder, limit):
    """Takes any error for damage. It can open no file while `limit` exists."""
    limits = resource.getrlimit(resource.RLIMIT_NOFILE)
    if Path(limit).exists():
        resource.setrlimit(resource.RLIMIT_NOFILE, (0, limits[1]))
    try:
        return file.read_text()
    except Exception:
        return "damaged"
    finally:
        resource.setrlimit(resource.RLIMIT_NOFILE, limits)


def link_to_folder(target, folder):
    (folder / "real").mkdir()
    (folder / "real/weights").write_text("w")
    (folder / "best").symlink_to(target)
