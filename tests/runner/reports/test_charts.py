import math
import random
from xml.etree import ElementTree

import pytest

from runner.reports import charts
from runner.reports.axes import axis_of
from runner.reports.steps import step_graph, step_rows
from runner.reports.thinning import ThinnedCurve
from tests.support.records import write_pipeline


def parsed(chart):
    return ElementTree.fromstring(f"<div>{chart}</div>")


@pytest.mark.parametrize("seed", range(20))
def test_thinning_keeps_every_spike_and_both_ends_however_the_points_arrive(seed):
    draw = random.Random(seed)
    ys = [draw.random() for _ in range(draw.randint(2000, 6000))]
    spikes = {
        x + draw.randrange(100): draw.choice([-9.0, 9.0]) for x in range(0, len(ys) - 99, 400)
    }
    ys = [spikes.get(x, y) for x, y in enumerate(ys)]
    curve, start = ThinnedCurve(50), 0
    while start < len(ys):
        end = start + draw.randint(1, 1500)
        curve.extend(range(len(ys))[start:end], ys[start:end])
        start = end
    kept = dict(zip(*curve.points(), strict=True))
    assert {0, *spikes, len(ys) - 1} <= kept.keys()
    assert 50 <= len(kept) <= 102 and list(kept) == sorted(kept)
    assert all(ys[x] == y for x, y in kept.items())


def test_a_short_curve_is_whole_but_for_what_is_not_finite():
    curve = ThinnedCurve(50)
    curve.extend([1, 2, 3, 4], [5, math.nan, 7, -math.inf])
    assert (curve.points(), curve.not_finite) == (([1, 3], [5, 7]), 2)


def test_an_axis_holds_its_values_and_its_ticks_say_where_they_are():
    draw = random.Random(0)
    for _ in range(2000):
        middle = draw.choice([0, 1, -1]) * 10 ** draw.uniform(-20, 20)
        reach = (abs(middle) or 1) * 10 ** draw.uniform(-15, 3)
        values = [middle + reach * draw.random() for _ in range(draw.randint(1, 3))]
        axis = axis_of(values, log=draw.random() < 0.3)
        assert all(0 <= axis.place(value) <= 1 for value in values)
        assert 2 <= len({words for _, words in axis.ticks}) == len(axis.ticks) <= 9, values
        for place, words in axis.ticks:
            number = float(
                words.translate(str.maketrans({",": "", "k": "e3", "M": "e6", "G": "e9"}))
            )
            assert axis.place(number) == pytest.approx(place, abs=0.01)


def test_a_line_fills_its_chart_and_bars_start_at_zero():
    series = [charts.Series("accuracy", ["a", "b"], [0.91, 0.93])]
    low, high = (
        float(dot.get("cy")) for dot in parsed(charts.lines(series, "", "")).iter("circle")
    )
    assert low - high > 150
    short, tall = (
        float(bar.get("height")) for bar in parsed(charts.bars(series, "", "")).iter("rect")
    )
    assert short / tall == pytest.approx(0.91 / 0.93, abs=0.002)


@pytest.mark.parametrize("draw", [charts.lines, charts.bars])
@pytest.mark.parametrize(
    "values", [[0], [5, 5], [-1.7e308, 1.7e308], [5e-324, 1e-323], [1, 10**40]]
)
@pytest.mark.parametrize("log_x", [False, True])
def test_extreme_values_are_drawn_at_finite_places(draw, values, log_x):
    marks = parsed(draw([charts.Series("", values, values)], "", "", log_x)).findall(".//g/*")[1:]
    places = [
        float(each.get("cy") or each.get("y")) for each in marks if each.tag in ("circle", "rect")
    ]
    assert len(places) == len(values) and all(0 <= place <= 280 for place in places)


def test_the_terminal_draws_which_step_needs_which(tmp_path):
    needs = {"end": "bc", "a": "", "b": "a", "c": "a", "lone": "", "last": ["a", "end"]}
    flow = write_pipeline(tmp_path, "flow/v0001", {k: [None, *v] for k, v in needs.items()})
    assert [f"{graph:6}{name}" for graph, name, *_ in step_rows(flow)] == [
        "●     a",
        "│ ●   lone",
        "├─●   b",
        "├─│─● c",
        "│ ●─╯ end",
        "●─╯   last",
    ]


@pytest.mark.parametrize("seed", range(10))
def test_no_two_steps_overlap_and_each_lies_below_those_that_it_needs(tmp_path, seed):
    draw = random.Random(seed)
    needs = {
        str(n): draw.sample([*map(str, range(n))], min(n, draw.randint(0, 3))) for n in range(15)
    }
    flow = write_pipeline(tmp_path, "flow/v0001", {k: [None, *v] for k, v in needs.items()})
    graph = parsed(step_graph(flow))
    at = {g[0].text: (float(g[1].get("x")), float(g[1].get("y"))) for g in graph.iter("g")}
    assert all(at[need][1] < at[name][1] for name in needs for need in needs[name])
    assert all(
        a == b or a[1] != b[1] or abs(a[0] - b[0]) > 210 for a in at.values() for b in at.values()
    )
    arrows = [path for path in graph.iter("path") if "m" in path.get("d")]
    assert (len(set(at.values())), len(arrows)) == (15, sum(map(len, needs.values())))
