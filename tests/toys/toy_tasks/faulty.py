"""A sound task, and the same with each fault that the conformance check must find."""

import time
from dataclasses import replace
from pathlib import Path

from runner import Config, Input, Output, Task


class Settings(Config):
    source: Input
    """Files."""


class Undocumented(Settings):
    size: int = 1


class Unchecked(Config):
    source: Path
    """Not an Input."""


def size_of(file, folder, salt):
    return file.size


def measuring(salt=lambda run: 0, note=lambda run: ""):
    def measure(settings, run):
        files = Input(getattr(settings.source, "specs", settings.source)).files()
        sizes = [done.value for done in run.map(size_of, files, salt=salt(run))]
        run.output("sizes").write_text(f"{sizes}{note(run)}")

    return measure


SOUND = Task("t", measuring(), Settings, outputs={"sizes": Output("sizes.txt")}, deterministic=True)
FAULTY = {
    "size isn't documented": replace(SOUND, settings=Undocumented),
    "declared output more.txt": replace(SOUND, outputs={**SOUND.outputs, "b": Output("more.txt")}),
    "a missing source isn't refused": replace(SOUND, settings=Unchecked),
    "workers=3 changed sizes.txt": replace(SOUND, function=measuring(note=lambda r: r.workers)),
    "a second run changed sizes.txt": replace(SOUND, function=measuring(note=lambda r: r.path)),
    "didn't reuse the first": replace(SOUND, function=measuring(salt=lambda _: time.time())),
}
