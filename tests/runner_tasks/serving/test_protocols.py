"""What healthy servers send and expect, beyond the plain tensors of the mock server."""

import base64
import json

import numpy as np
import pytest

from runner_tasks.serving import Fault, Model
from runner_tasks.serving.protocols import general, kserve, pipeline, plain
from runner_tasks.serving.replies import read_reply
from runner_tasks.serving.scheme import Variable
from runner_tasks.serving.tensors import from_bfloat16, infer_inputs, to_bfloat16

JPEG = b"\xff\xd8\xff"


def model_of(batch, **more):
    return Model("m", infer_inputs(batch), **more)


def printed(rows, **values):
    body = json.dumps({"key": list(values), "value": list(map(str, values.values()))})
    return read_reply(pipeline.decode_http, body.encode(), rows, Model())


def general_reply(*models, rows=2, **model):
    outputs = [{"tensor": [{"alias_name": "y", "elem_type": 1} | one]} for one in models]
    body = general.MESSAGES["Response"](outputs=outputs).SerializeToString()
    found = read_reply(general.decode_protobuf, body, rows, Model(**model))
    return {name: [row.ravel().tolist() for row in rows] for name, rows in found.items()}


@pytest.mark.parametrize(
    ("pattern", "keys"), [("{name}_{i}", ["image_0", "image_1"]), ("{i}", ["0", "1"])]
)
def test_a_pipeline_gets_a_key_and_base64_for_each_image(pattern, keys):
    batch = [{"image": JPEG}, {"image": b"other"}]
    body = pipeline.encode_http(model_of(batch, batch_keys=pattern), batch).body
    assert json.loads(body) == {"key": keys, "value": ["/9j/", "b3RoZXI="]}


def test_two_inputs_cant_share_their_keys():
    batch = [{"a": "1", "b": "2"}]
    with pytest.raises(ValueError, match=r"needs \{name\}"):
        pipeline.encode_http(model_of(batch, batch_keys="{i}"), batch)


def test_the_printed_replies_of_paddles_examples_have_a_row_for_each_image():
    assert printed(2, label=["daisy", "rose"]) == {"label": ["daisy", "rose"]}
    words = [[("word", 0.99), [[1.0, 2.0]]]]
    assert printed(2, result=[words, []]) == {"result": [[[["word", 0.99], [[1, 2]]]], []]}
    boxes = [{"category_id": 0, "bbox": [1.5, 2.0]}, {"category_id": 4, "bbox": [3.0, 4.0]}]
    assert printed(1, bbox_result=boxes) == {"bbox_result": [boxes]}


@pytest.mark.parametrize("shape", [[4, 1], [2, 2], [2, 1], []])
@pytest.mark.parametrize("fetch", [(), ("y",), ("y", "y.lod")])
def test_rows_are_cut_at_the_lod_though_the_steps_divide_by_the_batch(shape, fetch):
    tensor = {"shape": shape, "lod": [0, 1, 4], "float_data": [1, 2, 3, 4]}
    assert general_reply(tensor, fetch=fetch) == {"y": [[1], [2, 3, 4]]}


@pytest.mark.parametrize("fetch", [(), ("y",)])
def test_an_ensembles_outputs_of_one_name_are_kept_apart(fetch):
    first = {"shape": [3, 1], "lod": [0, 1, 3], "float_data": [1, 2, 3]}
    second = {"shape": [2, 1], "float_data": [4, 5]}
    assert general_reply(first, second, fetch=fetch) == {"y#1": [[1], [2, 3]], "y#2": [[4], [5]]}


@pytest.mark.parametrize(
    ("dtype", "code", "content"),
    [("uint8", 7, b"\1\2"), ("int8", 8, b"\1\2"), ("float16", 5, b"\0\x3c\0\x40")],
)
def test_the_general_service_gets_small_types_as_their_bytes(dtype, code, content):
    model, batch = Model(inputs={"x": Variable("x", "x", dtype)}), [{"x": [1, 2]}]
    (tensor,) = (
        general.MESSAGES["Request"].FromString(general.encode_protobuf(model, batch).body).tensor
    )
    assert (tensor.elem_type, tensor.tensor_content) == (code, content)
    (tensor,) = json.loads(general.encode_json(model, batch).body)["tensor"]
    assert base64.b64decode(tensor["tensor_content"]) == content


@pytest.mark.parametrize("path", ["team/v2/models/m", "team/v2/models/m/infer"])
def test_a_kserve_path_behind_a_gateway_is_kept(path):
    batch = [{"x": 1}]
    assert (
        kserve.encode_http(Model(path, infer_inputs(batch)), batch).route
        == "/team/v2/models/m/infer"
    )


def test_bfloat16_is_rounded_as_ml_dtypes_rounds_it():
    ml_dtypes = pytest.importorskip("ml_dtypes")
    values = np.random.default_rng(0).normal(size=5000).astype("float32")
    values[:3] = 1 + 2**-8, 1 + 3 * 2**-8, np.nan
    expected = values.astype(ml_dtypes.bfloat16).astype("float32")
    np.testing.assert_array_equal(from_bfloat16(to_bfloat16(values)), expected)


def test_a_json_service_gets_the_line_with_the_parameters_and_bytes_as_base64():
    sample = {"image": JPEG, "x": np.eye(2), "options": {"a": 1, "b": 2}}
    request = plain.encode_json(Model("predict", parameters={"options": {"b": 3}}), [sample])
    assert request.route == "/predict"
    assert json.loads(request.body) == {
        "image": "/9j/",
        "x": [[1, 0], [0, 1]],
        "options": {"a": 1, "b": 3},
    }


@pytest.mark.parametrize(
    ("body", "outputs"),
    [
        (b'{"label": "a;b", "error": null}', {"label": ["a;b"], "error": [None]}),
        (b"[1, 2]", {"result": [[1, 2]]}),
        (b"3", {"result": [3]}),
    ],
)
def test_a_json_replys_keys_are_its_outputs(body, outputs):
    assert read_reply(plain.decode, body, 1, Model()) == outputs


@pytest.mark.parametrize(
    ("body", "words"),
    [
        (b"<html>", "it is not JSON"),
        (b'{"error": "no model"}', "no model"),
        (b"[" * 10**5, "unread"),
    ],
    ids=["html", "error", "deep"],
)
def test_a_bad_json_reply_is_a_fault(body, words):
    with pytest.raises(Fault, match=words):
        read_reply(plain.decode, body, 1, Model())
