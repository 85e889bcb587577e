import json
import random
from decimal import Decimal

import numpy as np
import pytest

from runner import log_metrics
from runner.storage.columns import read_columns
from runner.storage.curves import numbers_in


def test_outside_a_run_nothing_is_logged(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("RUNNER_METRICS", raising=False)
    log_metrics({"loss": 1})
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize(
    ("returned", "expected"),
    [
        (None, ({}, [])),
        (np.array(2.5), ({"result": 2.5}, [])),
        (
            {"a": {"b": np.ones((1, 1)), "c": True}, 3: Decimal("0.5")},
            ({"a.b": 1, "a.c": 1, "3": 0.5}, []),
        ),
        ({"text": "1", "many": np.ones(2), "none": None}, ({}, ["text", "many", "none"])),
    ],
)
def test_anything_with_one_numeric_element_is_a_number(returned, expected):
    assert numbers_in(returned) == expected


def test_a_torn_line_loses_no_other(tmp_path):
    generator, file = random.Random(0), tmp_path / "metrics.jsonl"
    for _ in range(200):
        lines = [json.dumps({"step": n, "loss": n / 2}) + "\n" for n in range(4)]
        torn = generator.randrange(4)
        lines[torn] = lines[torn][: generator.randrange(len(lines[torn]) - 1)]
        file.write_text("".join(lines))
        steps = [n for n in range(4) if n != torn]
        assert list(read_columns(file)) == [{"loss": (steps, [n / 2 for n in steps])}]


def test_lines_as_other_languages_write_them_are_read(tmp_path):
    (file := tmp_path / "metrics.jsonl").write_bytes(
        b'\xef\xbb\xbf{"a": 1}\r\n\r\n{"a": null, "b": {"c": 2}}\n[1]\n{"step": 7.5, "a": Infinity}'
    )
    assert list(read_columns(file)) == [{"a": ([0, 7.5], [1, float("inf")]), "b.c": ([1], [2])}]


def test_no_line_is_lost_and_steps_count_on_between_blocks(tmp_path):
    lines = (json.dumps({"b" if n % 9000 == 0 else "a": n}) + "\n" for n in range(50_000))
    (file := tmp_path / "metrics.jsonl").write_text("".join(lines))
    blocks = list(read_columns(file))
    points = [
        each for block in blocks for pair in block.values() for each in zip(*pair, strict=True)
    ]
    assert len(blocks) > 2 and sorted(points) == [(n, n) for n in range(50_000)]
