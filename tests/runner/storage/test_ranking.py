import pytest

from runner import Metric, Refused
from runner.storage.ranking import Job, Objective, Spread, judge, objective_of, points_of

HIGHER, LOWER = Objective("m", "higher"), Objective("m", "lower")


def points(*samples):
    """A point for each list of values. None is a failed run."""
    return points_of(
        Job({"x": x}, str(x), "failed" if m is None else "succeeded", metrics={"m": m or 0})
        for x, values in enumerate(samples)
        for m in values
    )


def test_a_point_has_the_median_and_the_range_of_its_good_runs():
    assert points([9, 1, None, 2])[0].metrics["m"] == Spread(median=2, low=1, high=9)


@pytest.mark.parametrize(
    ("samples", "objective", "best", "tied"),
    [
        ([[1, 2, 3], [4, 5, 6]], HIGHER, 1, []),
        ([[1, 2, 3], [4, 5, 6]], LOWER, 0, []),
        ([[1, 2, 4.5], [4, 5, 6], [0, 0, 1]], HIGHER, None, [0, 1]),
        ([[1, 2, 4.5], [4, 5, 6]], LOWER, None, [0, 1]),
        ([[5], [5]], HIGHER, None, [0, 1]),
        ([[1, 1], [9, None]], HIGHER, 0, []),
        ([[None]], HIGHER, None, []),
        ([[1], [2]], Objective("other", "higher"), None, []),
    ],
)
def test_a_winner_stands_clear_of_the_noise_and_never_failed(samples, objective, best, tied):
    verdict = judge(points(*samples), objective)
    assert (verdict.best, verdict.tied) == (best, tied)


DECLARED = {
    "count": Metric("items", headline=True),
    "p50": Metric("ms", better="lower"),
    "rate": Metric("items / s", better="higher", headline=True),
}


@pytest.mark.parametrize(
    ("asked", "expected"),
    [(None, ("rate", "higher")), ("p50", ("p50", "lower")), ("min:count", ("count", "lower"))],
)
def test_the_objective_follows_the_declaration(asked, expected):
    assert objective_of(asked, DECLARED) == Objective(*expected)


@pytest.mark.parametrize(
    ("asked", "words"), [("rat", "did you mean rate"), ("count", "which way"), ("top:p50", "min:")]
)
def test_an_unclear_objective_is_refused(asked, words):
    with pytest.raises(Refused, match=words):
        objective_of(asked, DECLARED)
