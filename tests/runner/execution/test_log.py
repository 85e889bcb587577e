import random

import pytest

from runner.execution.log import Screen

UP, CLEAR = "\x1b[1A", "\x1b[2K"


def logged(text, generator=None):
    screen, final = Screen(), ""
    while text:
        size = generator.randint(1, 7) if generator else len(text)
        final, text = final + screen.feed(text[:size]), text[size:]
    return final + screen.flush()


@pytest.mark.parametrize(
    ("printed", "lines"),
    [
        ("one\n\ntwo", "one\n\ntwo\n"),
        ("one\r\ntwo\r\n", "one\ntwo\n"),
        ("\r 1%\r 50%\r100%\ndone\n", "100%\ndone\n"),
        ("1%\r2%\r", "2%\n"),
        ("\x1b[31mred\x1b[0m\n", "red\n"),
    ],
)
def test_the_log_has_what_would_stay_on_the_screen(printed, lines):
    generator = random.Random(0)
    assert {logged(printed), *(logged(printed, generator) for _ in range(50))} == {lines}


def test_bars_of_several_lines_leave_their_last_state_and_what_was_printed_above():
    frames = ["note\n" * (n == 500) + f"epoch {n}\nbatch {n}" for n in range(1000)]
    lines = logged(f"\r{CLEAR}{UP}{CLEAR}".join(frames), random.Random(1)).splitlines()
    assert (lines[-3:], len(lines) <= 4) == (["note", "epoch 999", "batch 999"], True)


def test_an_endless_line_is_not_kept_in_memory():
    screen = Screen()
    assert sum(len(screen.feed("x" * 1000)) for _ in range(1000)) > 900_000
