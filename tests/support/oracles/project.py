"""A small plugin made of loose scripts, with all the kinds of thing that a unit can rest on."""

import os
import sys
from collections.abc import Sequence
from importlib import metadata
from pathlib import Path
from subprocess import CompletedProcess

from runner import Record
from tests.support import ROOT
from tests.support.oracles.forks import Tripwire, expect, run_forked
from tests.support.oracles.jobs import checksums
from tests.support.readers import READERS, write_number

PARTS = {
    "unit": ("code/score.py", """
import os, pathlib, pickle
import hidden, maths, oracle_library

def unit(file, folder, scale, offsets, shape):
    from lib import late
    table = pathlib.Path(__file__).with_name("table.txt").read_text()
    device = os.environ.get("CUDA_VISIBLE_DEVICES")
    config = (pathlib.Path(__file__).parents[1] / "configs" / "k.yaml").read_text()
    parts = [$, maths.K, late.K, table, oracle_library.K, shape.sides(), offsets.read_text()]
    parts += [config, shape.size, pickle.loads(b"cmodel\\nModel\\n.").K]
    (folder / "part").write_text(repr([*parts, hidden.values(), scale, device, file.read_text()]))
    return file.size
"""),
    "second stage": ("code/joining.py", """
def join(files, folder):
    (folder / "whole").write_text("$".join(file.read_text() for file in files))
"""),
    "helper": ("code/maths.py", "K = $"),
    "reader": ("code/hidden.py", """
import importlib, os
TOP = os.path.dirname(os.path.dirname(__file__))
def path(*numbers): return os.path.join(TOP, *(chr(97 + n) * 3 for n in numbers))
def values():
    ways = sorted(name[:-3] for name in os.listdir(f"{TOP}/code/ways") if name[0] != "_")
    numbers = [importlib.import_module(f"ways.{w}").read(path(0, int(w[1:]))) for w in ways]
    return $, numbers, sorted(os.listdir(path(1))), os.path.exists(path(2)), os.getenv(chr(75))
"""),
    "late import": ("code/lib/late.py", "K = $"),
    "data file": ("code/table.txt", "$"),
    "config": ("configs/k.yaml", "$"),
    "unpickled class": ("code/model.py", "class Model: K = $"),
    "method": ("code/shapes.py", """
import dataclasses

@dataclasses.dataclass
class Shape:
    def sides(self):
        return $
"""),
    "path argument": ("offsets.txt", "$"),
    "unreached module": ("code/plots.py", "K = $"),
    "notes": ("code/notes.md", "$"),
    "driver": ("code/oracle_plugin.py", """
from pathlib import Path
import joining, oracle_colours, plots, score, shapes
from runner import Config, Input, Output, Task, hookimpl

class Settings(Config):
    source: Input
    offsets: Path
    scale: int = 0
    size: int = 0
    unused: int = $

def main(settings, run):
    same = {"scale": settings.scale, "offsets": settings.offsets, "shape": shapes.Shape()}
    same["shape"].size = settings.size
    files = []
    for done in run.map(score.unit, settings.source.files(), **same):
        done.link("part", run.output("parts") / f"{done.unit.name}-{done.value}")
        files.append(done.file("part"))
    for done in run.map(joining.join, [files]):
        done.link("whole", run.output("whole"))

@hookimpl
def runner_tasks():
    outputs = {"parts": Output("parts/"), "whole": Output("whole.txt")}
    return [Task("oracle", main, Settings, devices={"cpu", "gpu"}, outputs=outputs)]
"""),
}  # fmt: skip
"""Each file's path and text, in which `$` stands for its version."""

LIBRARIES = ("oracle_library", "oracle_colours")
"""The units import the first, and only the driver the second."""

_DRIVER = ROOT / "tests/toys/driver"


class Project:
    def __init__(self, root: Path, ways: Sequence[str]) -> None:
        """The units read a number in each of these `ways`, from paths that no string spells."""
        self.ways, self.variable = ways, "0"
        self.root, self.outputs = root, root / "outputs"
        self.settings: dict[str, object] = {"scale": 0, "device": "cpu", "workers": 2}
        for part in PARTS:
            self.edit(part, 0)
        self.write("pyproject.toml", "")
        self.write("bbb/first", "")
        for place, way in enumerate(ways):
            self.write(f"code/ways/w{place}.py", READERS[way])
            self.write_number(place, 0)
        for library in LIBRARIES:
            self.install(library, 0)
        for number in range(3):
            self.write(f"inputs/{number}.txt", f"{number}0", 0)
        fields = ["Name: oracle", "Version: 1", *(f"Requires-Dist: {name}" for name in LIBRARIES)]
        self.write("code/oracle-1.dist-info/METADATA", "\n".join(fields))
        self.write("code/oracle-1.dist-info/entry_points.txt", "[runner]\noracle = oracle_plugin")

    def write(self, name: str, text: str, version: int | None = None) -> None:
        """With a version, the file gets that version's time, as one restored from a backup does."""
        (file := self.root / name).parent.mkdir(parents=True, exist_ok=True)
        file.write_text(text)
        if version is not None:
            os.utime(file, (version, version))

    def edit(self, part: str, version: int) -> None:
        name, text = PARTS[part]
        self.write(name, text.replace("$", str(version)))

    def write_number(self, place: int, number: int) -> None:
        write_number(self.ways[place], self.root / "aaa" / (chr(97 + place) * 3), number)

    def install(self, library: str, version: int) -> None:
        self.write(f"site-packages/{library}.py", f"K = {version}")
        self.write(
            f"site-packages/{library}-1.dist-info/METADATA", f"Name: {library}\nVersion: {version}"
        )
        self.write(f"site-packages/{library}-1.dist-info/RECORD", f"{library}.py,,")

    def start(self, *more: str, tripwire: Tripwire | None = None) -> "CompletedProcess[str]":
        def prepare() -> None:
            sys.path[:0] = map(str, [self.root / "code", self.root / "site-packages", _DRIVER])
            plugin = metadata.distribution("oracle").entry_points
            ours = metadata.entry_points(group="runner").select(name="runner")
            plugin = metadata.EntryPoints([*ours, *plugin])
            metadata.entry_points = plugin.select  # loading the others would take a fifth of a run
            sys.dont_write_bytecode = False
            os.environ.update(TOY_GPUS="GPU-a", K=self.variable, UNREAD=os.urandom(4).hex())
            os.environ.pop("CUDA_VISIBLE_DEVICES", None)
            if tripwire:
                tripwire.install()

        paths = {"source": self.root / "inputs", "offsets": self.root / "offsets.txt"}
        settings = {"task": "oracle", "outputs": self.outputs, **paths, **self.settings}
        settings |= dict(word.split("=") for word in more)
        return run_forked([f"{key}={value}" for key, value in settings.items()], prepare)

    def run(self, *more: str) -> tuple[Record, dict[str, str]]:
        """Returns the record of a run that must succeed, and its outputs' checksums."""
        result = self.start(*more)
        expect(result.returncode == 0, f"exit status {result.returncode}: {result.stderr}")
        record = Record.load(result.stdout.strip())
        return record, checksums(record.path)
