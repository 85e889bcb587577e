from dataclasses import replace

import pytest

from runner.testing import check_task

pytestmark = pytest.mark.slow


@pytest.fixture
def faulty():
    from toy_tasks import faulty

    return faulty


def test_a_sound_task_passes(faulty, texts):
    assert check_task(faulty.SOUND, {"source": texts}) is None


@pytest.mark.parametrize("index", range(6))
def test_each_fault_is_found_and_no_other(faulty, texts, index):
    words, task = list(faulty.FAULTY.items())[index]
    with pytest.raises(AssertionError, match=words) as raised:
        check_task(task, {"source": texts})
    assert len(str(raised.value).splitlines()) == 2


def test_a_heavy_declaration_is_found(faulty, texts, tmp_path, add_to_path):
    source = "import numpy\nfrom toy_tasks import faulty\nclass Settings(faulty.Settings): pass"
    (tmp_path / "heavy_settings.py").write_text(source)
    add_to_path(tmp_path)
    from heavy_settings import Settings

    with pytest.raises(AssertionError, match="declaring it imports numpy"):
        check_task(replace(faulty.SOUND, settings=Settings), {"source": texts})
