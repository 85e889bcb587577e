"""Converts GPT-2 from Hugging Face's files to 8-bit GGUF: their FOLDER, then the FILE to write."""

import json
import sys
from pathlib import Path

import numpy as np
from gguf import (
    MODEL_ARCH,
    GGMLQuantizationType,
    GGUFWriter,
    TokenType,
    get_tensor_name_map,
    quantize,
)

folder = Path(sys.argv[1])
config, ids = (json.loads((folder / f"{name}.json").read_text()) for name in ("config", "vocab"))

writer = GGUFWriter(sys.argv[2], "gpt2")
writer.add_block_count(config["n_layer"])
writer.add_head_count(config["n_head"])
writer.add_context_length(config["n_positions"])
writer.add_embedding_length(config["n_embd"])
writer.add_feed_forward_length(4 * config["n_embd"])
writer.add_layer_norm_eps(config["layer_norm_epsilon"])

tokens, end = sorted(ids, key=ids.get), config["eos_token_id"]
writer.add_tokenizer_model("gpt2")
writer.add_tokenizer_pre("gpt-2")
writer.add_token_list(tokens)
writer.add_token_types([TokenType.CONTROL if ids[t] == end else TokenType.NORMAL for t in tokens])
writer.add_token_merges((folder / "merges.txt").read_text().splitlines()[1:])
writer.add_bos_token_id(end)
writer.add_eos_token_id(end)

stored = np.memmap(folder / "model.safetensors", mode="r")
start = 8 + int.from_bytes(stored[:8], "little")
names = get_tensor_name_map(MODEL_ARCH.GPT2, config["n_layer"])
for name, place in json.loads(bytes(stored[8:start])).items():
    if name == "__metadata__" or name.endswith(".attn.bias"):  # The latter is only a mask.
        continue
    values = stored[start:][slice(*place["data_offsets"])].view(np.float32).reshape(place["shape"])
    kind = None
    if values.ndim == 2 and name != "wpe.weight":
        kind = GGMLQuantizationType.Q8_0
        # GPT-2 keeps its layers' weights transposed.
        values = quantize(np.ascontiguousarray(values.T if name.startswith("h.") else values), kind)
    renamed = names.get_name(name, try_suffixes=[".weight", ".bias"])
    writer.add_tensor(renamed, np.array(values), raw_dtype=kind)
writer.write_header_to_file()
writer.write_kv_data_to_file()
writer.write_tensors_to_file()
