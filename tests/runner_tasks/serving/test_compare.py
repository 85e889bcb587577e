import json
import random
import re
from contextlib import nullcontext

import numpy as np
import pytest

from runner import Failed
from runner_tasks.serving import Fault
from runner_tasks.serving.protocols import plain
from runner_tasks.serving.scheme import SoundOutputs
from runner_tasks.serving.truth.compare import Tolerance, difference_of
from runner_tasks.serving.truth.labels import Labels
from runner_tasks.serving.truth.reference import Reference, answers_in
from runner_tasks.serving_bench.generator.checker import Checker
from runner_tasks.serving_check.answers import ErrorStats, judge
from runner_tasks.serving_check.checklist import Unverified


def problem(row, truth, *tolerance):
    return difference_of(row, truth, Tolerance(*tolerance or [1e-3])).problem


@pytest.mark.parametrize(
    ("row", "truth", "error"),
    [
        ([2.5], 2.5, 0),
        ([[1, 2]], [1, 2.5], 0.5),
        (np.array([3], "uint8"), [3.75], 0.75),
        ([True, False], [1, 0], 0),
        ("cat", ["cat"], 0),
        ("2.5", 2.25, 0.25),
        ([], [], 0),
    ],
)
def test_the_error_is_the_largest_absolute_difference(row, truth, error):
    assert difference_of(row, truth, Tolerance(1))[:2] == ("", error)


@pytest.mark.parametrize(
    ("row", "truth", "words"),
    [
        (1.0, [1.0, 1.0], "has the shape"),
        ([[1, 2, 3], [4, 5, 6]], [[1, 2], [3, 4], [5, 6]], "has the shape"),
        ([], [1.0], "has the shape"),
        ([[1], [2, 3]], [1], "but the truth is 1"),
        (2**53 + 1, 2**53, "off by 1"),
        (1.7e308, -1.7e308, "off by inf"),
        (float("inf"), 1.0, "not finite"),
        ([1.0, None], [1.0, 2.0], "how JSON writes nan"),
        ([1.0, "a"], [1.0, 2.0], r"is 'a' at \[1\], but the truth is 2.0"),
        ("Cat", "cat", "is 'Cat', but the truth is 'cat'"),
        ("7", "007", "is '7', but the truth is '007'"),
        ("error", 1.0, "is 'error'"),
    ],
)
def test_nothing_is_broadcast_rounded_or_coerced_into_a_match(row, truth, words):
    assert re.search(words, problem(row, truth))


def test_a_row_counts_once_however_many_outputs_it_has():
    reference = Reference([{"y": 1, "z": 2}, {"y": 3, "z": 4}], Tolerance(0.1))
    right = judge([(0, {"y": [1, 3], "z": [2, 4]})], reference, 2, ErrorStats())
    assert right.startswith("2 rows;")
    with pytest.raises(Failed, match=r"\(1 of 2 rows\)"):
        judge([(0, {"y": [1], "z": [2]}), (1, {"y": [0], "z": [0]})], reference, 2, ErrorStats())


@pytest.mark.parametrize(("name", "beside"), [("class_ids", {}), ("best", {"p": [0.8, 0.1, 0.05]})])
def test_top1_takes_a_row_of_ids_by_its_first(name, beside):
    reference = Reference([{name: [7, 2, 90], **beside}], Tolerance(1e-3, top1=1))
    assert not reference.problems(0, {name: np.array([[7, 90, 3]]), **beside})
    assert [*reference.problems(0, {name: [8, 3, 91], **beside})] == [name]


def test_true_is_not_one_in_a_tool_call():
    reference = Reference([{"calls": [{"on": True, "n": 1}]}], Tolerance(1), generated=True)
    assert not reference.problems(0, {"calls": [{"n": 1.0, "on": True}]})
    assert "is 1 at [0]['on']" in reference.evidence(0, {"calls": [{"on": 1, "n": 1}]})


def test_transcripts_that_are_all_empty_prove_nothing():
    def verdict(*texts):
        reference = Reference([{"text": text} for text in texts], Tolerance(1))
        return judge([(0, {"text": list(texts)})], reference, 2, ErrorStats())

    assert verdict("", "hi").startswith("2 rows")
    with pytest.raises(Unverified, match="proves nothing"):
        verdict("", " ")


def test_a_label_that_reads_as_a_number_matches_only_its_own_spelling():
    assert problem(1, "1", 0) == ""
    assert "the truth is '01'" in problem(1, "01", 0)


def test_the_tolerances_are_those_of_numpys_allclose():
    generator, verdicts = np.random.default_rng(0), []
    for _ in range(500):
        truth = generator.normal(size=4) * 10.0 ** generator.integers(-4, 4, 4)
        row = truth * (1 + generator.normal(size=4) / 1000) + generator.normal(size=4) / 2000
        verdicts.append(not problem(row, truth, 1e-3, 2e-3))
        assert verdicts[-1] == np.allclose(row, truth, atol=1e-3, rtol=2e-3)
    assert 100 < sum(verdicts) < 450


def test_the_worst_element_is_the_one_furthest_over_its_own_allowance():
    assert "is 1.5 at index 1, but the truth is 1.0" in problem([1001, 1.5], [1000, 1.0], 0, 0.01)


def test_a_ragged_or_mixed_row_has_numbers_by_tolerance_and_all_else_exactly():
    def ocr(word="word", score=0.99, corner=4.0):
        return [[[word, score], [[1.0, 2.0], [3.0, corner]]], {"id": 3, "box": [1, score]}, None]

    assert problem(ocr(score=0.9905), ocr()) == ""
    assert "is 'ward' at [0][0][0], but the truth is 'word'" in problem(ocr("ward"), ocr())
    assert "is 4.5 at [0][1] at index 3, but the truth is 4.0" in problem(ocr(corner=4.5), ocr())
    assert "has 2 items, but the truth 3" in problem(ocr()[:2], ocr())
    assert "has the keys ['a'], but the truth ['a', 'b']" in problem({"a": 1}, {"a": 1, "b": 2})


def test_long_texts_are_shown_where_they_part():
    found = problem("same " * 100 + "cat", "same " * 100 + "dog")
    assert re.search("same cat' from character 480, but the truth is '.*same dog'", found)


@pytest.mark.parametrize(
    ("row", "right"),
    [([5, 0, 1], True), ([0, 5, 1], False), ([0, 0, 0], False), ([np.inf, 0, 1], False)],
)
def test_top1_asks_only_for_the_largest_element(row, right):
    assert (problem(row, [0.7, 0.2, 0.1], 1e-3, 0, 0.9) == "") == right


def test_top1_does_not_wave_a_single_number_through():
    assert "off by 4" in problem([7], [3], 1e-3, 0, 0.9)


@pytest.mark.parametrize(
    ("answers", "outputs"),
    [
        ([{"y": [1e-4, -5e-4]}, {"y": [0, 9e-4]}], ["y"]),
        ([{"y": [1e-4]}, {"y": [2e-3]}], []),
        ([{"y": [1e-4], "label": "a"}], ["y"]),
        ([{"y": [5], "flag": 0}], []),
        ([{"flag": 0}], ["flag"]),
    ],
)
def test_outputs_whose_truth_is_too_near_zero_are_named(answers, outputs):
    assert Reference(answers, Tolerance(1e-3)).outputs_like_zeros() == outputs


@pytest.mark.parametrize("top1", [None, 0.5])
def test_the_benchs_shortcuts_agree_with_the_full_comparison(top1):
    generator, verdicts = random.Random(0), []
    spoilers = [1e-4, 9e-4, 2e-3, 50, np.nan, np.inf]
    for _ in range(1500):
        shape = generator.choice([(), (1,), (3,), (2, 2), (100,)])
        truth = np.random.default_rng(generator.randrange(99)).normal(size=(4, *shape))
        reference = Reference([{"y": row} for row in truth], Tolerance(1e-3, 1e-4, top1))
        start = generator.randrange(4)
        rows = truth[[start, (start + 1) % 4]].copy()
        rows.flat[generator.randrange(rows.size)] += generator.choice(spoilers)
        if generator.random() < 0.1:
            rows = generator.choice(
                [rows.reshape(2, -1), rows.reshape(2, -1)[:, :1], np.zeros_like(rows)]
            )
        outputs = {"y": generator.choice([rows, rows.tolist()])}
        answers = enumerate(answers_in(outputs), start)
        wrong = any(reference.problems(index % 4, answer) for index, answer in answers)
        checker = Checker(reference, rows=2)
        try:
            checker.check(start, outputs)
        except Fault:
            verdicts.append(True)
        else:
            verdicts.append(bool(checker.misses))
        assert verdicts[-1] == wrong, (outputs, truth, start)
    assert 300 < sum(verdicts) < 1200


@pytest.mark.parametrize(
    ("outputs", "kind"),
    [
        ({"y": [[1.0, np.nan]]}, "not_finite"),
        ({"y": np.full((1, 100), np.inf, "float16")}, "not_finite"),
        ({"y": [[1, None]]}, "not_finite"),
        ({"y": [{"boxes": [{"score": np.nan}]}]}, "not_finite"),
        ({"y": ["nan"]}, "not_finite"),
        ({"y": [[]]}, "wrong_rows"),
        ({"y": np.zeros((1, 0))}, "wrong_rows"),
        ({"y": [None], "z": [""]}, "wrong_rows"),
        ({"boxes": [[]], "count": [0]}, None),
        ({"y": [[1e308, 1e308]], "note": [None], "words": [["nan", None]]}, None),
        ({"y": np.full((1, 100), 60_000, "float16"), "id": [10**400]}, None),
    ],
)
def test_without_a_truth_a_reply_must_be_finite_and_hold_something(outputs, kind):
    found = None
    try:
        Checker(Reference([], Tolerance(1e-3)), rows=1).check(0, outputs)
    except Fault as fault:
        found = fault.kind
    assert found == kind


def test_a_json_reply_is_called_sound_only_if_the_full_check_agrees():
    generator, sound = random.Random(0), 0

    def value(depth):
        if depth and generator.random() < 0.5:
            items = [value(depth - 1) for _ in range(generator.randrange(3))]
            return generator.choice([items, items, dict(zip("ab", items, strict=False))])
        return generator.choice([0, 1.5, False, "", "cat", "NaN", None, float("nan"), [], {}])

    reference = Reference([], Tolerance(1e-3))
    for _ in range(3000):
        outputs = plain.decode(json.dumps(value(3)).encode())
        if type(outputs) is SoundOutputs:
            sound += 1
            assert not reference.problems(0, answers_in(outputs)[0]), outputs
            assert not reference.lacks_content(outputs), outputs
    assert 500 < sound < 2000


@pytest.mark.parametrize(
    ("row", "truth", "right"),
    [
        (501, 500, False),
        (501.0, 500, False),
        ([501, 0.9], [500, 0.9], False),
        ({"a": [[7, 501]]}, {"a": [[7, 500]]}, False),
        (np.array([501], "int32"), [500.0], False),
        (501.0, 500.0, True),
        (501.5, 500, True),
        ([500, 901.0], [500, 900.0], True),
    ],
)
def test_integers_are_equal_or_wrong_in_both_tasks(row, truth, right):
    assert (problem(row, truth, 1e-3, 0.01) == "") == right
    checker = Checker(Reference([{"y": truth}], Tolerance(1e-3, 0.01)), rows=1)
    with nullcontext() if right else pytest.raises(Fault, match="integers must be equal"):
        checker.check(0, {"y": [row]})


def test_a_cosine_is_that_of_the_definition_and_zeros_have_none():
    rule = Tolerance(1e-3, cosine=0.95)
    assert difference_of([3.0, 4.0], [4.0, 3.0], rule).cosine == pytest.approx(24 / 25)
    assert "cosine of 0.8 " in difference_of([0.0, 1e200], [3.0, 4.0], rule).problem
    assert "all zeros" in difference_of([0.0, 0.0], [3.0, 4.0], rule).problem
    assert "integers" in difference_of([500, 901], [500, 900], Tolerance(1, cosine=0.9)).problem
    assert "off by 1" in difference_of(2.0, 1.0, rule).problem


def ranked(*pairs):
    return [{"index": index, "relevance_score": score} for index, score in pairs]


@pytest.mark.parametrize(
    ("row", "truth", "right"),
    [
        ([5, 9, 1, 0], [0.4, 0.3, 0.2, 0.1], True),
        ([9, 1, 5, 0], [0.4, 0.3, 0.2, 0.1], False),
        ([9, 1, 5, 0], [0.4, 0.2, 0.2, 0.1], True),
        ([1, 9, 5, 0], [0.4, 0.2, 0.2, 0.1], False),
        ([0, 0, 0, 0], [0.4, 0.3, 0.2, 0.1], False),
        ([9, 5, 1], [0.4, 0.3, 0.2, 0.1], False),
        (ranked((1, 9), (2, 8), (0, 1)), [0.1, 0.3, 0.4], True),
        (ranked((1, 9), (2, 8), (0, 1)), ranked((2, 0.4), (1, 0.3), (0, 0.1)), True),
        (ranked((2, 9), (0, 8), (1, 1)), ranked((2, 0.4), (1, 0.3), (0, 0.1)), False),
        (ranked((2, 9), (2, 8), (0, 1)), ranked((2, 0.4), (1, 0.3), (0, 0.1)), False),
        (ranked((0, 1), (2, 8), (1, 9)), ranked((2, 0.4), (1, 0.3), (0, 0.1)), False),
        (ranked((2, 9), (1, 8)), ranked((2, 0.4), (1, 0.3), (0, 0.1)), False),
    ],
)
def test_topk_asks_for_the_same_best_in_any_order(row, truth, right):
    assert (problem(row, truth, 1e-3, 0, 1, 2) == "") == right


def test_boxes_are_more_than_a_ranking():
    row, truth = ([{"label": "cat", "score": 0.9, "box": [x, 2.0]}] for x in (50.0, 1.0))
    assert "off by 49" in problem(row, truth, 1e-3, 0, 1)


def test_a_path_to_indexes_is_a_ranking_and_not_scores():
    reference = Reference([{"r.*.index": [0, 1, 2]}], Tolerance(1e-3, top1=1))
    assert reference.problems(0, {"r.*.index": [1, 0, 2]})
    assert not reference.problems(0, {"r.*.index": [0, 2, 1]})


@pytest.mark.parametrize(
    ("answer", "words"),
    [
        ({"class_id": np.array([1]), "score": 0.3}, ""),
        ({"logits": [0.1, 0.7, 0.2]}, ""),
        ({"label": "Tabby cat"}, ""),
        ({"tabby_cat": 0.7, "dog": 0.3}, ""),
        ({"result": [{"label": "tabby_cat", "score": 0.7}, {"label": "dog", "score": 0.3}]}, ""),
        ({"logits": [0.7, 0.1, 0.2]}, "says 0, but the label is 1 (tabby_cat)"),
        ({"logits": [0.0, 0.0, 0.0]}, "every class alike"),
        ({"logits": [0.1, np.nan]}, "not finite"),
        ({"label": "tabby_cat", "id": 1}, "use fetch"),
        ({"score": 1.0}, "is no class"),
        ({"top_ids": [1, 0, 7]}, ""),
        ({"top_ids": [0, 9, 1]}, "says 0"),
    ],
)
def test_a_class_is_a_number_a_name_or_the_best_score(answer, words):
    labels = Labels([{"label": 1, "class": "tabby_cat"}], Tolerance(1e-3))
    found = [one.problem for one in labels.problems(0, answer).values()]
    assert [words in one for one in found] == [True] * bool(words)
