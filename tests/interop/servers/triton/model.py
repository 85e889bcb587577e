"""Every model of the tests' Triton. What it computes depends on its name."""

import hashlib
from pathlib import Path

import numpy as np
import triton_python_backend_utils as triton


def digest(files):
    rows = [[hashlib.md5(content).digest()] for (content,) in files]
    return {"md5": np.array(rows, object), "size": np.array([[len(f)] for (f,) in files], "int32")}


FUNCTIONS = {
    "linear": lambda x: {"y": 2 * x + 1},
    "half": lambda x: {"y": 2 * x + 1},
    "whole": lambda x: {"y": x.sum(axis=0)},
    "mean": lambda x: {"y": x.mean(axis=(2, 3))},
    "digest": digest,
}


class TritonPythonModel:
    def initialize(self, arguments):
        self.name = arguments["model_name"]
        self.function = FUNCTIONS.get(self.name)
        if (path := Path(__file__).with_name("weights.onnx")).exists():
            import onnxruntime

            session = onnxruntime.InferenceSession(str(path))
            self.function = lambda x: {"y": session.run(None, {"x": x})[0]}

    def execute(self, requests):
        inputs = [request.inputs()[0] for request in requests]
        if self.name == "echo":  # numpy has no BF16.
            echoes = [triton.Tensor.from_dlpack("y", one.to_dlpack()) for one in inputs]
            return [triton.InferenceResponse([echo]) for echo in echoes]
        arrays = [one.as_numpy() for one in inputs]
        if len(arrays) == 1:
            answers = [self.function(arrays[0])]
        else:
            cuts = np.cumsum([len(array) for array in arrays])[:-1]
            parts = {k: np.split(y, cuts) for k, y in self.function(np.concatenate(arrays)).items()}
            answers = [{k: rows[n] for k, rows in parts.items()} for n in range(len(arrays))]
        return [
            triton.InferenceResponse([triton.Tensor(*pair) for pair in answer.items()])
            for answer in answers
        ]
