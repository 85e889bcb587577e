"""Opens a tab, and tells when it has drawn a chart."""

from playwright.sync_api import Browser, Page

_IS_DRAWN = """([name, lines, points]) => new Promise(function look(done) {
    const plot = document.querySelector(`[id^="chart-${name}"] .plot`);
    const drawn = plot?.querySelectorAll("[class*=traceline][data-key]").length === lines;
    if (drawn && plot.data.at(-1).x.length >= points) done();
    else setTimeout(look, 10, done);
})"""


def new_tab(browser: Browser) -> Page:
    return browser.new_context(viewport={"width": 1400, "height": 1000}).new_page()


def wait_for_lines(tab: Page, chart: str, lines: int, points: int = 1) -> None:
    late = "new Promise((_, fail) => setTimeout(fail, 60_000, 'no chart was drawn'))"
    tab.evaluate(
        f"(wanted) => Promise.race([({_IS_DRAWN})(wanted), {late}])", [chart, lines, points]
    )
