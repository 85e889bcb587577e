"""Follows the guides and recipes that need PyTorch."""

import os
import site
import subprocess

import pytest

from runner_tasks.imaging.scenes import draw_class_folders
from tests.support import RUNNER
from tests.support.manual import follow, save_files, text_of
from tests.support.trainings import ENVIRONMENT, LIGHTNING, TIMM, TRANSFORMERS
from tests.support.watching import wait_until


@pytest.mark.parametrize(
    ("training", "page", "section"),
    [
        (LIGHTNING, "lightning.md", None),
        (TRANSFORMERS, "hugging-face.md", "transformers"),
        (TIMM, "hugging-face.md", "timm"),
        (TRANSFORMERS, "gpus-and-slurm.md", None),
    ],
    ids=["lightning", "transformers", "timm", "launchers"],
    scope="function",
)
def test_a_guide_goes_as_written(project, page, section):
    text = text_of(f"docs/guides/{page}", section)
    follow(text, project.folder, lambda command, _: project.type(command).text)


def test_the_loaders_training_ends_alike_when_killed_and_resumed(tmp_path, monkeypatch):
    save_files(text_of("docs/loader.md"), tmp_path)
    draw_class_folders(tmp_path / "photos", each=30)
    # The recipe imports from runner, so its environment gets ours after its own.
    subprocess.run([ENVIRONMENT / "bin/python", "-m", "venv", "--without-pip", tmp_path / "env"])
    (packages,) = tmp_path.glob("env/lib/*/site-packages")
    folders = [*map(str, ENVIRONMENT.glob("lib/*/site-packages")), site.getsitepackages()[0]]
    (packages / "both.pth").write_text(f"import site; [*map(site.addsitedir, {folders})]")
    monkeypatch.chdir(tmp_path)
    variables = os.environ | {"RUNNER_PYTHON": "env", "GLOO_SOCKET_IFNAME": "lo"}
    runs = tmp_path / "outputs/train"

    with subprocess.Popen([RUNNER, "train.py"], env=variables) as killed:
        wait_until((runs / "v0001/files/checkpoint.pt").exists, 300)
        killed.kill()
    assert not (runs / "v0001/files/weights.pt").exists()
    subprocess.run([RUNNER, "resume", "train/v0001"], env=variables, check=True)
    subprocess.run([RUNNER, "train.py"], env=variables, check=True)

    resumed, unbroken = (runs / name / "files/weights.pt" for name in ("v0002", "v0003"))
    assert resumed.read_bytes() == unbroken.read_bytes()
