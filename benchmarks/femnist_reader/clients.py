"""Parquet of the whole set's size: converting it, partitioning it and reading its clients."""

import io
import json
import statistics
import time
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from PIL import Image

from benchmarks.timing import DATA, in_turns, machine, measure, print_ratios
from runner_tasks.femnist_reader import Femnist
from tests.support import RUNNER

TABLE, OUTPUTS = DATA / "femnist_reader/femnist.parquet", DATA / "femnist_reader/outputs"
SAMPLES, CLIENTS = 800_000, 3_500


def make_table(real: Path) -> None:
    """Repeats the real characters under new writers' names, in the shape of flwrlabs/femnist."""
    images, labels = [], []
    for path in sorted(real.glob("train/*.json"))[:3]:
        for writer in json.loads(path.read_bytes())["user_data"].values():
            labels += writer["y"]
            for levels in np.rint(np.reshape(writer["x"], (-1, 28, 28)) * 255).astype(np.uint8):
                Image.fromarray(levels).save(png := io.BytesIO(), "PNG")
                images.append({"bytes": png.getvalue(), "path": ""})
    rows = np.arange(SAMPLES)
    table = pa.table({"image": images, "character": labels}).take(rows % len(labels))
    table = table.append_column("writer_id", [[f"f{n:04}" for n in rows * CLIENTS // SAMPLES]])
    TABLE.parent.mkdir(parents=True, exist_ok=True)
    pq.write_table(table, TABLE, row_group_size=100, use_dictionary=False)


def time_clients(rounds: int) -> None:
    task = [RUNNER, "task=femnist_reader", f"data.in={TABLE}", f"outputs={OUTPUTS}"]
    timings = {"converting": measure([*task, "reuse=false"])}
    schemes = ("writer", "iid", "dirichlet")
    timings |= in_turns({name: [*task, f"partition={name}"] for name in schemes}, rounds=rounds)
    title = f"{SAMPLES:,} samples from Parquet, among {CLIENTS:,} clients; {machine()}"
    print_ratios(title, timings, baseline="converting")
    print("\nOne client's arrays, in ms")
    for name in schemes:
        data, taken = Femnist(timings[name].stdout.strip()), []
        for client in range(CLIENTS):
            start = time.perf_counter()
            data.client(client)
            taken.append(1e3 * (time.perf_counter() - start))
        later = f"median {statistics.median(taken):.2f}, 99% under {np.percentile(taken, 99):.2f}"
        print(f"  {name:<9}  first {taken[0]:.2f}, {later}")
