"""The usual conversion: `json.load` each LEAF file, and save it as numpy arrays."""

import json
import sys
from pathlib import Path

import numpy as np


def main(source: Path, destination: Path) -> None:
    for path in sorted(source.glob("*/*.json")):
        with path.open() as file:
            leaf = json.load(file)
        writers = [leaf["user_data"][name] for name in leaf["users"]]
        x = np.concatenate([np.array(writer["x"], np.float32) for writer in writers])
        y = np.concatenate([np.array(writer["y"], np.int64) for writer in writers])
        np.savez(destination / path.stem, x=x, y=y)
        del leaf, writers


if __name__ == "__main__":
    main(Path(sys.argv[1]), Path(sys.argv[2]))
