"""tritonclient in threads: PROTOCOL ADDRESS FILE THREADS SECONDS. Prints its replies a second."""

import sys
import time
from concurrent.futures import ThreadPoolExecutor
from importlib import import_module

import numpy as np

protocol, address, file, threads, seconds = sys.argv[1:]
triton, batch = import_module(f"tritonclient.{protocol}"), np.load(file)


def work(_: int) -> float:
    client, pixels = (
        triton.InferenceServerClient(address),
        triton.InferInput("pixels", batch.shape, "FP32"),
    )
    pixels.set_data_from_numpy(batch)
    client.infer("mean", [pixels])
    good, start = 0, time.monotonic()
    while time.monotonic() < start + float(seconds):
        good += len(client.infer("mean", [pixels]).as_numpy("y")) == len(batch)
    return good / (time.monotonic() - start)


with ThreadPoolExecutor(int(threads)) as pool:
    print(sum(pool.map(work, range(int(threads)))))
