import contextlib
import gc
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import psutil
import pytest

from runner import Refused
from runner_tasks.cv_augment import Loader, Transform
from tests.support.pictures import jpeg, write_files

pytestmark = pytest.mark.slow

TRANSFORM = Transform(min_size=40, crop_size=32, mean=[1, 2, 3])
IMAGES = [jpeg(70, 50, seed) for seed in range(11)]

SCRIPT = """
import multiprocessing, os, sys, time
from runner_tasks.cv_augment import Loader

def count():
    with Loader(sys.argv[2], batch_size=1, workers=2) as loader:
        return sum(len(images) for images, _ in loader)

if __name__ == "__main__" and sys.argv[1] == "hang":
    for _ in Loader(sys.argv[2], batch_size=1, workers=2):
        if not (bystander := os.fork()):  # it inherits the connections to the workers
            time.sleep(100)
        print(bystander, flush=True)
        time.sleep(100)
elif __name__ == "__main__":
    multiprocessing.set_start_method(sys.argv[1])
    with multiprocessing.Pool(1) as pool:
        print(count(), pool.apply(count))
"""


def loading(images=IMAGES, **options):
    options = {"transform": TRANSFORM, "batch_size": 2, "workers": 2, **options}
    return Loader(images, range(len(images)), **options)


def expected(epoch=0):
    return np.stack([TRANSFORM(data, index, epoch) for index, data in enumerate(IMAGES)])


def joined(batches):
    return [np.concatenate(part) for part in zip(*batches, strict=True)]


def workers(parent=None):
    children = psutil.Process(parent).children()
    return [child for child in children if "cv_augment.worker" in " ".join(child.cmdline())]


def shared_memory():
    maps = Path("/proc/self/maps")
    return maps.exists() and "memfd:cv_augment" in maps.read_text()


def running(process):
    with contextlib.suppress(psutil.NoSuchProcess):
        return process.status() != psutil.STATUS_ZOMBIE
    return False


@pytest.fixture
def script(tmp_path):
    write_files(tmp_path, {"train.py": SCRIPT.encode(), "in/a.jpg": jpeg(), "in/b.jpg": jpeg()})
    return lambda how: [sys.executable, tmp_path / "train.py", how, tmp_path / "in"]


@pytest.mark.parametrize("options", [{"prefetch": 1}, {"batch_size": 1}, {"batch_size": 99}])
def test_batches_come_in_order_and_stay_valid_however_long_they_are_kept(options):
    with loading(**options) as loader:
        epochs = [list(loader), list(loader)]
    for epoch, batches in enumerate(epochs):
        images, labels = joined(batches)
        assert len(batches) == len(loader)
        assert np.array_equal(images, expected(epoch)) and labels.tolist() == list(range(11))


def test_a_plain_loop_copies_nothing_and_a_kept_view_is_not_overwritten():
    with loading() as loader:
        assert not any(images.flags.owndata for images, _ in loader)
        views = [memoryview(images[0, 1]) for images, _ in loader]
    assert np.array_equal(views, expected(1)[::2, 1])


def test_shuffling_changes_the_order_by_epoch_and_no_sample():
    with loading(shuffle=True) as loader:
        (_, first), (images, second) = joined(loader), joined(loader)
        loader.epoch = 1
        assert joined(loader)[1].tolist() == second.tolist() != first.tolist()
    assert sorted(second) == list(range(11)) and np.array_equal(images, expected(1)[second])


def test_paths_with_labels_keep_the_order_given(tmp_path):
    write_files(tmp_path, {"b.jpg": IMAGES[0], "a.jpg": IMAGES[1]})
    with loading([tmp_path / "b.jpg", str(tmp_path / "a.jpg")]) as loader:
        assert np.array_equal(joined(loader)[0], expected()[:2])


def test_paths_without_labels_keep_their_order_and_repeats_but_patterns_are_inputs(tmp_path):
    write_files(tmp_path, {"b.jpg": IMAGES[0], "a.jpg": IMAGES[1]})
    paths = [tmp_path / name for name in ("b.jpg", "a.jpg", "b.jpg")]
    with Loader(paths, transform=TRANSFORM, workers=1) as loader:
        wanted = [TRANSFORM(path.read_bytes(), index) for index, path in enumerate(paths)]
        assert np.array_equal(joined(loader)[0], wanted)
    assert len(Loader([tmp_path / "*.jpg"], batch_size=1)) == 2


def test_a_shuffled_pandas_column_is_read_by_position_like_its_labels():
    class Series(list):
        iloc = None

        def __getitem__(self, row_name):
            return super().__getitem__(-1 - row_name)

    with loading(Series(IMAGES)) as loader:
        assert np.array_equal(joined(loader)[0], expected())


def test_it_reads_no_further_ahead_than_its_prefetch():
    class Watched(list):
        furthest = 0

        def __getitem__(self, index):
            self.furthest = index
            return super().__getitem__(index)

    with loading(images := Watched(IMAGES), batch_size=1, prefetch=3) as loader:
        assert [images.furthest for _ in loader] == [min(n + 3, 10) for n in range(11)]


def test_a_bad_image_is_skipped_with_its_label_or_raises():
    images = [IMAGES[0], b"", b"<html>", b"", *IMAGES[4:]]
    with loading(images) as loader, pytest.warns(UserWarning, match="skipped image"):
        samples, labels = joined(loader)
    assert labels.tolist() == [0, *range(4, 11)] and np.array_equal(samples, expected()[labels])
    assert list(loader.rejected) == [1, 2, 3]
    with pytest.raises(ValueError, match="image 1: empty file"):
        list(loading(images, on_bad="fail"))
    with pytest.raises(ValueError, match="none of the images"), pytest.warns(UserWarning):
        list(loading([b""], workers=1))
    assert not workers()


def test_a_workers_error_is_raised_in_the_caller(tmp_path):
    with pytest.raises(IsADirectoryError) as caught:
        list(loading([tmp_path]))
    assert "In a worker" in caught.value.__notes__[0] and not workers()


def test_a_workers_death_is_raised_in_the_caller():
    batches = iter(loading(batch_size=1, prefetch=1))
    next(batches)
    workers()[0].kill()
    with pytest.raises(RuntimeError, match="died with status -9"):
        list(batches)
    assert not workers()


def test_leaving_early_leaves_nothing_and_no_signal_handler_is_set():
    def handlers():
        return [signal.getsignal(number) for number in signal.valid_signals()]

    gc.collect()  # the errors that earlier tests caught hold their batches
    before, descriptors, loader = handlers(), psutil.Process().num_fds(), loading()
    for _ in loader:
        assert len(workers()) == 2 and handlers() == before and shared_memory()
        break
    _ = None
    assert not workers() and not shared_memory() and psutil.Process().num_fds() <= descriptors
    with loader:
        next(batches := iter(loader))
    assert not workers()
    with pytest.raises(RuntimeError, match="closed"):
        next(batches)


def test_a_killed_parent_leaves_no_worker(script):
    with subprocess.Popen(script("hang"), stdout=subprocess.PIPE) as parent:
        bystander = psutil.Process(int(parent.stdout.readline()))
        started = workers(parent.pid)
        parent.kill()
    try:
        deadline = time.monotonic() + 30
        while any(map(running, started)) and time.monotonic() < deadline:
            time.sleep(0.05)
        assert len(started) == 2 and not any(map(running, started))
    finally:
        bystander.kill()


@pytest.mark.parametrize("method", ["fork", "spawn"])
def test_it_works_under_each_start_method_and_inside_a_pool(script, method):
    result = subprocess.run(script(method), capture_output=True, text=True)
    assert (result.stdout, result.stderr) == ("2 2\n", "")


@pytest.mark.parametrize(
    "options", [{"labels": [1]}, {"labels": [0.5] * 11}, {"workers": 0}, {"on_bad": "ignore"}]
)
def test_arguments_that_cannot_work_raise_at_once(options):
    with pytest.raises(ValueError, match=next(iter(options))):
        Loader(IMAGES, **options)


def test_a_run_that_has_lost_a_shard_is_refused(run_task, tmp_path):
    photos = write_files(tmp_path / "photos", {"a.jpg": jpeg(70, 70, 0), "b.jpg": jpeg(70, 70, 1)})
    run = run_task("wds_resize", {"data.in": photos, "shards.max_samples": 1}).path
    (run / "shards/00001.tar").unlink()
    with pytest.raises(Refused, match=r"00001\.tar is missing"):
        Loader(run)
