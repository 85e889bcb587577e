import lmdb
import numpy as np
import pytest

from runner_tasks.cv_augment import Loader


@pytest.fixture
def write(tmp_path, png):
    def write(split, samples):
        (folder := tmp_path / "pets" / split).mkdir(parents=True, exist_ok=True)
        with lmdb.open(str(folder)) as database, database.begin(write=True) as records:
            records.put(b"num-samples", b"%d" % len(samples))
            for number, (level, name) in enumerate(samples, 1):
                records.put(b"image-%09d" % number, png(level))
                records.put(b"label-%09d" % number, name.encode())

    write("train", [(10, "dog"), (20, "cat")])
    write("val", [(30, "dog"), (40, "dog")])
    return write


def test_wds_resize_computes_only_the_database_that_changed(write, resize, tmp_path):
    def run():
        record, samples = resize(tmp_path / "pets")
        return samples, record.units["computed"], record.units["reused"]

    assert run() == ([(10, 1), (20, 0), (30, 1), (40, 1)], 2, 0)
    assert run() == ([(10, 1), (20, 0), (30, 1), (40, 1)], 0, 2)
    write("val", [(50, "dog"), (40, "dog")])
    assert run() == ([(10, 1), (20, 0), (50, 1), (40, 1)], 1, 1)


def test_cv_augment_and_the_loader_give_the_same_batch(write, run_task, tmp_path):
    settings = {"data.in": tmp_path / "pets", "data.split": "train"}
    record = run_task("cv_augment", settings)
    with Loader(tmp_path / "pets", split="train", workers=1) as loader:
        [(images, labels)] = loader
        assert (loader.classes, labels.tolist()) == ({"cat": 0, "dog": 1}, [1, 0])
        assert np.array_equal(images, np.load(record.path / "batches/images-00000.npy"))
    assert run_task("cv_augment", settings).units["computed"] == 0
