"""Writes each task's keys between `<!-- keys: TASK -->` and `<!-- /keys -->` in the docs.

`<!-- keys: every task -->` gets the keys that all tasks share.
"""

import re
from pathlib import Path

from runner import Config, Task
from runner.cli.tasks import describe_task, key_rows
from runner.plugins.registry import Plugins

PAGES = sorted(Path(__file__).parent.glob("*.md"))

_TABLE = re.compile(r"(<!-- keys: (.+?) -->\n).*?(<!-- /keys -->)", re.DOTALL)


def filled(page: str) -> str:
    return _TABLE.sub(lambda match: match[1] + _table(match[2]) + match[3], page)


def _table(name: str) -> str:
    own = name != "every task"
    task = Plugins.load().find(name) if own else Plugins.load().including(Task("bare", "", Config))
    rows = [("key", "default", "meaning"), ("---", "---", "---")]
    for key, default, meaning in key_rows(describe_task(task), own):
        shown = default if default in ("required", "") else f"`{default}`"
        rows.append((f"`{key}`", shown, meaning))
    lines = (" | ".join(cell.replace("|", r"\|") for cell in row) for row in rows)
    return "".join(f"| {line} |\n" for line in lines)


if __name__ == "__main__":
    for page in PAGES:
        page.write_text(filled(page.read_text()))
