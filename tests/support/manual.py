"""Follows a page of the docs as its reader would."""

import re
from pathlib import Path

from tests.support import ROOT


def text_of(page, section=None):
    text = (ROOT / page).read_text()
    return text.split(f"\n## {section}\n")[1].split("\n## ")[0] if section else text


def blocks(text):
    """Each fenced block's language and code, and the name of the file to save it as, if any."""
    pattern = r"(?:Save\s+this\s+as\s+`([^`]+)`:\n\n)?^```(\w+)\n(.*?)^```"
    found = re.findall(pattern, text, re.DOTALL | re.MULTILINE)
    return [(kind, code, name) for name, kind, code in found]


def save_files(text, folder):
    for _, code, name in blocks(text):
        if name:
            Path(folder, name).parent.mkdir(parents=True, exist_ok=True)
            Path(folder, name).write_text(code)


def follow(text, folder, type_in):
    """Saves the page's files, and types each `$` line. What the page shows must be printed.

    `type_in(command, status)` returns all that a command printed, and checks its exit code.
    """
    save_files(text, folder)
    session = "".join(code for kind, code, _ in blocks(text) if kind == "console")
    typed = re.findall(r"^\$ ((?:.*\\\n)*.*)\n((?:(?!\$ ).*\n)*)", session, re.MULTILINE)
    assert typed
    for command, shown in typed:
        printed = type_in(command, int("\nerror: " in f"\n{shown}"))
        lines = (" ".join(line.split()) for line in printed.splitlines())
        for line in (" ".join(line.split()) for line in shown.splitlines() if line != "..."):
            pattern = ".*".join(map(re.escape, line.split("...")))
            assert any(re.fullmatch(pattern, each) for each in lines), f"{line}\n{printed}"
