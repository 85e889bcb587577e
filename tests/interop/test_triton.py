"""Both tasks against Triton, over HTTP and gRPC."""

import base64
import hashlib
import json

import numpy as np
import pytest
from onnx import TensorProto, helper, numpy_helper, save
from onnxruntime.quantization import quantize_dynamic

from tests.support.serving import real_servers
from tests.support.serving.verdicts import checks_of, failures, having


def write_classifier(models):
    """Saves a two-layer network for the model `fp32`, and quantises it for `int8`."""
    generator = np.random.default_rng(0)
    weights = [
        numpy_helper.from_array(generator.normal(size=shape).astype("float32") / 8, name)
        for name, shape in {"a": (64, 128), "b": (128, 10)}.items()
    ]
    steps = [("MatMul", "xa", "h"), ("Relu", "h", "r"), ("MatMul", "rb", "y")]
    nodes = [helper.make_node(kind, list(inputs), [output]) for kind, inputs, output in steps]
    x = helper.make_tensor_value_info("x", TensorProto.FLOAT, ["N", 64])
    y = helper.make_tensor_value_info("y", TensorProto.FLOAT, ["N", 10])
    graph, opset = helper.make_graph(nodes, "net", [x], [y], weights), helper.make_opsetid("", 17)
    fp32, int8 = (models / name / "1" / "weights.onnx" for name in ("fp32", "int8"))
    save(helper.make_model(graph, ir_version=8, opset_imports=[opset]), fp32)
    quantize_dynamic(fp32, int8)


@pytest.fixture(scope="module")
def triton(tmp_path_factory):
    server = real_servers.triton(tmp_path_factory.mktemp("triton"))
    write_classifier(server.folder / "models")
    with server.running():
        yield server


@pytest.fixture
def ask(run_task, triton, tmp_path):
    def ask(model, settings, truth=None, task="serving_check"):
        endpoints = [one.replace("linear", model) for one in triton.client["endpoints"]]
        if truth:
            (path := tmp_path / "truth.jsonl").write_text("\n".join(map(json.dumps, truth)))
            settings = settings | {"truth.file": path}
        return run_task(task, triton.client | {"endpoints": endpoints} | settings)

    return ask


def saved(path, array):
    np.save(path, array)
    return {"data.in": path}


def test_dynamic_batching_passes_strictly_and_fp16_is_told_from_fp32(ask, triton):
    truth = {"truth.file": triton.folder / "truth.jsonl", "strict": True}
    record = ask("linear", truth)
    assert (record.metrics["passed"], record.metrics["max_abs_error"]) == (7, 0), record.error
    assert "only FP16's precision" in ask("half", truth).error
    assert failures(ask("half", truth | {"rtol": 1e-3, "concurrency": 1})) == {}


def test_bf16_goes_both_ways(ask, tmp_path):
    x = [[1, -2.5, 2**100], [1 + 2**-7, 1 + 2**-9, 0]]
    truth = [{"y": [1, -2.5, 2.0**100]}, {"y": [1 + 2**-7, 1, 0]}]
    settings = saved(tmp_path / "x.npy", np.array(x, "float32")) | {"concurrency": 1}
    assert failures(ask("echo", settings | {"tolerance": 0}, truth)) == {}


def test_bytes_that_are_no_text_go_both_ways_under_the_models_own_input_name(ask, tmp_path):
    folder = real_servers.write_images(tmp_path / "images")
    files = [path.read_bytes() for path in sorted(folder.iterdir())]
    truth = [
        {"md5": base64.b64encode(hashlib.md5(file).digest()).decode(), "size": len(file)}
        for file in files
    ]
    assert failures(ask("digest", {"data.in": folder, "concurrency": 1}, truth)) == {}


def test_a_model_without_a_batch_axis_takes_one_sample_a_request(ask):
    samples = {"data.in": None, "data.samples": [{"x": [[1, 2, 3], [4, 5, 6]]}, {"x": [[7, 8, 9]]}]}
    record = ask("whole", samples | {"concurrency": 1}, [{"y": [5, 7, 9]}, {"y": [7, 8, 9]}])
    assert [name.rpartition(", ")[2] for name in having("passed", record)] == [
        "truth",
        *["batch 1"] * 2,
    ]
    assert not [name for name in checks_of(record) if "batch 4" in name]
    assert (
        "has no batch axis" in ask("whole", samples | {"batch_size": 2}, task="serving_bench").error
    )


def test_large_tensors_under_load_are_held_against_their_truth(ask, tmp_path):
    pixels = np.random.default_rng(0).random((8, 3, 224, 224), "float32")
    pixels *= np.arange(1, 9, dtype="float32")[:, None, None, None]
    truth = [{"y": row} for row in pixels.mean(axis=(2, 3)).tolist()]
    load = {"batch_size": 4, "threads": 2, "requests": 20, "warmup": 0}
    record = ask("mean", saved(tmp_path / "pixels.npy", pixels) | load, truth, "serving_bench")
    assert (record.status, record.metrics["requests"]) == ("succeeded", 20), record.error


def test_an_onnx_model_agrees_with_its_file_and_its_int8_version_only_by_top1(
    ask, triton, tmp_path
):
    x = np.random.default_rng(1).normal(size=(100, 64)).astype("float32")
    settings = saved(tmp_path / "x.npy", x)
    settings["truth.model"] = str(triton.folder / "models/fp32/1/weights.onnx")
    assert failures(ask("fp32", settings | {"concurrency": 1})) == {}
    assert len(failures(ask("int8", settings))) == 4
    record = ask("int8", settings | {"top1": 0.9})
    assert failures(record) == {}
    assert 0.9 <= record.metrics["top1"] <= 1
