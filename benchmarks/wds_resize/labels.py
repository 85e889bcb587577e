"""Holds our labels against torchvision's and `datasets`' on random datasets, and exits 1 if not.

python -m benchmarks.wds_resize.labels FOLDER
"""

import os
import random
import sys
from pathlib import Path
from typing import Any

from PIL import Image

from runner import Input
from runner_tasks.datasets.index import Indexer
from runner_tasks.datasets.layouts import open_dataset
from runner_tasks.datasets.refs import read

NAMES = ("ant", "Bee", "cat 2", "cat 10", "_x", "é", "n01", "Zebra", "bus", "a.b")
ROUNDS = 10


def ours(source: Path, **keys: Any) -> dict[bytes, int]:
    index = Indexer(open_dataset(Input(source), **keys)).build()
    return {read(item.image): item.label for item in index}


def write(root: Path, rng: random.Random) -> None:
    """Writes `train/` with every class, and `val/` with some."""
    names = rng.sample(NAMES, rng.randint(3, len(NAMES)))
    for number, name in enumerate([*names, *rng.sample(names, 2)]):
        (folder := root / ("train" if number < len(names) else "val") / name).mkdir(parents=True)
        Image.new("L", (8, 8), number).save(folder / f"{number}.png")


def main(folder: str) -> None:
    os.environ.update(HF_HOME=f"{folder}/cache", HF_HUB_OFFLINE="1", HF_DATASETS_OFFLINE="1")
    import datasets
    from torchvision.datasets import ImageFolder

    datasets.disable_progress_bars()
    agreed = []
    for seed in range(ROUNDS):
        write(root := Path(folder, f"set{seed}"), random.Random(seed))
        splits = datasets.load_dataset("imagefolder", data_dir=str(root))
        (hub := Path(folder, f"hub{seed}")).mkdir()
        for split, dataset in splits.cast_column("image", datasets.Image(decode=False)).items():
            theirs = {Path(row["image"]["path"]).read_bytes(): row["label"] for row in dataset}
            embedded = dataset.with_format("arrow").map(
                datasets.table.embed_table_storage, batched=True
            )
            embedded.to_parquet(hub / f"{split}-00000-of-00001.parquet")
            agreed += [ours(root, split=split) == theirs, ours(hub, split=split) == theirs]
        (root / "train/an empty class").mkdir()
        samples = ImageFolder(root / "train", allow_empty=True).samples
        agreed.append(ours(root / "train") == {Path(p).read_bytes(): label for p, label in samples})
    print(
        f"\nOur labels agree with torchvision and datasets in {sum(agreed)} of {len(agreed)} reads"
    )
    sys.exit(not all(agreed))


if __name__ == "__main__":
    main(*sys.argv[1:])
