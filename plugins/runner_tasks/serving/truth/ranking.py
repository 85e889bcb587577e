"""Rows that rank things: scores, a list of `{index, score}`, or the indexes alone."""

from collections.abc import Mapping
from itertools import pairwise
from typing import Any

ID_KEYS = ("index", "corpus_id", "id", "label")
_SCORE_KEYS = ("score", "relevance_score")

Scores = Mapping[Any, float]


def listed_scores(row: Any) -> Scores | None:
    """Returns the scores of a list such as a reranker's, in its order; None for another row."""
    while type(row) is list and len(row) == 1 and type(row[0]) is list:
        row = row[0]
    if type(row) is not list or {*map(type, row)} != {dict}:
        return None
    name, score = (next((k for k in keys if k in row[0]), "") for keys in (ID_KEYS, _SCORE_KEYS))
    if not all(
        type(one.get(name)) in (int, str) and type(one.get(score)) in (int, float) for one in row
    ):
        return None
    # A detector's boxes have labels and scores too, but are more than a ranking.
    others = (value for key, value in row[0].items() if key not in (*ID_KEYS, score, "document"))
    if any(value is not None and type(value) is not str for value in others):
        return None
    scores = {one[name]: one[score] for one in row}
    return scores if len(scores) == len(row) else None


def ordered_scores(ids: Any) -> Scores | None:
    """Returns scores for a list of ids that has the best first."""
    if type(ids) is not list or not {*map(type, ids)} <= {int, str} or len({*ids}) < len(ids):
        return None
    return {one: -place for place, one in enumerate(ids)}


def best(scores: Scores, count: int) -> list[Any]:
    return sorted(scores, key=scores.__getitem__, reverse=True)[:count]


def is_sorted(scores: Scores) -> bool:
    return all(first >= second for first, second in pairwise(scores.values()))


def ranking_problem(got: Scores, wanted: Scores, count: int) -> str:
    """Says how the best `count` differ from the truth's, if they do. Of a tie, any will do."""
    if len({*got.values()}) == 1 < len({*wanted.values()}):
        return f"gives everything the score {next(iter(got.values()))}"
    top, true_top = best(got, count), best(wanted, count)
    least = wanted[true_top[-1]]
    are_good = all(one in wanted and wanted[one] >= least for one in top)
    if are_good and all(one in top for one in true_top if wanted[one] > least):
        return ""
    return f"ranks {top!r:.100} best, but the truth {true_top!r:.100}"
