"""An ONNX model's own answers, from onnxruntime on the CPU."""

from dataclasses import replace
from pathlib import Path
from typing import Any

from runner import Refused
from runner_tasks.serving.scheme import Sample, Signature, Variable
from runner_tasks.serving.service import Service
from runner_tasks.serving.tensors import stack_all, takes_batches, without_batch_axis
from runner_tasks.serving.truth.reference import Answer

_DTYPES = {"float": "float32", "double": "float64", "string": "str"}


class OnnxModel:
    """Refuses at once a file that is no model, or one whose inputs the samples don't have."""

    def __init__(self, path: Path, service: Service) -> None:
        try:
            import onnxruntime
        except ImportError:
            install = "pip install 'hydra-task-runner[onnx]'"
            raise Refused(f"an ONNX truth.model needs an extra: {install}") from None
        options = onnxruntime.SessionOptions()
        options.log_severity_level = 4  # Its errors are raised too.
        # The server may optimise the graph, so the truth shouldn't share a fault in that.
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
        self._path = path
        try:
            self._session = onnxruntime.InferenceSession(path, options, ["CPUExecutionProvider"])
        except Exception as error:  # onnxruntime's errors have no common class.
            raise Refused(f"truth.model: onnxruntime can't load {path}: {error}") from None
        inputs = tuple(map(_variable, self._session.get_inputs()))
        if batch_axis := takes_batches(inputs, service.samples[0]):
            inputs = tuple(replace(one, shape=one.shape[1:]) for one in inputs)
        self._target = service.targets[0].typed_by(Signature(inputs, batch_axis=batch_axis))
        if (wanted := [one.alias for one in inputs]) != list(self._target.model.inputs):
            raise Refused(
                f"truth.model: {path} takes {', '.join(wanted)}, but the samples have "
                f"{', '.join(service.samples[0])}; use the same names"
            )

    def answer(self, sample: Sample, index: int) -> Answer:
        model = self._target.model
        try:
            feed = {
                one.variable.alias: one.array if model.batch_axis else without_batch_axis(one)
                for one in stack_all(model.inputs, self._target.named([sample]))
            }
            values = self._session.run(None, feed)
        except Exception as error:
            reason = " ".join(str(error).split())
            raise Refused(
                f"truth.model: {self._path} can't take sample {index + 1}: {reason}"
            ) from None
        return {one.name: row for one, row in zip(self._session.get_outputs(), values, strict=True)}


def _variable(node: Any) -> Variable:
    kind = node.type.removeprefix("tensor(").removesuffix(")")
    shape = tuple(size if isinstance(size, int) else -1 for size in node.shape)
    return Variable(node.name, node.name, _DTYPES.get(kind, kind), shape)
