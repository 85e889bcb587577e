import json

import pytest

from runner import Input
from runner_tasks.femnist_reader.sources import list_files, select
from tests.support.leaf_files import leaf


def selected(root, names, given=""):
    for name in names:
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text("PAR1" if name.endswith("parquet") else json.dumps(leaf({})))
    selection = select(list_files(Input(root / given).files())[0])
    found = {str(f.file.path.relative_to(root)): key for key, f in selection.files.items()}
    return found, selection.warnings


@pytest.mark.parametrize(
    "expected",
    [
        {"train/mytrain.json": ("train", 0), "test/mytest.json": ("test", 0)},
        {"Training.JSON": ("train", 0), "test.json": ("test", 0)},
        {"femnistTrain.json": ("train", 0), "femnisttest.json": ("test", 0)},
        {"Training/data.json": ("train", 0), "testing/x/data.json": ("test", 0)},
        {"all_data_0.json": ("train", 0), "all_data_12.json": ("train", 12)},
        {"latest.json": ("train", 0), "train_and_test.json": ("train", 1)},
        {"site2/d.json": ("train", 0), "site10/d.json": ("train", 2), "e1.json": ("train", 1)},
        {"a_train.json": ("train", 0), "b_train.json": ("train", 1), "b_test.json": ("test", 1)},
        {"train-00000-of-2.parquet": ("train", 0), "train-00001-of-2.parquet": ("train", 1)},
    ],
)
def test_names_and_folders_give_the_split_and_the_trainer(tmp_path, expected):
    assert selected(tmp_path, expected) == (expected, [])


def test_a_file_given_alone_takes_its_folders_split_and_may_have_any_name(tmp_path):
    assert selected(tmp_path, ["test/data"], "test/data")[0] == {"test/data": ("test", 0)}


@pytest.mark.parametrize("final", ["train/all_data_0_niid_05_keep_0_train_9.json", "train.json"])
def test_the_steps_that_leaf_keeps_are_not_read_beside_its_result(tmp_path, final):
    steps = ["all_data/all_data_0.json", "sampled_data/all_data_0_niid_05.json"]
    found, [warning] = selected(tmp_path, [final, *steps])
    assert found == {final: ("train", 0)} and "all_data_0.json and 1 more" in warning


def test_a_file_without_a_split_among_others_is_warned_of(tmp_path):
    found, [warning] = selected(tmp_path, ["train.json", "val.json"])
    assert found["val.json"] == ("train", 1) and "val.json is read as training data" in warning
