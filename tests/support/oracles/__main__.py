"""Runs an oracle that forks: python -m tests.support.oracles NAME COUNT FOLDER

The names are stale, twice, crashes and transfers.
"""

import sys
from pathlib import Path

from tests.support.oracles.crashes import run_crashes
from tests.support.oracles.forks import preload, start_with_observer
from tests.support.oracles.histories import run_histories
from tests.support.oracles.transfers import kill_transfers

if __name__ == "__main__":
    name, numbers, folder = sys.argv[1], range(int(sys.argv[2])), Path(sys.argv[3]).resolve()
    if name == "transfers":
        print(kill_transfers(numbers, folder))
        sys.exit()
    start_with_observer("tests.support.oracles")
    if name == "crashes":
        run_crashes(numbers, folder)
    else:
        preload()
        run_histories(name, numbers, folder)
