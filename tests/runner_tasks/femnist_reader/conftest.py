import pytest

from tests.support.leaf_files import leaf, save


@pytest.fixture
def folder(tmp_path):
    root = tmp_path / "leaf"
    save(root, "train", 0, leaf({"b": 5, "empty": 0, "a": 3, "c": 7}, 1))
    save(root, "train", 10, leaf({"d": 4}, 2))
    save(root, "test", 0, leaf({"b": 2, "z": 1}, 3))
    return root
