"""The `runner` command. Each subcommand imports what it needs only when it is the one typed."""

import io
import os
import signal
import sys
from collections.abc import Sequence

from runner.errors import Failed, Refused
from runner.scripts.program import is_program
from runner.signals import Signals, signal_of


def main(argv: Sequence[str] | None = None) -> int:
    arguments = list(sys.argv[1:] if argv is None else argv)
    _prepare_streams()
    try:
        with Signals():
            if _starts_runs(arguments):
                from runner.cli.start import start

                return start(arguments)
            from runner.cli.parser import dispatch

            status = dispatch(arguments)
            sys.stdout.flush()
            return status
    except (Refused, Failed) as error:
        from runner.terminal import echo

        echo(f"error: {error}", "red")
        return 2 if isinstance(error, Refused) else 1
    except KeyboardInterrupt as stop:
        return 128 + signal_of(stop)
    except BrokenPipeError:
        # As in `runner ls | head`; Python would complain again when it flushes at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), 1)
        return 128 + signal.SIGPIPE


def _prepare_streams() -> None:
    """Sees to it that a closed stream, or a locale that lacks a letter, stops nothing."""
    for descriptor, name in enumerate(("stdin", "stdout", "stderr")):
        if getattr(sys, name) is None:
            os.dup2(os.open(os.devnull, os.O_RDWR), descriptor)
            os.set_inheritable(descriptor, True)
            setattr(sys, name, os.fdopen(descriptor, "w" if descriptor else "r", closefd=False))
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper) and stream.encoding != "utf-8":
            encoding = "utf-8" if stream.encoding == "ascii" else None  # which it is a part of
            stream.reconfigure(encoding=encoding, errors="backslashreplace")


def _starts_runs(arguments: list[str]) -> bool:
    if not arguments or arguments[0].isalpha() or arguments[0] == "--version":
        return False  # A bare word is a subcommand.
    if {"-h", "--help"} & set(arguments):
        return any(
            each == "--" or each.startswith("task=") or is_program(each) for each in arguments
        )
    first = arguments[0]
    return first.startswith("-") or is_program(first) or any("=" in each for each in arguments)
