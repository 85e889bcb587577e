"""Saves a small sentiment model with seeded weights, and its conf. Runs in Paddle's Python."""

import sys
from pathlib import Path

import paddle
from paddle import static

CONF = """\
feed_var {{ name: "words" alias_name: "words" is_lod_tensor: true feed_type: 0 shape: 1 }}
fetch_var {{ name: "{}" alias_name: "prediction" is_lod_tensor: false fetch_type: 1 shape: 2 }}
"""

folder, tokens = Path(sys.argv[1]), int(sys.argv[2])
paddle.enable_static()
paddle.seed(0)
words = static.data("words", [-1, 1], "int64", lod_level=1)
pooled = static.nn.sequence_pool(static.nn.embedding(words, [tokens, 8]), "sum")
prediction = static.nn.fc(pooled, 2, activation="softmax")
executor = static.Executor(paddle.CPUPlace())
executor.run(static.default_startup_program())
static.save_inference_model(str(folder / "model"), [words], [prediction], executor)
(output,) = static.load_inference_model(str(folder / "model"), executor)[2]
(folder / "serving_server_conf.prototxt").write_text(CONF.format(output.name))
