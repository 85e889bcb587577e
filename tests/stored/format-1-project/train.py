import os
from pathlib import Path

import hydra

from runner import log_metrics


@hydra.main(config_path=".", config_name="config", version_base="1.3")
def main(cfg):
    saved = Path(os.environ["RUNNER_FILES"], "epoch.txt")
    for epoch in range(int(saved.read_text()) if saved.exists() else 0, cfg.epochs):
        if str(epoch) == os.environ.get("CRASH_AT"):
            raise RuntimeError("out of memory")
        log_metrics({"loss": cfg.lr / (epoch + 1)}, step=epoch)
        saved.write_text(str(epoch + 1))
    return {"accuracy": 1 - cfg.lr}


main()
