import json
import math
import random
from dataclasses import replace

import pytest

from runner import Refused
from runner.storage.columns import Tail
from runner.ui import lines
from runner.ui.curves import Curve, Curves, CurvesFile
from runner.ui.legend import legend_of
from runner.ui.log import excerpt_of
from runner.ui.sweep_plots import Dimension
from runner.ui.table import conditions_in
from tests.support.records import write_run

ALL = (-math.inf, math.inf)


def curve(xs, ys):
    made = Curve()
    made.extend(list(xs), list(ys))
    return made


@pytest.mark.parametrize("seed", range(10))
def test_thinning_keeps_the_extremes_and_zooming_brings_every_point(seed):
    draw = random.Random(seed)
    ys = [draw.gauss(0, 1) for _ in range(draw.randrange(500, 5000))]
    long, start = curve(range(len(ys)), ys), draw.randrange(1, 400)

    xs, kept = lines.thinned(long, ALL, 50)
    assert len(xs) <= 102
    assert kept == [ys[int(x)] for x in xs]
    assert {ys[0], ys[-1], min(ys), max(ys)} <= {*kept}
    assert lines.thinned(long, (start, start + 60), 50)[1] == ys[start - 1 : start + 62]


def test_smoothing_is_the_weighted_mean_of_the_points_so_far():
    ys = [random.Random(n).random() for n in range(400)]
    expected = [
        sum(0.9 ** (n - k) * ys[k] for k in range(n + 1)) / sum(0.9**k for k in range(n + 1))
        for n in range(400)
    ]
    assert list(lines.smoothed(curve(range(400), ys), 0.9).ys) == pytest.approx(expected)


def test_a_band_is_the_median_and_the_range_of_the_curves_that_reach_each_step():
    seeds = [curve([0, 2, 4], [0, 2, 4]), curve([0, 4], [10, 30]), curve([2, 0], [5, 3])]
    assert lines.band(seeds, ALL, 50) == {
        "x": [0, 2, 4],
        "y": [3, 5, 17],
        "low": [0, 2, 4],
        "high": [10, 20, 30],
    }


def test_a_long_band_keeps_a_spike():
    spiked = curve(range(9000), (7 * (step == 4321) for step in range(9000)))
    band = lines.band([spiked, curve(range(9000), [0] * 9000)], ALL, 20)
    assert (max(band["high"]), len(band["x"]) <= 42) == (7, True)


def test_points_are_dated_by_the_samples_or_else_spread_over_the_run():
    logged = curve([0, 10, 20, 30, 40], range(5))
    assert list(lines.by_time(logged, curve([5, 6, 66], [10, 20, 40]), 99).xs) == [4, 5, 6, 36, 66]
    assert list(lines.by_time(logged, None, 8).xs) == [0, 2, 4, 6, 8]
    assert list(lines.by_time(curve([3], [1]), None, 8).xs) == [0]


@pytest.mark.parametrize("seed", range(10))
def test_a_file_that_grows_in_any_pieces_gives_the_same_curve(tmp_path, seed):
    draw, curves = random.Random(seed), Curves()
    run = write_run(tmp_path, "train/v0001", status="running", logged=[])
    source, ys = CurvesFile(run, run.path / run.curves), [draw.random() for _ in range(50)]
    text = "".join(json.dumps({"loss": y}) + "\n" for y in ys)
    for start in range(0, len(text), size := draw.randrange(5, 200)):
        with source.file.open("a") as stream:
            stream.write(text[start : start + size])
        assert curves.counts(source).get("loss", 0) == text[: start + size].count("\n")
    assert curves.curve(source, "loss") == curve(range(50), ys)

    source.file.write_text('{"step": 7, "loss": NaN}\n' * 99 + '{"step": 8, "loss": 1}')
    ended = curves.curve(replace(source, run=replace(run, status="failed")), "loss")
    assert (list(ended.xs), ended.not_finite) == ([8], 99)


def test_a_resumed_run_draws_what_it_logged_last(tmp_path):
    logged = [{"step": step, "loss": n} for n, step in enumerate([0, 1, 2, 1, 2])]
    run = write_run(tmp_path, "train/v0001", logged=logged)
    assert list(Curves().curve(CurvesFile(run, run.path / run.curves, True), "loss").ys) == [
        0,
        3,
        4,
    ]


def test_reading_only_the_end_still_counts_lines_without_a_step(tmp_path):
    (file := tmp_path / "metrics.jsonl").write_text('{"loss": 1}\n' * 50_000)
    steps = [step for each in Tail(file).read(most_bytes=36) if each for step in each["loss"][0]]
    assert steps == [49_997, 49_998, 49_999]


def test_a_scripts_seeds_share_a_band_and_a_run_keeps_its_colour(tmp_path):
    def run(number, lr, seed):
        words = ["fit.py", f"--lr={lr}", f"--seed={seed}"]
        program = {"kind": "script", "words": words, "flags": [], "overrides": [], "options": {}}
        settings = {"lr": lr, "seed": seed}
        return write_run(tmp_path, f"fit/v{number:04}", settings=settings, program=program)

    runs = [run(1, 0.1, 0), run(2, 0.1, 1), run(3, 0.5, 0), run(10, 0.9, 0)]
    labels = [entry.label for entry in legend_of(runs, bands=True)]
    assert labels == ["2 runs lr=0.1", "v0003 lr=0.5", "v0010 lr=0.9"]
    colours = [entry.colour for entry in legend_of(runs)]
    assert len({*colours}) == 4
    assert [legend_of([each])[0].colour for each in runs[:3]] == colours[:3]


@pytest.mark.parametrize(
    "typed",
    [
        "loss<0.3 model==wide",
        "  loss < 0.3 and model == wide ",
        "loss<0.3, model=='wide'",
        "--where 'loss<0.3' --where \"model==wide\"",
    ],
)
def test_a_filter_is_read_as_people_type_it(typed):
    assert conditions_in(typed) == ("loss<0.3", "model==wide")


@pytest.mark.parametrize("typed", ["loss", "loss<", "a=1", "a!=1", "<3", "0<a<1", "a=='b"])
def test_a_filter_that_cannot_be_read_is_refused(typed):
    with pytest.raises(Refused, match=r"can't read|quote"):
        conditions_in(typed)


def test_a_log_reads_as_a_terminal_left_it(tmp_path):
    (log := tmp_path / "run.log").write_bytes(b"\x1b[31mred\x1b[0m\r\n10%\r99%\n\xff\x07")
    assert excerpt_of(log).lines == {0: "red", 14: "99%", 22: "\ufffd\\x07"}
    assert excerpt_of(log, end=22, length=12).lines == {14: "99%"}


def test_a_swept_number_that_no_float_holds_lies_at_the_end_of_its_axis():
    axis = Dimension("n", {0: 1, 1: 10**400}, is_setting=True).axis(0)
    assert (axis.place(1), axis.place(10**400)) == (0, 1)
