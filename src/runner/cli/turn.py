"""What a queued command's process becomes when it is first in line. Nobody types it.

runner's own libraries load while it waits, so that it starts as soon as the one before it ends.
"""

import json
import sys
from functools import partial
from importlib import import_module

from runner.cli.rerun import run_here
from runner.cli.start import start
from runner.queue.orders import Orders
from runner.queue.turn import Turn, take_turn
from runner.storage.record import Record
from runner.storage.sweep import Sweep

_NEEDED_SOON = ("scripts.app", "scripts.script", "scripts.function", "execution.lifecycle")


def _run(words: list[str], turn: Turn) -> int:
    if words[0] in ("rerun", "resume"):
        verb, run, *rest = words
        arguments, added = rest[: rest.index("--")], rest[rest.index("--") + 1 :]
        return run_here(Record.load(run), arguments, verb, added, turn=turn)
    earlier = turn.sweep and turn.sweep.resumed_from
    return start(
        words, Sweep.load(turn.queued.path.parents[1] / earlier) if earlier else None, turn
    )


if __name__ == "__main__":
    for name in _NEEDED_SOON:
        import_module(f"runner.{name}")
    take_turn(Orders(**json.loads(sys.argv[1])), sys.argv[2:], partial(_run, sys.argv[2:]))
