import tarfile

import psutil
import pytest

import runner
from runner_tasks.imaging.scenes import draw_class_folders
from tests.support.watching import bytes_in


@pytest.fixture(scope="module", autouse=True)
def only_loopback():
    """Ray and the cloud libraries look for outside addresses when they start."""
    if {n for n, s in psutil.net_if_stats().items() if s.isup} != {"lo"}:
        pytest.skip("needs a network namespace with only loopback")


@pytest.fixture(scope="module")
def shards(tmp_path_factory):
    """Six tars of three drawn photos each."""
    photos, folder = tmp_path_factory.mktemp("photos"), tmp_path_factory.mktemp("shards")
    draw_class_folders(photos, each=6)
    for number in range(6):
        with tarfile.open(folder / f"{number}.tar", "w") as tar:
            for photo in sorted(photos.glob(f"*/{number:03}.jpg")):
                tar.add(photo, f"{photo.parent.name}{number}.jpg")
    return folder


@pytest.fixture(scope="module")
def resized(shards, tmp_path_factory):
    """The output shards of a plain local run."""
    record = runner.run("wds_resize", {"data.in": shards, "outputs": tmp_path_factory.mktemp("o")})
    assert record.metrics["written"] == 18
    return bytes_in(record.path / "shards")
