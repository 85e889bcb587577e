from pathlib import Path

import network
import numpy as np
import shapes


def evaluate(ckpt: Path, data: Path | None = None) -> dict[str, float]:
    """Returns the accuracy on the pictures that were kept out of training."""
    pixels, labels = shapes.load(data, test=True)
    return {"accuracy": np.mean(network.predict(np.load(ckpt), pixels) == labels)}
