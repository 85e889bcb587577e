import io
import json
import random

import numpy as np
import pytest

from runner_tasks.serving import Fault, Model
from runner_tasks.serving.protocols import general, kserve, pipeline
from runner_tasks.serving.registry import schemes_named
from runner_tasks.serving.replies import read_reply
from runner_tasks.serving.tensors import infer_inputs
from tests.support.serving.mock_server import SCHEMES, Mock, linear


def read(outputs, rows, **model):
    return read_reply(lambda _: outputs, b"", rows, Model(**model))


def npy_reply(array):
    np.save(file := io.BytesIO(), array)
    tensor = {"name": "y", "elem_type": 13, "byte_data": file.getvalue()}
    return pipeline.MESSAGES["Response"](tensors=[tensor]).SerializeToString()


def kserve_reply(datatype, data):
    output = {"name": "y", "datatype": datatype, "shape": [len(data)], "data": data}
    body = json.dumps({"outputs": [output]}).encode()
    return read_reply(kserve.decode_http, body, len(data), Model())


@pytest.mark.parametrize("name", SCHEMES)
def test_a_damaged_reply_is_a_fault_or_has_its_rows(name):
    [scheme] = schemes_named(name)
    batch = [{"x": [1.5, 2.0]}, {"x": [3.0, 4.0]}]
    model = Model("model", infer_inputs(batch), ("y",))
    good = Mock(scheme.name, linear).answer(scheme.encode(model, batch).body)
    assert np.array_equal(read_reply(scheme.decode, good, 2, model)["y"], [[4, 5], [7, 9]])
    generator = random.Random(0)
    faults = 0
    for _ in range(1000):
        body, at = bytearray(good), generator.randrange(len(good))
        body[at : at + generator.randrange(4)] = generator.randbytes(generator.randrange(3))
        try:
            assert len(read_reply(scheme.decode, bytes(body), 2, model)["y"]) == 2
        except Fault:
            faults += 1
    assert 500 < faults < 1000
    for end in range(len(good)):
        with pytest.raises(Fault):
            read_reply(scheme.decode, good[:end], 2, model)


def test_sequences_are_cut_at_their_lod():
    assert read({"y": [1, 2, 3], "y.lod": [0, 1, 3]}, 2) == {"y": [[1], [2, 3]]}


@pytest.mark.parametrize("fetch", [(), ("y",)])
def test_one_sequence_of_two_steps_is_not_two_rows(fetch):
    with pytest.raises(Fault, match="2 rows sent, 1 returned"):
        read({"y": [1, 2], "y.lod": [0, 2]}, 2, fetch=fetch)


@pytest.mark.parametrize("lod", [[1, 2, 3], [0, 1, 2], [0, 4, 3], []])
def test_a_lod_that_doesnt_fit_is_a_fault(lod):
    with pytest.raises(Fault, match="doesn't fit"):
        read({"y": [1, 2, 3], "y.lod": lod}, 2)


def test_text_is_cut_at_the_batch_separator():
    assert read({"y": "a;b|c"}, 2, batch_separator="|") == {"y": ["a;b", "c"]}
    assert read({"y": "a;b"}, 1) == {"y": ["a;b"]}


def test_an_output_that_wasnt_fetched_counts_only_when_none_was_named():
    outputs = {"y": [1, 2], "version": [3]}
    assert read(outputs, 2, fetch=("y",)) == {"y": [1, 2]}
    with pytest.raises(Fault, match="'version': 2 rows sent, 1 returned"):
        read(outputs, 2, fetch=("y",), fetch_all=True)


def test_an_npy_tensor_is_read_but_never_unpickled():
    assert pipeline.decode_grpc(npy_reply(np.eye(2)))["y"].tolist() == [[1, 0], [0, 1]]
    with pytest.raises(Fault, match="allow_pickle"):
        read_reply(pipeline.decode_grpc, npy_reply(np.array([{}])), 1, Model())


def test_protobufs_json_spellings_are_numbers():
    tensors = [
        {"name": "id", "elem_type": 0, "shape": [2], "int64_data": ["9007199254740993", "-1"]},
        {"name": "p", "elem_type": 1, "shape": [2], "float_data": ["NaN", "-Infinity"]},
    ]
    outputs = pipeline.decode_http(json.dumps({"tensors": tensors}))
    assert outputs["id"].tolist() == [2**53 + 1, -1]
    np.testing.assert_array_equal(outputs["p"], [np.nan, -np.inf])


def test_bfloat16_comes_as_its_bits():
    tensor = {"name": "y", "elem_type": 6, "shape": [2], "uint32_data": [0x3F80, 0xC020]}
    body = general.MESSAGES["Response"](outputs=[{"tensor": [tensor]}]).SerializeToString()
    assert general.decode_protobuf(body)["y"].tolist() == [1.0, -2.5]


@pytest.mark.parametrize("spelling", [None, "NaN", float("nan")])
def test_every_spelling_of_nan_in_a_numeric_output_is_nan(spelling):
    np.testing.assert_array_equal(kserve_reply("FP32", [1.5, spelling])["y"], [1.5, np.nan])


def test_words_in_a_numeric_output_are_a_fault():
    with pytest.raises(Fault, match="unreadable"):
        kserve_reply("FP32", ["error"])


def test_a_servers_message_is_one_short_line_without_control_characters():
    message = str(Fault("server", "one\ntwo\x1b[2J" + "x" * 10**6))
    assert message.startswith("one two\N{REPLACEMENT CHARACTER}[2J")
    assert len(message) == 500
