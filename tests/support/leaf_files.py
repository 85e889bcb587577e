"""Small LEAF files, and what `json.load` reads from any."""

import io
import json

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from PIL import Image


def leaf(counts, seed=0):
    """`counts` gives each writer's number of samples."""
    rng = np.random.default_rng(seed)
    data = {
        name: {
            "x": (np.minimum(rng.integers(0, 900, (count, 784)), 255) / 255).tolist(),
            "y": rng.integers(0, 62, count).tolist(),
        }
        for name, count in counts.items()
    }
    return {"users": list(counts), "num_samples": list(counts.values()), "user_data": data}


def save(root, split, trainer, document, spelling="_niid_0_keep_0"):
    path = root / split / f"all_data_{trainer}{spelling}_{split}_9.json"
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps(document))
    return path


def png(pixels, side=28):
    levels = np.rint(np.reshape(pixels, (-1, side)) * 255).astype(np.uint8)
    Image.fromarray(levels).save(stream := io.BytesIO(), "PNG")
    return stream.getvalue()


def parquet(path, document, change=lambda rows: rows):
    """The document's samples in the shape of `flwrlabs/femnist`."""
    rows = [
        {"image": {"bytes": png(x), "path": None}, "writer_id": name, "hsf_id": 0, "character": y}
        for name in document["users"]
        for x, y in zip(*map(document["user_data"][name].get, "xy"), strict=True)
    ]
    pq.write_table(pa.Table.from_pylist(change(rows)), path, row_group_size=100)
    return path


def oracle(path):
    """Each writer's samples, in the order of `users`."""
    with path.open() as file:
        document = json.load(file)
    data = document["user_data"]
    return {
        name: plain(zip(np.array(data[name]["x"], np.float32), data[name]["y"], strict=True))
        for name in document["users"]
    }


def plain(samples):
    return [(x.tobytes(), int(y)) for x, y in samples]
