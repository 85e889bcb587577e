import pytest

from tests.support.oracles.pipelines import play


@pytest.mark.slow
def test_after_any_history_the_result_is_that_of_reusing_nothing(typed, tmp_path):
    counts = play(tmp_path, seed=1, steps=6)
    assert counts["steps reused"] > 0 < counts["steps run"]
