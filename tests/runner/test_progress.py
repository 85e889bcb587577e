import os
import pty
import re
from contextlib import suppress


def test_a_terminal_shows_the_rate_and_the_time_left(cli, monkeypatch):
    monkeypatch.setenv("TERM", "xterm")
    ours, theirs = pty.openpty()
    slow = "data.in=pipe:sleep 0.3; echo {1..6}"
    process = cli.start("task=shout", slow, "workers=1", stderr=theirs)
    os.close(theirs)
    shown = b""
    with suppress(OSError), os.fdopen(ours, "rb", buffering=0) as terminal:
        while chunk := terminal.read(4096):
            shown += chunk
    assert process.wait() == 0
    assert re.search(rb"\d+ items, [\d.]+/s.*\d+(\.\d)? s left", shown)
