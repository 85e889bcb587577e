"""Lightning with Hydra, in the shape of the common template."""

from hashlib import sha256

import hydra
import lightning
import torch
from hydra.utils import instantiate


@hydra.main(version_base="1.3", config_path="../configs", config_name="train.yaml")
def main(cfg):
    lightning.seed_everything(cfg.seed, workers=True)
    data, model = instantiate(cfg.data), instantiate(cfg.model)
    callbacks = [instantiate(each) for each in cfg.callbacks.values()]
    loggers = [instantiate(each) for each in cfg.get("logger", {}).values()]
    trainer = instantiate(cfg.trainer, callbacks=callbacks, logger=loggers)
    trainer.fit(model, data, ckpt_path=cfg.ckpt_path)

    best = trainer.checkpoint_callback
    weights = torch.nn.utils.parameters_to_vector(model.parameters()).detach().numpy()
    trainer.print(f"weights: {sha256(weights).hexdigest()}\nbest: {best.best_model_path}")
    trainer.print(f"processes: {trainer.world_size}")
    metrics = {**trainer.callback_metrics, "val/loss_best": best.best_model_score}
    return metrics[cfg.optimized_metric].item()


if __name__ == "__main__":
    main()
