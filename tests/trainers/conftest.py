from dataclasses import dataclass
from pathlib import Path

import pytest

from tests.support.trainings import TRAININGS, Printed, Project


@dataclass(frozen=True)
class Oracle:
    """A training under `python` in one folder, killed as epochs 3 and 6 begin, and resumed."""

    legs: list[Printed]
    folder: Path

    @property
    def weights(self):
        return self.legs[-1].weights

    @property
    def best(self):
        return self.legs[-1].best.relative_to(self.folder)


@pytest.fixture(scope="session", params=TRAININGS, ids=lambda training: training.name)
def training(request):
    return request.param


@pytest.fixture
def project(training, tmp_path):
    return Project(training, tmp_path / "project")


@pytest.fixture(scope="session")
def oracle(training, tmp_path_factory):
    project = Project(training, tmp_path_factory.mktemp("python") / "project")
    folder = project.folder / "out"
    first = f"python {training.script} {training.output}".format(files=folder)
    again = f"{first} {training.resume.format(files=folder)}"
    return Oracle([project.type(first, 3), project.type(again, 6), project.type(again)], folder)
