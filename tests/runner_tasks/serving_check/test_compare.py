import numpy as np
import pytest

from runner import Failed
from runner_tasks.serving_check.answers import Comparison
from runner_tasks.serving_check.compare import Mismatch, error_of


@pytest.mark.parametrize(
    ("row", "truth", "error"),
    [
        ([2.5], 2.5, 0),
        ([[1, 2]], [1, 2.5], 0.5),
        (np.array([3], "uint8"), [4], 1),
        ([True, False], [1, 0], 0),
        ("cat", ["cat"], 0),
        ("2.5", 2.25, 0.25),
        ([], [], 0),
    ],
)
def test_the_error_is_the_largest_absolute_difference(row, truth, error):
    assert error_of(row, truth, tolerance=1) == error


@pytest.mark.parametrize(
    ("row", "truth", "words"),
    [
        (1.0, [1.0, 1.0], "has the shape"),
        ([[1, 2, 3], [4, 5, 6]], [[1, 2], [3, 4], [5, 6]], "has the shape"),
        ([], [1.0], "has the shape"),
        ([[1], [2, 3]], [1], "not a rectangular array"),
        (2**53 + 1, 2**53, "off by 1"),
        (1.7e308, -1.7e308, "off by inf"),
        (float("inf"), 1.0, "not finite"),
        ([1.0, None], [1.0, 2.0], "how JSON writes nan"),
        ([1.0, "a"], [1.0, 2.0], "'a' among numbers"),
        ("Cat", "cat", "is 'Cat', but the truth is 'cat'"),
        ("7", "007", "is '7', but the truth is '007'"),
        ("error", 1.0, "is 'error'"),
    ],
)
def test_nothing_is_broadcast_rounded_or_coerced_into_a_match(row, truth, words):
    with pytest.raises(Mismatch, match=words):
        error_of(row, truth, tolerance=1e-3)


def test_a_row_counts_once_however_many_outputs_it_has():
    judge = Comparison(2, 0.1, [{"y": 1, "z": 2}, {"y": 3, "z": 4}])
    assert judge.evidence([(0, {"y": [1, 3], "z": [2, 4]})]).startswith("2 rows;")
    with pytest.raises(Failed, match=r"\(1 of 2 rows\)"):
        judge.evidence([(0, {"y": [1], "z": [2]}), (1, {"y": [0], "z": [0]})])


def test_a_label_that_reads_as_a_number_matches_only_its_own_spelling():
    assert error_of(1, "1", 0) == 0
    with pytest.raises(Mismatch, match="the truth is '01'"):
        error_of(1, "01", 0)
