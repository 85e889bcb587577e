"""Writes a one-layer llama with random weights. Its text is nonsense, but always ASCII.

Pieces of text after the file's name make it say just those, a token each, whatever it is asked.
"""

import sys

import numpy as np
from gguf import GGUFWriter, TokenType

WIDTH, HIDDEN = 64, 96

letters = [chr(code) for code in range(ord("a"), ord("z") + 1)]
printable = ["▁", *letters, *(f"▁{letter}" for letter in letters)]
kinds = {"<unk>": TokenType.UNKNOWN, "<s>": TokenType.CONTROL, "</s>": TokenType.CONTROL}
kinds |= {f"<0x{code:02X}>": TokenType.BYTE for code in range(256)}
pieces = [piece.replace(" ", "▁") for piece in sys.argv[2:]]
kinds |= dict.fromkeys([*printable, *pieces], TokenType.NORMAL)

shapes = {f"blk.0.attn_{part}": (WIDTH, WIDTH) for part in ("q", "k", "v", "output")}
shapes |= {"blk.0.ffn_gate": (HIDDEN, WIDTH), "blk.0.ffn_up": (HIDDEN, WIDTH)}
shapes |= {"blk.0.ffn_down": (WIDTH, HIDDEN)}
shapes |= dict.fromkeys(("token_embd", "output"), (len(kinds), WIDTH))
generator = np.random.default_rng(1)
tensors = {name: generator.normal(scale=0.25, size=shape) for name, shape in shapes.items()}
tensors["output"] *= 16 * np.isin(list(kinds), printable)[:, None]  # No other token can win.
tensors |= dict.fromkeys(("output_norm", "blk.0.attn_norm", "blk.0.ffn_norm"), np.ones(WIDTH))
if pieces:  # With an idle layer, each token depends only on the one before it.
    tensors |= {name: np.zeros(shape) for name, shape in shapes.items()}
    ids, steps = [list(kinds).index(one) for one in (*pieces, "</s>")], np.eye(WIDTH)
    tensors["token_embd"][:] = steps[0]
    tensors["token_embd"][ids[:-1]] = steps[1 : len(ids)]
    tensors["output"][ids] = 10 * steps[: len(ids)]

writer = GGUFWriter(sys.argv[1], "llama")
writer.add_block_count(1)
writer.add_head_count(2)
writer.add_context_length(4096)
writer.add_embedding_length(WIDTH)
writer.add_feed_forward_length(HIDDEN)
writer.add_layer_norm_rms_eps(1e-6)
writer.add_tokenizer_model("llama")
writer.add_token_list(list(kinds))
writer.add_token_types(list(kinds.values()))
writer.add_token_scores([0.0] * len(kinds))
for name, tensor in tensors.items():
    writer.add_tensor(f"{name}.weight", tensor.astype(np.float32))
writer.write_header_to_file()
writer.write_kv_data_to_file()
writer.write_tensors_to_file()
