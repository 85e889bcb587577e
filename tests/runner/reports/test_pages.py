import shutil
from contextlib import contextmanager
from pathlib import Path

import pytest
from playwright.sync_api import sync_playwright

from runner import Chart, Config, Output, Table, Task
from runner.reports.exhibits import exhibits_of

HOSTILE = "</td><img src=//x onerror=alert(1)>$\\frac$"


@pytest.fixture
def open_page():
    """Opens a file at a phone's width, and holds it to no error, no request and no overflow."""
    if not (chromium := shutil.which("chromium")):
        pytest.skip("needs chromium")

    @contextmanager
    def opened(file):
        with sync_playwright() as playwright:
            # Whatever the browser itself wants from the network, no name resolves.
            flags = ["--host-resolver-rules=MAP * ~NOTFOUND", "--disable-quic"]
            browser = playwright.chromium.launch(executable_path=chromium, args=flags)
            page, events = browser.new_page(viewport={"width": 375, "height": 700}), []
            for event in ("console", "pageerror", "dialog", "request"):
                page.on(event, lambda what: events.append(getattr(what, "url", what)))
            page.goto(file.as_uri())
            yield page
            assert page.evaluate("document.documentElement.scrollWidth") <= 375
            assert [each for each in events if not str(each).startswith("data:")] == [file.as_uri()]

    return opened


def sweep_report(cli, *arguments):
    return Path(cli("-m", "task=score", *arguments).stdout.splitlines()[-1], "report.html")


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
    with open_page(sweep_report(cli, "x=1.5,3", f"note=a,{HOSTILE}")) as page:
        assert HOSTILE in page.inner_text("table")
        assert page.get_by_text("score by x and note").is_visible()
        assert page.locator("svg").first.text_content().count("7.75") >= 2


def test_a_run_shows_what_its_task_declared(cli, run_task, open_page):
    run = run_task("score", {"note": HOSTILE}).path
    before = sorted(run.iterdir())
    with open_page(Path(cli("report", run).stdout.strip())) as page:
        assert "loss (nats)" in page.locator("svg").text_content()
        assert page.locator("table").nth(1).locator("td").all_inner_texts() == [HOSTILE, "5"]
    assert sorted(run.iterdir()) == before


def exhibit(run_task, name, text, view):
    def write(settings, run):
        run.output("it").write_text(text)

    (found,) = exhibits_of(
        run_task(Task("t", write, Config, outputs={"it": Output(name, show=[view])}))
    )
    return found


@pytest.mark.parametrize(
    ("name", "text", "key"),
    [
        ("a.csv", "\ufeffa,b\r\n1,x\r\n\r\n", None),
        ("a.jsonl", '{"a": 1, "b": "x"}\n\n', None),
        ("a.json", '{"all": [{"a": 1, "b": "x"}]}', "all"),
    ],
)
def test_rows_come_from_csv_json_lines_or_json(run_task, name, text, key):
    found = exhibit(run_task, name, text, Table(rows=key))
    assert (found.header, found.rows) == (["a", "b"], [["1", "x"]])


def test_a_long_table_is_cut_and_says_so(run_task):
    found = exhibit(run_task, "a.jsonl", '{"a": 1}\n' * 1200, Table())
    assert (len(found.rows), found.note) == (200, "And 1,000 more.")


@pytest.mark.parametrize("text", ["{broken", "[1]", '{"x": 1, "y": "high"}', '{"y": 1}'])
def test_an_output_that_cannot_be_drawn_costs_only_its_own_card(run_task, text):
    assert "can't be shown" in exhibit(run_task, "a.jsonl", text, Chart("x", ["y"], "", "")).note
