"""A FastAPI service that takes uploads and serves MiniLM: PORT, then the model's folder."""

import hashlib
import sys
from typing import Annotated

import numpy as np
import onnxruntime
import uvicorn
from fastapi import FastAPI, Form, Response, UploadFile
from tokenizers import Tokenizer

app = FastAPI()
tokenizer = Tokenizer.from_file(f"{sys.argv[2]}/tokenizer.json")
tokenizer.enable_padding()
options = onnxruntime.SessionOptions()
options.intra_op_num_threads = 1
models = {
    kind: onnxruntime.InferenceSession(f"{sys.argv[2]}/onnx/{name}.onnx", options)
    for kind, name in {"float": "model", "int8": "model_quantized"}.items()
}


def described(file):
    return [file.filename, file.content_type, hashlib.md5(file.file.read()).hexdigest()]


@app.post("/predict")
def predict(image: UploadFile, top: Annotated[int, Form()] = 1):
    return {"file": described(image), "top": top}


@app.post("/several/")
def several(pages: list[UploadFile], tags: Annotated[list[str], Form()]):
    return {"files": list(map(described, pages)), "tags": tags}


@app.post("/mirror")
def mirror(image: UploadFile):
    return Response(image.file.read(), media_type=image.content_type)


@app.post("/v1/audio/transcriptions")
def transcribe(file: UploadFile, model: Annotated[str, Form()]):
    return {"text": f"{model} heard {file.filename}", "usage": {"seconds": np.random.rand()}}


@app.post("/{kind}/v1/embeddings")
def embed(kind: str, request: dict):
    encoded = tokenizer.encode_batch(request["input"])
    ids, mask = (np.array([getattr(e, key) for e in encoded]) for key in ("ids", "attention_mask"))
    feed = {"input_ids": ids, "attention_mask": mask, "token_type_ids": 0 * ids}
    sums = (models[kind].run(None, feed)[0] * mask[..., None]).sum(1)
    rows = sums / np.linalg.norm(sums, axis=1, keepdims=True)
    return {"data": [{"index": n, "embedding": row.tolist()} for n, row in enumerate(rows)]}


uvicorn.run(app, host="127.0.0.1", port=int(sys.argv[1]), log_level="critical")
