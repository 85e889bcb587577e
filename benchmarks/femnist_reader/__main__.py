"""femnist_reader beside `json.load`, and its clients at the whole set's size."""

import argparse
import json
import shutil
import statistics
import sys
import tarfile
import time
from pathlib import Path

from benchmarks.femnist_reader import clients
from benchmarks.timing import DATA, in_turns, machine, measure, print_ratios
from runner_tasks.femnist_reader import Femnist
from tests.support import RUNNER

HERE = DATA / "femnist_reader"
FILES, FILE_BYTES = 6, 100e6


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("leaf", nargs="?", type=Path, default=Path("../shared/data/femnist"))
    parser.add_argument("--work", choices=("json", "clients"), help="by default, both")
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    if options.work != "clients":
        _time_json(options.leaf, options.rounds)
    if options.work != "json":
        if not clients.TABLE.exists():
            clients.make_table(options.leaf)
        clients.time_clients(options.rounds)
        shutil.rmtree(clients.OUTPUTS)


def _time_json(real: Path, rounds: int) -> None:
    leaf, archive, scratch = HERE / "leaf", HERE / "leaf.tar.gz", HERE / "scratch"
    if not archive.exists():
        _enlarge(real, leaf, archive)
    files = sorted(leaf.glob("*/*.json"))
    task = [RUNNER, "task=femnist_reader", f"outputs={scratch}"]
    timings = in_turns(
        {
            "json.load": [sys.executable, Path(__file__).with_name("usual.py"), leaf, scratch],
            "runner": [*task, f"data.in={leaf}"],
            "runner, one worker": [*task, f"data.in={leaf}", "workers=1"],
            "runner, from .tar.gz": [*task, f"data.in={archive}"],
        },
        rounds=rounds,
        scratch=scratch,
    )
    megabytes = sum(file.stat().st_size for file in files) / 1e6
    title = f"{len(files)} files, {megabytes:.0f} MB of JSON; {machine()}"
    print_ratios(title, timings, baseline="json.load")

    alone = measure([*task, f"data.in={files[0]}"])
    size = files[0].stat().st_size / 1e6
    print(f"\nLargest process, in times one file of {size:.0f} MB:")
    print(f"  json.load            {timings['json.load'].largest_mb / size:.2f}")
    print(f"  runner, 1 file       {alone.largest_mb / size:.2f}")
    print(
        f"  runner, {len(files)} in a row   {timings['runner, one worker'].largest_mb / size:.2f}"
    )
    _first_sample(files[0], Path(alone.stdout.strip()))


def _first_sample(file: Path, run: Path) -> None:
    start = time.perf_counter()
    json.loads(file.read_bytes())
    parsing = time.perf_counter() - start
    seconds = []
    for _ in range(21):
        start = time.perf_counter()
        next(Femnist(run).train(0, 10, 32, True)())
        seconds.append(time.perf_counter() - start)
    print(f"\nTo a round's first sample; parsing the file takes {parsing:.2f} s:")
    for name, taken in (("a process's first", seconds[0]), ("later", statistics.median(seconds))):
        print(f"  {name:<19}  {taken * 1e3:.2f} ms  {parsing / taken:,.0f}×")


def _enlarge(real: Path, leaf: Path, archive: Path) -> None:
    """Files the size of the whole set's, from the real writers repeated under new names."""
    writers = []
    for path in sorted(real.glob("train/*.json"))[:3]:
        for name, data in json.loads(path.read_bytes())["user_data"].items():
            writers.append((name, len(data["y"]), json.dumps(data)))
    if not writers:
        raise SystemExit(f"{real} has no train/*.json; give a folder of LEAF's FEMNIST files")
    (leaf / "train").mkdir(parents=True, exist_ok=True)
    turn = 0
    for trainer in range(FILES):
        counts, texts, size = {}, [], 0
        while size < FILE_BYTES:
            name, count, text = writers[turn % len(writers)]
            counts[f"{name}_{turn}"] = count
            texts.append(f'"{name}_{turn}": {text}')
            size, turn = size + len(text), turn + 1
        head = json.dumps({"users": [*counts], "num_samples": [*counts.values()]})[:-1]
        path = leaf / f"train/all_data_{trainer}_niid_0_keep_0_train_9.json"
        path.write_text(f'{head}, "user_data": {{{", ".join(texts)}}}}}')
    with tarfile.open(draft := archive.with_suffix(".draft"), "w:gz", compresslevel=6) as tar:
        tar.add(leaf, leaf.name)
    draft.rename(archive)


if __name__ == "__main__":
    main()
