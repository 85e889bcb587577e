"""The model's own answer to each sample, on the CPU and with no optimisation."""

from __future__ import annotations

import json
import sys
from pathlib import Path
from typing import Any


def predict(predictor: Any, feed: dict[str, Any]) -> dict[str, Any]:
    import numpy as np

    if set(feed) != set(predictor.get_input_names()):
        raise SystemExit(f"the model takes {predictor.get_input_names()}, not {list(feed)}")
    for name, tensor in feed.items():
        handle = predictor.get_input_handle(name)
        handle.copy_from_cpu(np.array(tensor["values"], tensor["dtype"]))
        if tensor["lod"]:
            handle.set_lod([tensor["lod"]])
    predictor.run()
    rows = {}
    for name in predictor.get_output_names():
        handle = predictor.get_output_handle(name)
        rows[name] = handle.copy_to_cpu().tolist()
    return rows


def answer(job: dict[str, Any]) -> dict[str, Any]:
    try:
        from paddle import inference
    except ImportError as error:
        return {"no_paddle": str(error)}
    config = inference.Config(*job["model"])
    config.disable_gpu()
    config.switch_ir_optim(False)
    config.switch_use_feed_fetch_ops(False)
    config.disable_glog_info()
    predictor = inference.create_predictor(config)
    return {"rows": [predict(predictor, feed) for feed in job["feeds"]]}


if __name__ == "__main__":
    Path("answer.json").write_text(json.dumps(answer(json.load(sys.stdin))))
