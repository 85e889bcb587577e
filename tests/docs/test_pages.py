import re

import pytest

from docs.generated import PAGES, filled
from tests.support import ROOT

TASKS = ["cv_augment", "femnist_reader", "serving_bench", "serving_check", "wds_resize"]


@pytest.mark.parametrize("task", TASKS)
def test_each_task_has_a_page_with_its_keys(task):
    assert f"<!-- keys: {task} -->" in (ROOT / "docs" / f"{task}.md").read_text()


def test_the_generated_tables_are_current():
    stale = [page.name for page in PAGES if filled(page.read_text()) != page.read_text()]
    assert not stale, "run `make docs`"


def test_every_link_leads_somewhere():
    broken = []
    for page in [ROOT / "README.md", *PAGES, *ROOT.glob("examples/*/README.md")]:
        for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
            target = page.parent / path if path else page
            if not target.exists() or (anchor and anchor not in anchors_in(target)):
                broken.append(f"{page.name}: {path}#{anchor}")
    assert not broken


def test_the_readme_lists_every_page():
    readme = (ROOT / "README.md").read_text()
    assert [page.name for page in PAGES if str(page.relative_to(ROOT)) not in readme] == []


def anchors_in(page):
    headings = re.findall(r"^#+ (.+)", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}
