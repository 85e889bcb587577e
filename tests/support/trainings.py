"""The real trainings in tests/trainers/projects, and a shell that runs them.

Each prints `epoch N begins`, and hangs there if `$HANG_AT_EPOCH` is N. At its end it prints a hash
of its weights, the path of its best checkpoint, and how many processes trained it.
"""

import json
import os
import re
import shlex
import shutil
import subprocess
import tempfile
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import psutil

from runner import Record
from tests.support import ROOT, RUNNER
from tests.support.watching import alive, wait_until

ENVIRONMENT = ROOT / "build" / "trainers"
_PATIENCE_S = 500


@dataclass(frozen=True)
class Training:
    name: str
    """Its folder in tests/trainers/projects."""
    script: str
    output: str
    """The words that make it write to the folder `{files}`."""
    resume: str
    """The words that make it carry on from there."""
    lr: str
    """What stands before a learning rate. The default is 0.1."""
    lr_setting: str
    two_ranks: str = ""
    """The words that it needs in two processes."""
    is_app: bool = False

    @property
    def words(self):
        """What follows `runner`. An app's output directory is `files/` already."""
        return self.script if self.is_app else f"{self.script} {self.output}"


LIGHTNING = Training(
    "lightning",
    "src/train.py",
    output="hydra.run.dir={files}",
    resume="ckpt_path=last",
    lr="model.optimizer.lr=",
    lr_setting="model.optimizer.lr",
    two_ranks="trainer=ddp",
    is_app=True,
)
TRANSFORMERS = Training(
    "transformers",
    "train.py",
    output="--output_dir {files}",
    resume="",
    lr="--learning_rate ",
    lr_setting="learning_rate",
)
TIMM = Training(
    "timm",
    "train.py",
    output="--output {files} --experiment vit",
    resume="--resume {files}/vit/last.pth.tar",
    lr="--lr ",
    lr_setting="lr",
)
TRAININGS = [LIGHTNING, TRANSFORMERS, TIMM]


@dataclass(frozen=True)
class Printed:
    """What a training says of itself."""

    text: str

    @property
    def epochs(self):
        return [int(each) for each in re.findall(r"epoch (\d+) begins", self.text)]

    @property
    def weights(self):
        return self._once("weights")

    @property
    def best(self):
        return Path(self._once("best"))

    @property
    def processes(self):
        return int(self._once("processes"))

    def _once(self, name):
        (value,) = re.findall(rf"\b{name}: (\S+)$", self.text, re.MULTILINE)
        return value


def printed_in(run):
    return Printed((run.path / "run.log").read_text())


class Project:
    """A copy of a training, and a shell in it with the environment active, which has no runner."""

    def __init__(self, training, folder):
        self.folder = shutil.copytree(ROOT / "tests/trainers/projects" / training.name, folder)
        self._variables = {
            "PATH": os.pathsep.join(
                [f"{ENVIRONMENT}/bin", str(Path(RUNNER).parent), os.environ["PATH"]]
            ),
            "RUNNER_PYTHON": str(ENVIRONMENT),
            "OMP_NUM_THREADS": "1",
            "GLOO_SOCKET_IFNAME": "lo",
            "HF_HUB_OFFLINE": "1",
            "HF_HOME": str(folder.parent / "huggingface"),
        }

    def type(self, command, killed_at=None):
        """Runs a command to its end, or sends it SIGKILL as the epoch `killed_at` begins."""
        hang = {} if killed_at is None else {"HANG_AT_EPOCH": str(killed_at)}
        with tempfile.NamedTemporaryFile() as log:
            process = psutil.Popen(
                shlex.split(command),
                cwd=self.folder,
                env=os.environ | self._variables | hang,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
            )

            def printed():
                return Printed(Path(log.name).read_text(errors="replace"))

            started = [process]
            try:
                wait_until(
                    lambda: process.poll() is not None or killed_at in printed().epochs, _PATIENCE_S
                )
                assert process.poll() == (None if hang else 0), printed().text
                if hang:
                    started += process.children(recursive=True)
                    process.kill()
                    wait_until(lambda: not alive(started))
            finally:
                with suppress(psutil.NoSuchProcess):
                    for each in alive([*started, *process.children(recursive=True)]):
                        each.kill()
                process.wait()
            return printed()

    def cache_model(self, name, revision, config):
        """Puts a model's config into Hugging Face's cache, as a download of a revision does."""
        cached = Path(self._variables["HF_HOME"], "hub", f"models--{name.replace('/', '--')}")
        for folder in ("blobs", "refs", f"snapshots/{revision}"):
            (cached / folder).mkdir(parents=True, exist_ok=True)
        (cached / "blobs" / revision).write_text(json.dumps(config))
        (cached / "snapshots" / revision / "config.json").symlink_to(f"../../blobs/{revision}")
        (cached / "refs/main").write_text(revision)

    def runs(self):
        """Every run so far, oldest first."""
        files = self.folder.glob("outputs/*/v[0-9]*/run.json")
        return sorted((Record.load(file.parent) for file in files), key=lambda run: run.started)


def names_in(folder):
    return sorted(str(file.relative_to(folder)) for file in folder.rglob("*") if file.is_file())
