import base64
import math
import re
import shutil
from contextlib import contextmanager
from pathlib import Path

import pytest

from runner import Chart, Table
from runner.cli import main
from runner.reports.cards import output_cards, picture_cards
from runner.reports.comparison import Comparison
from runner.reports.curves import curve_cards
from tests.support.browser import chromium
from tests.support.records import code, write_pipeline, write_run

HOSTILE = '</td></title></svg>"><img src=//x onerror=alert(1)>$\\frac$'
PICTURE = (
    '<svg xmlns="http://www.w3.org/2000/svg" width="9" height="9"><script>alert(1)</script></svg>'
)


@pytest.fixture(scope="module")
def browser():
    if not shutil.which("chromium"):
        pytest.skip("needs chromium")
    with chromium() as launched:
        yield launched


@pytest.fixture
def open_page(browser):
    """Opens a file, and demands no error, no request, and no overflow on a desk or a phone."""

    @contextmanager
    def opened(file):
        with browser.new_page(viewport={"width": 1280, "height": 800}) as page:
            events = []
            for event in ("console", "pageerror", "dialog", "request"):
                page.on(event, lambda what: events.append(getattr(what, "url", what)))
            page.goto(file.as_uri())
            yield page
            for width in (1280, 375):
                page.set_viewport_size({"width": width, "height": 700})
                assert page.evaluate("document.documentElement.scrollWidth") <= width
            assert [each for each in events if not str(each).startswith("data:")] == [file.as_uri()]

    return opened


@pytest.fixture
def report(tmp_path, capfd):
    def write(*runs):
        assert main(["report", *runs, "--outputs", str(tmp_path)]) == 0
        return Path(capfd.readouterr().out.splitlines()[-1])

    return write


def sweep_report(cli, *arguments):
    return Path(cli("-m", "task=score", *arguments).stdout.splitlines()[-1], "report.html")


def trainings(outputs, count):
    """Writes runs whose loss falls with their number, and returns their names."""
    return [
        write_run(
            outputs,
            f"train/v{n:04}",
            settings={"lr": n / 1000, "note": HOSTILE * (n == 2), "epochs": 3},
            metrics={"loss": 1 / n, HOSTILE: n},
            logged=[{"step": step, "loss": 1 / n + 1 / step, HOSTILE: n} for step in range(1, 200)],
            reads=["train/v0001"] * (n == 2),
            code=code("a"),
        ).name
        for n in range(1, count + 1)
    ]


def test_a_sweep_of_one_key_has_a_sortable_table_and_labelled_charts(cli, open_page):
    with open_page(sweep_report(cli, "x=10,2,7,3", "fail_at=7")) as page:

        def xs():
            return page.locator("td[data-value]:first-child").all_inner_texts()

        page.get_by_role("button", name="score").click()
        assert xs() == ["10", "2", "3", "7"]
        page.get_by_role("button", name="score").click()
        assert xs() == ["3", "2", "10", "7"]
        page.get_by_role("button", name="x").click()
        assert xs() == ["2", "3", "7", "10"]
        assert page.locator("tr.best td").first.inner_text() == "3"
        by_x, _, trade_off = page.locator("svg").all_text_contents()
        assert "score (points)" in by_x
        assert "score (points)" in trade_off and "cost (coins)" in trade_off
        assert "x is 7" in page.inner_text("body")


def test_a_sweep_of_two_keys_has_a_heat_map_and_its_text_stays_text(cli, open_page):
    with open_page(sweep_report(cli, "x=1.5,3", f"note=a,'{HOSTILE}'")) as page:
        assert HOSTILE in page.inner_text("table")
        assert page.get_by_text("score by x and note").is_visible()
        assert page.locator("svg").first.text_content().count("7.75") >= 2


def test_a_run_shows_what_its_task_declared(cli, run_task, open_page):
    run = run_task("score", {"note": HOSTILE}).path
    before = sorted(run.iterdir())
    with open_page(Path(cli("report", run).stdout.strip())) as page:
        assert "loss (nats)" in page.locator("svg").text_content()
        titles = page.locator("h2").all_inner_texts()
        assert titles[:3] == ["loss (nats) by step", "Curve", "Count by note"]
        assert page.locator("table").nth(1).locator("td").all_inner_texts() == [HOSTILE, "5"]
    assert sorted(run.iterdir()) == before


@pytest.mark.slow
@pytest.mark.parametrize("count", [2, 200])
def test_several_runs_are_overlaid_with_a_legend_of_what_differs(
    tmp_path, report, open_page, count
):
    with open_page(report(*trainings(tmp_path, count))) as page:
        header = page.locator("thead th").all_inner_texts()
        assert header == ["run", "status", "lr", "note", "loss", HOSTILE]
        card = page.locator("section", has=page.get_by_role("heading", name="loss by step"))
        legend = card.locator(".legend li").all_inner_texts()
        assert (len(legend), legend[1]) == (count, f"v0002 lr=0.002 note={HOSTILE}")
        card.locator(".legend li").first.hover()
        assert (card.locator(".line").count(), card.locator("g.faded").count()) == (
            count,
            count - 1,
        )
        page.get_by_role("button", name="loss").click()
        assert page.locator("tbody td").first.inner_text() == f"train/v{count:04}"


@pytest.mark.slow
@pytest.mark.parametrize("count", [2, 200])
def test_the_page_of_all_runs_sorts_filters_and_links_lineage(tmp_path, report, open_page, count):
    trainings(tmp_path, count)
    write_run(tmp_path, "shards/v0001", status="failed")
    (tmp_path / "train/prod").symlink_to("v0002")
    with open_page(report()) as page:
        shown = page.locator("tbody tr:visible td:first-child")
        page.get_by_role("button", name="loss").click()
        page.get_by_role("button", name="loss").click()
        assert shown.all_inner_texts() == [
            "shards/v0001",
            *(f"train/v{n + 1:04}" for n in range(count)),
        ]
        page.get_by_label("Filter").fill("PROD aaaaaaa succeeded")
        assert shown.all_inner_texts() == ["train/v0002"]
        page.get_by_role("link", name="train/v0001").click()
        assert page.locator("tr:target td").first.inner_text() == "train/v0001"
        assert shown.count() == count + 1


@pytest.mark.slow
def test_a_pipeline_shows_its_steps_their_curves_and_its_requirements(tmp_path, report, open_page):
    first, second = trainings(tmp_path, 2)
    missed = {"text": f"{HOSTILE}>1", "value": 0.5, "bound": 1, "met": False}
    steps = {"a": [first], "b": [second, "a"], "<b>": [None, "a", "b"]}
    flow = write_pipeline(
        tmp_path, "flow/v0001", steps, metrics={"b.loss": 0.5}, requirements=[missed]
    )
    (flow.path / "files").mkdir()
    (flow.path / "files/<i>.svg").write_text(PICTURE)
    with open_page(report(flow.name)) as page:
        assert [
            box.locator("text").all_text_contents() for box in page.locator(".steps g").all()
        ] == [
            ["a", "succeeded · reused", first],
            ["b", "succeeded · 2.5 s", second, "loss=0.5"],
            ["<b>", "skipped", ""],
        ]
        assert "b.loss by step" in page.locator("h2").all_inner_texts()
        assert f"{HOSTILE}>1\tnot met\tthe value is 0.5" in page.inner_text("table")
        assert page.get_by_alt_text("<i>.svg").evaluate("image => image.naturalWidth") == 9


def test_a_curve_that_diverged_says_so_and_one_value_is_no_curve(tmp_path):
    logged = [{"step": 1, "loss": 2}, {"step": 2, "loss": math.nan, "final": 1}]
    run = write_run(tmp_path, "t/v0001", logged=logged)
    (card,) = curve_cards([("", run)])
    assert (card.title, card.note) == ("loss by step", "NaN or infinite, and not drawn: 1.")


def test_a_resumed_run_draws_the_last_value_of_each_step(tmp_path):
    logged = [{"step": step, "loss": n} for n, step in enumerate([10, 11, 12, 11, 12, 13])]
    (card,) = curve_cards(
        [("", write_run(tmp_path, "t/v0002", logged=logged, resumed_from="t/v0001"))]
    )
    assert re.findall(r"<title>(\d+: \d+)<", card.chart) == ["10: 0", "11: 3", "12: 4", "13: 5"]


def test_a_legend_names_the_keys_of_the_task_and_not_those_that_only_steer_runner(tmp_path):
    keys = ("objective", "runner.objective", "jobs")
    runs = [write_run(tmp_path, f"t/v000{n}", settings=dict.fromkeys(keys, n)) for n in (1, 2)]
    assert Comparison.of(runs).label(1) == "v0002 objective=2"


def test_many_pictures_are_sampled_to_the_last_and_none_comes_from_outside(tmp_path):
    run = write_run(tmp_path, "t/v0001")
    (files := run.path / "files").mkdir()
    for number in range(1, 101):
        (files / f"epoch{number}.PNG").write_text(str(number))
    (tmp_path / "private.png").write_text("private")
    (files / "a.png").symlink_to(tmp_path / "private.png")
    (card,) = picture_cards(run)
    numbers = [int(base64.b64decode(url.partition(",")[2])) for url in card.pictures.values()]
    assert (numbers, numbers[-1], card.note) == (sorted(numbers), 100, "23 of 101 are shown.")


def card_of(outputs, name, text, view):
    show = [{"view": type(view).__name__, **vars(view)}]
    output = {"path": name, "description": "", "files": 1, "size": 1, "checksum": "", "show": show}
    run = write_run(outputs, "t/v0001", outputs={"it": output})
    (run.path / name).write_text(text)
    (card,) = output_cards(run)
    return card


def test_a_declared_chart_keeps_a_spike_in_a_long_file(tmp_path):
    text = "x,y\n" + "".join(f"{x},{700 if x == 4321 else 1}\n" for x in range(9000))
    chart = card_of(tmp_path, "a.csv", text, Chart("x", ["y"], "", "")).chart
    assert ">600</text>" in chart and len(chart) < 20_000


@pytest.mark.parametrize(
    ("name", "text", "key"),
    [
        ("a.csv", "\ufeffa,b\r\n1,x\r\n\r\n", None),
        ("a.jsonl", '{"a": 1, "b": "x"}\n\n', None),
        ("a.json", '{"all": [{"a": 1, "b": "x"}]}', "all"),
    ],
)
def test_rows_come_from_csv_json_lines_or_json(tmp_path, name, text, key):
    found = card_of(tmp_path, name, text, Table(rows=key))
    assert (found.header, found.rows) == (["a", "b"], [["1", "x"]])


def test_a_long_table_is_cut_and_says_so(tmp_path):
    found = card_of(tmp_path, "a.jsonl", '{"a": 1}\n' * 1200, Table())
    assert (len(found.rows), found.note) == (200, "And 1,000 more.")


@pytest.mark.parametrize("text", ["{broken", "[1]", '{"x": 1, "y": "high"}', '{"y": 1}'])
def test_an_output_that_cannot_be_drawn_costs_only_its_own_card(tmp_path, text):
    assert "can't be shown" in card_of(tmp_path, "a.jsonl", text, Chart("x", ["y"], "", "")).note
