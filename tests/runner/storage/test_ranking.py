import pytest

from runner import Metric, Refused
from runner.storage.ranking import (
    Job,
    Objective,
    Spread,
    objective_of,
    point_of,
    points_of,
    rank,
    sweep_failed,
)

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
    verdict = rank(points(*samples), objective)
    assert (verdict.best, verdict.tied) == (best, tied)


def job(values, m, unmet=(), status="succeeded"):
    status = "failed" if unmet else status
    return Job(values, point_of(values), status, metrics={"m": m}, unmet=[*unmet])


@pytest.mark.parametrize("seed", ["seed", "runner.seed", "train.seed"])
def test_seeds_are_the_repeats_of_one_point(seed):
    scores = {"a": [1, 2, 9], "b": [4, 5, 6]}
    found = points_of(job({seed: n, "x": x}, scores[x][n]) for n in range(3) for x in scores)
    assert [(p.values, p.metrics["m"]) for p in found] == [
        ({"x": "a"}, Spread(2, 1, 9)),
        ({"x": "b"}, Spread(5, 4, 6)),
    ]
    assert rank(found, HIGHER).best is None
    only_seeds = points_of(job({seed: n}, n) for n in range(3))
    assert rank(only_seeds, HIGHER).text == "No setting was swept: m is 1 (0–2)."


@pytest.mark.parametrize(
    ("samples", "deterministic", "unconfirmed"),
    [([[1], [2]], False, True), ([[1], [2]], True, False), ([[1, 1], [2, 2]], False, False)],
)
def test_one_run_of_a_noisy_task_is_an_unconfirmed_lead(samples, deterministic, unconfirmed):
    verdict = rank(points(*samples), HIGHER, deterministic)
    assert (verdict.best, "unconfirmed" in verdict.text) == (1, unconfirmed)


def test_one_missed_requirement_rules_a_point_out_and_fails_a_sweep_with_none_left():
    fast = [job({"x": 2, "seed": 0}, 8), job({"x": 2, "seed": 1}, 10, unmet=["p99<50"])]
    slow = job({"x": 1, "seed": 0}, 3)
    found = points_of([*fast, slow])
    assert (found[0].metrics["m"], rank(found, HIGHER).best) == (Spread(9, 8, 10), 1)
    assert rank(found[:1], HIGHER).text == "No winner: every point is ruled out by p99<50."
    crashed = job({"x": 3}, 0, status="failed")
    assert [*map(sweep_failed, [[*fast, slow], fast, [slow, crashed]])] == [False, True, True]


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
