import json
import os
import re
import shutil
import subprocess
import sys
from contextlib import contextmanager, suppress

import pytest
from playwright.sync_api import Error, expect

from runner import Record
from runner.storage.notes import set_note
from tests.support import ROOT, RUNNER
from tests.support.browser import LivePage, chromium
from tests.support.records import write_run
from tests.support.watching import wait_until

pytestmark = pytest.mark.slow
HOSTILE = "</td><img src=x onerror=alert(1)><b>&amp;\"'%{x}"
# It logs up to the step that the file `upto` names, and ends at a negative one.
TRAINING = """
import argparse, pathlib, time
from runner import log_metrics

parser = argparse.ArgumentParser()
parser.add_argument("--lr", type=float, default=1)
lr, step, gate = parser.parse_args().lr, 0, pathlib.Path("upto")
while (upto := int(gate.read_text() or 0) if lr != 3 else 5 if step < 5 else -1) >= 0:
    for step in range(step + 1, upto + 1):
        log_metrics({"loss": lr / step}, step=step)
        print("did step", step, flush=True)
    time.sleep(0.05)
"""


@pytest.fixture(scope="module")
def browser():
    if not shutil.which("chromium"):
        pytest.skip("needs chromium")
    expect.set_options(timeout=60_000)
    with chromium() as launched:
        yield launched


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    with LivePage(tmp_path_factory.mktemp("ui") / "outputs") as page:
        yield page


@pytest.fixture(scope="module")
def context(browser):
    with browser.new_context(viewport={"width": 800, "height": 900}) as shared:
        shared.set_default_timeout(60_000)
        yield shared


@pytest.fixture
def page(context):
    """Demands no fault of a script, no request to another host, and no overflow at 800 pixels."""
    with context.new_page() as page:
        faults = []
        page.on("pageerror", lambda error: faults.append(error))
        page.on("console", lambda said: "Failed to load" in said.text or faults.append(said.text))
        page.on("request", lambda r: r.url.startswith("http://127.0.0.1:") or faults.append(r.url))
        page.on("dialog", lambda box: box.accept() if box.type == "confirm" else faults.append(box))
        yield page
        assert page.evaluate("document.documentElement.scrollWidth") <= 800
        assert faults == []


@pytest.fixture
def training(site, tmp_path):
    """Starts `runner` on the training, in the shared root."""
    (tmp_path / "fit.py").write_text(TRAINING)
    (gate := tmp_path / "upto").write_text("0")

    @contextmanager
    def started(*words):
        command = [RUNNER, f"outputs={site.outputs}", *words]
        variables = os.environ | {"RUNNER_PYTHON": sys.executable}
        with subprocess.Popen(command, cwd=tmp_path, env=variables) as process:
            try:
                yield process, lambda step: gate.write_text(str(step))
            finally:
                gate.write_text("-1")

    return started


def drawn(page, condition, chart="loss"):
    """Waits until the chart's `lines`, its `band` and its `layout` meet a condition."""
    script = f"""() => {{
        const plot = document.getElementById({f"chart-{chart}"!r})?.querySelector(".plot");
        if (!plot?.querySelector(".trace[data-key]")) return false;
        const lines = plot.data.filter((trace) => trace.uid.startsWith("line"));
        const [band, layout] = [plot.data.find((trace) => trace.fill), plot.layout];
        return Boolean({condition});
    }}"""
    wait_until(lambda: page.evaluate(script))


def drag_across(page, start, end):
    (plot := page.locator("#chart-loss .nsewdrag")).scroll_into_view_if_needed()
    box = plot.bounding_box()
    page.mouse.move(box["x"] + start * box["width"], y := box["y"] + box["height"] / 2)
    page.mouse.down()
    page.mouse.move(box["x"] + end * box["width"], y, steps=4)
    page.mouse.up()


def test_a_live_run_grows_and_takes_nothing_from_its_watcher(site, page, training):
    page.goto(site.url())
    with training("name=watched", "fit.py") as (process, go_to):
        page.get_by_role("link", name="watched/v0001").click()
        go_to(100)
        drawn(page, "lines[0].x.length === 100 && lines[0].y[3] === 0.25")
        drag_across(page, 0.2, 0.4)
        drawn(page, "lines[0].x.length < 30")
        zoom = page.evaluate("document.querySelector('#chart-loss .plot').layout.xaxis.range")
        expect(page.locator("#chart-Memory")).to_be_attached()  # With it the page can scroll.
        page.get_by_text("Note", exact=True).click()
        page.get_by_label("Note").press_sequentially("half a th")
        assert page.evaluate("scrollTo(0, 60), scrollY") == 60

        with page.expect_response(re.compile("/lines.*name=loss")):
            go_to(200)
        expect(page.locator(".tile b")).to_have_text("0.005")
        expect(page.locator(".log")).to_contain_text("did step 200")
        drawn(page, f"String(layout.xaxis.range) === String({zoom}) && lines[0].x.length < 30")
        assert page.evaluate("scrollY") == 60
        page.keyboard.type("ought")
        page.get_by_role("button", name="Save the note").click()
        expect(page.locator("#note")).to_have_text("half a thought")
        page.get_by_role("button", name="Reset zoom").click()
        drawn(page, "lines[0].x.length === 200")

        usage = site.outputs / "watched/v0001/.usage.jsonl"
        wait_until(lambda: '"reached.loss": 200' in usage.read_text())
        page.get_by_label("Horizontal axis").select_option("time")
        drawn(page, "layout.xaxis.title.text === 'seconds' && plot.dataset.note === ''")

        page.get_by_role("link", name="Log", exact=True).click()
        size = page.locator(".pager .quiet").inner_text()  # which waits for the tab to open
        page.get_by_text("did step 199").select_text()
        go_to(300)
        expect(page.locator(".pager .quiet")).not_to_have_text(size)
        assert page.evaluate("String(getSelection())").strip().endswith("did step 199")
        page.evaluate("getSelection().removeAllRanges()")
        expect(page.get_by_text("did step 300")).to_be_in_viewport()

        page.get_by_text("Tag", exact=True).click()
        page.get_by_label("Tag", exact=True).fill("latest")
        page.keyboard.press("Enter")
        expect(page.locator("#toast")).to_contain_text("a tag can't be `latest`")
        page.get_by_label("Tag", exact=True).fill("prod")
        page.keyboard.press("Enter")
        expect(page.locator("#tag-prod")).to_be_visible()
        assert Record.load(site.outputs / "watched/prod").note == "half a thought"
        page.get_by_label("Remove the tag prod").click()
        expect(page.locator("#tag-prod")).not_to_be_attached()

        page.get_by_role("button", name="Stop").click()
        expect(page.locator("#heading .status")).to_have_text("interrupted")
        assert process.wait(60) == 130


def test_a_zoom_stays_when_new_curves_put_the_charts_under_headings(site, page):
    run = write_run(site.outputs, "regrouped/v0001", logged=[{"loss": n} for n in range(101)])
    page.goto(site.url("/runs/regrouped/v0001"))
    drawn(page, "lines[0].x.length === 101")
    page.locator("#chart-loss .plot").press("+")
    drawn(page, "lines[0].x.length < 70")
    with (run.path / "metrics.jsonl").open("a") as curves:
        curves.write((json.dumps({f"val/{n}": n for n in range(6)}) + "\n") * 2)
    expect(page.get_by_role("heading", name="Other curves")).to_be_visible()
    drawn(page, "lines.length")
    assert page.locator("#chart-loss .plot").evaluate("(plot) => plot.data[0].x.length") < 70


def test_a_server_that_stops_answering_says_so(site, page):
    page.clock.install()
    page.goto(site.url())
    held = []
    page.route(f"{site.origin}/", lambda route: held.append(route))  # as a stalled tunnel does
    wait_until(lambda: page.evaluate("true") and held)
    page.clock.fast_forward(15_000)
    expect(page.get_by_role("alert")).to_contain_text("hasn't answered")
    page.unroute(f"{site.origin}/")
    with suppress(Error):  # Playwright may have let it go already.
        held[0].continue_()
    expect(page.get_by_role("alert")).to_be_hidden()


def test_a_run_that_is_killed_damaged_or_pruned_says_so(site, page, training):
    run = site.outputs / "doomed/v0001"
    with training("name=doomed", "fit.py") as (process, go_to):
        go_to(3)
        page.goto(site.url("/runs/doomed/v0001"))
        drawn(page, "lines[0].x.length === 3")
        process.kill()
    expect(page.locator("#error")).to_contain_text("It was killed")
    record = (run / "run.json").read_text()
    (run / "run.json").write_text("{")
    expect(page.get_by_role("alert")).to_contain_text("is damaged")
    (run / "run.json").write_text(record)
    expect(page.get_by_role("alert")).to_be_hidden()
    subprocess.run([RUNNER, "prune", "--yes", run, "--outputs", site.outputs], check=True)
    expect(page.get_by_role("alert")).to_contain_text("it may have been pruned")
    drawn(page, "lines[0].x.length === 3")


def test_a_server_that_has_gone_says_so_and_bookmarks_outlive_it(page, context, tmp_path):
    write_run(tmp_path, "train/v0001")
    with LivePage(tmp_path) as first:
        page.goto(f"{first.origin}/runs/train/v0001")
        expect(page.get_by_text("needs its token")).to_be_visible()
        page.goto(first.url())
        expect(page).to_have_url(f"{first.origin}/")
        page.goto(f"{first.origin}/runs/train/v0001")
        expect(page.locator("h1")).to_have_text("train/v0001")
    expect(page.get_by_role("alert")).to_contain_text("The server has gone")
    with LivePage(tmp_path, first.port) as second, context.new_page() as other:
        expect(page.get_by_role("alert")).to_contain_text("Open the address")
        other.goto(second.url())
        expect(page.get_by_role("alert")).to_be_hidden()


def test_runs_are_filtered_chosen_and_compared_by_keyboard(site, page):
    for number, (lr, seed) in enumerate([(1, 0), (1, 1), (2, 0), (9, 0)], 1):
        logged = [{"step": n, "loss": lr + seed + n % 2, "acc": 1} for n in range(5000)]
        fields = {"settings": {"lr": lr, "seed": seed, "same": 7}, "metrics": {"loss": lr + seed}}
        write_run(site.outputs, f"keys/v{number:04}", logged=logged, **fields)
    page.goto(site.url("/?task=keys"))
    page.get_by_text("Columns", exact=True).press("Enter")
    page.get_by_label("same").press("Space")
    expect(page.locator("thead")).to_contain_text("same")
    page.keyboard.press("Escape")
    page.keyboard.type("/lr=<3\n")
    expect(page.locator("#why")).to_contain_text("can't read")
    page.get_by_label("Filter").fill("lr<3")
    page.keyboard.press("Enter")
    expect(page.locator("#why")).to_have_text("3 runs")
    page.get_by_title("Sort by loss").press("Enter")
    expect(page.locator("tbody th").first).to_have_text("keys/v0001")
    page.keyboard.type("jxjxjxc")

    drawn(page, "lines.length === 3 && lines[0].x.length < 2000")
    drawn(page, "lines.length === 3", "acc")
    colours = "(all) => all.map((each) => getComputedStyle(each).%s)"
    swatches = [
        page.locator(f"tr[id='keys/v000{n}'] .swatch").evaluate_all(colours % "color")[0]
        for n in (1, 2, 3)
    ]
    assert len({*swatches}) == 3
    assert page.locator(".js-line").evaluate_all(colours % "stroke") == swatches * 2
    for _ in range(4):
        page.locator("#chart-loss .plot").press("+")
    drawn(page, "lines[0].x.length > 300 && lines[0].x.every((x, n) => x === lines[0].x[0] + n)")
    page.locator("#chart-loss .nsewdrag").hover()
    expect(page.locator("#tooltip")).to_contain_text("v0003 lr=2 seed=0")

    page.locator("#chart-loss .nsewdrag").dblclick(force=True)
    drawn(page, "lines[0].x.at(-1) === 4999 && lines[0].x[0] === 0")

    page.get_by_label("Seeds as a band").check()
    page.get_by_label("Log scale").check()
    page.get_by_label("Smoothing").fill("0.99")
    is_set = "layout.yaxis.type === 'log' && band && Math.abs(lines[0].y.at(-1) - 2) < 0.01"
    drawn(page, f"lines.length === 2 && {is_set}")
    page.reload()
    drawn(page, f"lines.length === 2 && {is_set}")
    page.go_back()
    expect(page.get_by_label("Filter")).to_have_value("lr<3")
    expect(page.locator("#chosen span")).to_have_text("3 chosen")


def test_a_sweeps_ranking_fills_and_it_can_be_stopped(site, page, training):
    with training("-m", "objective=min:loss", "fit.py", "--lr", "3,1") as (process, go_to):
        go_to(5)
        page.goto(site.url())
        page.get_by_role("link", name="sweeps/v0001").click()
        expect(page.locator("#point-0")).to_contain_text("0.6")
        expect(page.locator("#point-1")).to_contain_text("running")
        drawn(page, "lines.length === 2")
        for plot in page.locator("#plots svg").all():
            expect(plot.locator("a title")).to_have_text(["lr=3"])
        page.get_by_role("button", name="Stop").click()
        expect(page.locator("#heading .status")).to_have_text("interrupted")
        assert process.wait(60) == 130
    page.locator("#plots circle").click()
    expect(page.locator("h1")).to_have_text("fit/v0001")


def test_a_pipeline_shows_each_steps_state_and_why_it_ran(site, page, training, tmp_path):
    steps = (
        f"a: {{command: 'true'}}, b: {{command: '{sys.executable} fit.py', name: b, needs: [a]}}"
    )
    (tmp_path / "flow.yaml").write_text(f"steps: {{{steps}}}")
    with training("flow.yaml") as (_, go_to):
        go_to(2)
        page.goto(site.url("/runs/flow/v0001"))
        expect(page.locator(".steps .running")).to_contain_text("b/v0001")
        expect(page.locator("#step-b")).to_contain_text("it has no earlier run")
        drawn(page, "lines[0].y[1] === 0.5", "b.loss")
    expect(page.locator(".steps .succeeded")).to_have_count(2)
    page.locator(".steps a").last.click()
    expect(page.locator("h1")).to_have_text("b/v0001")


def test_a_tasks_own_views_are_shown_in_the_dark_too(site, page):
    shutil.copytree(ROOT / "tests/stored/format-1/wds_resize", site.outputs / "wds_resize")
    page.goto(site.url("/runs/wds_resize/v0001"))
    expect(page.locator("#outputs")).to_contain_text("Count by reason")
    expect(page.locator("#outputs img")).not_to_have_js_property("naturalWidth", 0)
    page.emulate_media(color_scheme="dark")
    expect(page.locator("body")).to_have_css("background-color", "rgb(14, 17, 22)")
    page.get_by_label("Switch between light and dark").click()
    expect(page.locator("body")).to_have_css("background-color", "rgb(247, 248, 250)")


def test_the_styles_have_no_unknown_property_value_or_variable(page):
    text = "".join(file.read_text() for file in (ROOT / "src/runner/ui/static").glob("*.css"))
    declared = re.findall(r"^ +([\w-]+):\s([^;{}]+?)(?: !important)?;", text, re.MULTILINE)
    assert len(declared) == text.count(";\n")
    assert page.evaluate("(all) => all.filter((each) => !CSS.supports(...each))", declared) == []
    assert {*re.findall(r"var\(([\w-]+)", text)} <= {name for name, _ in declared}


def test_names_notes_settings_logs_and_file_names_stay_text(site, page):
    name = HOSTILE.replace("/", "")
    for number in (1, 2):
        texts = {"settings": {HOSTILE: f"{number}{HOSTILE}\ud800"}, "metrics": {HOSTILE: 1}}
        texts |= {"error": HOSTILE, "command": [HOSTILE], "logged": [{HOSTILE: 1}, {HOSTILE: 2}]}
        run = write_run(site.outputs, f"{name}/v000{number}", **texts)
    set_note(run.path, HOSTILE)
    (run.path / "run.log").write_text(HOSTILE)
    (run.path / "files").mkdir()
    picture = '<svg xmlns="http://www.w3.org/2000/svg" width="9" height="9" onload="alert(1)"/>'
    (run.path / "files" / f"{name}\udcff.svg").write_text(picture)

    def shows_text(selector, text=HOSTILE):
        expect(page.locator(selector).first).to_contain_text(text)
        expect(page.locator("img[src=x], #tooltip span *, main b:has-text('%{x}')")).to_have_count(
            0
        )

    page.goto(site.url())
    page.locator("#tasks").get_by_text(name).click()
    expect(page.locator("#why")).to_have_text("2 runs")
    shows_text("thead")
    page.get_by_label("Choose all").check()
    page.locator("#chosen a").click()
    page.locator(".nsewdrag").hover(position={"x": 30, "y": 30})
    shows_text("#tooltip")
    page.get_by_role("link", name=re.compile("v0002$")).click()
    for selector in ("#note", "#error", ".log", ".tile", ".charts h3"):
        shows_text(selector)
    expect(page.locator("figure img")).to_have_js_property("naturalWidth", 9)
    page.get_by_role("link", name="Details").click()
    shows_text("#tab-details .changed")
    page.get_by_role("link", name="Files").click()
    page.get_by_role("link", name="files/").click()
    shows_text("#folder table", name)
