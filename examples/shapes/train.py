"""An ordinary Hydra app. Only the curves come from runner, and `python train.py` works too."""

from pathlib import Path

import hydra
import network
import numpy as np
import shapes
from hydra.core.hydra_config import HydraConfig
from omegaconf import DictConfig

from runner import log_metrics


@hydra.main(config_path="conf", config_name="config", version_base="1.3")
def main(cfg: DictConfig) -> dict[str, float]:
    pixels, labels = shapes.load(cfg.data, test=False)
    checkpoint = Path(HydraConfig.get().runtime.output_dir, "model.npz")
    weights, done = network.initial(pixels.shape[1], cfg.model.width, 3, cfg.seed), 0
    if checkpoint.exists():  # as it does after `runner resume`
        weights = dict(np.load(checkpoint))
        done = int(weights.pop("epochs"))

    for epoch in range(done, cfg.epochs):
        order = np.random.default_rng([cfg.seed, epoch]).permutation(len(labels))
        batches = np.array_split(order, len(order) // 32)
        loss = np.mean([network.step(weights, pixels[b], labels[b], cfg.optim.lr) for b in batches])
        log_metrics({"loss": loss}, step=epoch)
        np.savez(draft := checkpoint.with_name("draft.npz"), **weights, epochs=epoch + 1)
        draft.replace(checkpoint)
    return {"accuracy": np.mean(network.predict(weights, pixels) == labels)}


if __name__ == "__main__":
    main()
