"""Needs Linux, two cores, `make mlserver llama gpt2 peers`, and nginx-light, wrk and hey."""

import argparse
import tempfile
from pathlib import Path

from benchmarks.network import isolate
from benchmarks.serving_bench import fixed, models
from benchmarks.timing import machine


def main() -> None:
    parser, parts = argparse.ArgumentParser(description=__doc__), [*fixed.PARTS, *models.PARTS]
    parser.add_argument("--work", nargs="+", choices=parts, default=parts)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--baseline", help="the `runner` command of another checkout")
    options = parser.parse_args()
    isolate("benchmarks.serving_bench")
    print(f"serving_bench: {machine()}; medians of {options.rounds} rounds")
    for name in options.work:
        with tempfile.TemporaryDirectory() as scratch:
            if name in models.PARTS:
                models.PARTS[name](Path(scratch), options.rounds)
                continue
            with fixed.clients_in(Path(scratch), options.rounds, options.baseline) as clients:
                fixed.PARTS[name](clients)


if __name__ == "__main__":
    main()
