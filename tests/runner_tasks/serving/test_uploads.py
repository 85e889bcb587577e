"""Forms, and the replies of services without a protocol."""

import base64
import json
from email import message_from_bytes, policy
from urllib.parse import unquote

import numpy as np
import pytest

from runner import Input
from runner_tasks.serving import Fault, Model
from runner_tasks.serving.feeds.reading import Reading
from runner_tasks.serving.feeds.samples import read_samples
from runner_tasks.serving.protocols import form, kserve, plain, transcriptions
from runner_tasks.serving.replies import read_reply
from runner_tasks.serving.settings import Data
from runner_tasks.serving.tensors import infer_inputs


def parts_of(request):
    """Each part's name, file name, type and content, as the standard library reads them."""
    head = f"Content-Type: {request.content_type}\r\n\r\n".encode()
    return [
        (
            part.get_param("name", header="content-disposition"),
            part.get_filename(),
            part["content-type"],
            part.get_payload(decode=True),
        )
        for part in message_from_bytes(head + request.body, policy=policy.HTTP).iter_parts()
    ]


def uploads_in(path):
    return read_samples(Data(in_=Input(path)), Reading(typed=False, uploads=True)).samples


@pytest.mark.parametrize(
    "name", ['a"; name="x.wav', "a\r\nContent-Type: x.wav", "b\\.wav", "é.wav"]
)
def test_a_files_name_stays_text_in_its_header(tmp_path, name):
    (tmp_path / name).write_bytes(content := b"RIFF\r\n--\0\xff")
    (part,) = parts_of(form.encode(Model(), uploads_in(tmp_path)))
    assert (part[0], unquote(part[1]), *part[2:]) == ("image", name, "audio/wav", content)


def test_files_are_parts_and_other_values_are_fields(tmp_path):
    (tmp_path / "a.pdf").write_bytes(b"%PDF")
    line = {"pages": [{"file": "a.pdf"}] * 2, "tags": ["x", 2], "how": {"a": 1}, "none": None}
    (tmp_path / "feed.jsonl").write_text(json.dumps(line))
    request = form.encode(Model(parameters={"fast": True}), uploads_in(tmp_path / "feed.jsonl"))
    fields = [("tags", b"x"), ("tags", b"2"), ("how", b'{"a":1}'), ("fast", b"true")]
    assert parts_of(request) == [
        *[("pages", "a.pdf", "application/pdf", b"%PDF")] * 2,
        *((name, None, None, value) for name, value in fields),
    ]


def test_a_folder_of_mixed_files_loses_none_and_a_transcription_calls_each_file(tmp_path):
    for name in ("a.png", "b.pdf", "c.txt", "truth.jsonl"):
        (tmp_path / name).write_text(name)
    sent = [parts_of(transcriptions.encode(Model(), [one]))[0] for one in uploads_in(tmp_path)]
    assert [part[:2] for part in sent] == [("file", name) for name in ("a.png", "b.pdf", "c.txt")]
    assert transcriptions.decode(b'{"text": "hi", "usage": 3}') == {"text": ["hi"]}
    with pytest.raises(Fault, match="no text"):
        transcriptions.decode(b'{"detail": "loading"}')


@pytest.mark.parametrize(
    ("samples", "beside"),
    [(["a.wav", "b.mp3"], ["a.txt", "metadata.csv"]), (["a.nii.gz", "b.NII.GZ"], [])],
)
def test_audio_goes_without_its_transcripts_and_a_scan_is_no_tar(tmp_path, samples, beside):
    for name in (*samples, *beside):
        (tmp_path / name).write_bytes(b"\xff")
    sent = [parts_of(transcriptions.encode(Model(), [one]))[0] for one in uploads_in(tmp_path)]
    assert [part[1] for part in sent] == samples


def read(body, **model):
    return read_reply(plain.decode, body, 1, Model(**model))


@pytest.mark.parametrize("sound", [b"RIFF\0\xff", b"{\0\xfe\x01", b"<\x02\xff"])
def test_a_reply_that_is_no_json_is_bytes(sound):
    assert read(sound) == {"bytes": [base64.b64encode(sound).decode()]}


@pytest.mark.parametrize(
    "body",
    [
        b'{"a": 1}\r\n\r\n[2]\n',
        b'data: {"a": 1}\n\ndata: [2]\n\n',
        b': ping\r\n\r\nretry: 9\nid: 1\ndata: {"a": 1}\n\nid: 2\ndata: [2]\n\n',
    ],
)
def test_lines_are_a_list(body):
    outputs = read(body)
    assert (outputs, outputs.usage.first_end) == (
        {"result": [[{"a": 1}, [2]]]},
        body.index(b"}") + 1,
    )


@pytest.mark.parametrize(
    ("body", "kind"),
    [
        (b"", "malformed"),
        (b"upstream is busy", "malformed"),
        (b"\n<!DOCTYPE html><p>Starting", "malformed"),
        (b'{"a": [1, 2', "malformed"),
        (b'{"a": 1}\n{"a": ', "malformed"),
        (b'{"a": 1}\n{"error": "no room"}\n', "server"),
        (b"id: 1\ndata: 1\n\n" * 500 + b"event: error\ndata: no room\n\n", "server"),
        (b'{"code": 500, "success": false, "data": null}', "server"),
    ],
)
def test_a_page_broken_json_and_an_error_are_no_answer(body, kind):
    with pytest.raises(Fault) as raised:
        read(body)
    assert raised.value.kind == kind


def test_plain_text_is_an_answer_if_it_is_fetched():
    assert read(b"cat", fetch=("bytes",)) == {"bytes": ["cat"]}
    assert read_reply(transcriptions.decode, b"hi", 1, Model(fetch=("text",))) == {"text": ["hi"]}
    with pytest.raises(Fault, match="set fetch=text"):
        read_reply(transcriptions.decode, b"loading", 1, Model())


def test_a_reply_must_have_what_is_expected_of_it_whatever_is_fetched():
    model = {"expected": {"status.code": 0}, "fetch": ("y",)}
    assert read(b'{"status": {"code": 0}, "y": 1}', **model) == {"y": [1]}
    for status in (b'{"code": 1}', b'{"code": false}', b"{}", b"null"):
        with pytest.raises(Fault, match=r"status\.code is .*expect\.reply has 0"):
            read(b'{"status": %s, "y": 1}' % status, **model)


@pytest.mark.parametrize(
    ("path", "found"),
    [
        ("r.0.i", 4),
        ("r.-1.i", 7),
        ("r.*.i", [4, 7]),
        ("a.b.0", 3),
        ("r.2.i", "r is a list of 2"),
        ("r.*.x", "r.0 has i"),
        ("r.0.i.x", "r.0.i is 4"),
    ],
)
def test_a_path_gives_its_value_or_says_where_it_ends(path, found):
    try:
        assert read(b'{"r": [{"i": 4}, {"i": 7}], "a.b": [3]}', fetch=(path,)) == {path: [found]}
    except Fault as fault:
        assert fault.message == f"output {path!r} is missing; {found}"


@pytest.mark.parametrize(("server", "is_binary"), [("kserve", True), ("mlserver", False)])
def test_fp16_goes_as_bytes_except_to_a_server_that_reads_only_json(server, is_binary):
    def exchange(request):
        return json.dumps({"name": server} if request.route == "/v2" else {}).encode()

    sample = {"x": np.array([1.5], "float16")}
    declared = kserve.metadata_http(Model("m"), sample, exchange)
    model = Model("m", infer_inputs([sample]), json_only=declared.json_only)
    assert kserve.encode_http(model, [sample]).body.endswith(b"}\x00\x3e") == is_binary
