"""OpenAI's API for speech to text, `/v1/audio/transcriptions`."""

from collections.abc import Sequence

from runner_tasks.serving.fault import Fault
from runner_tasks.serving.protocols import form, plain
from runner_tasks.serving.scheme import (
    AnnotatedSample,
    Model,
    Outputs,
    PlainText,
    Request,
    Sample,
    Scheme,
)


def encode(model: Model, batch: Sequence[Sample]) -> Request:
    upload = AnnotatedSample.of(batch[0])
    files = [name for name, value in upload.items() if isinstance(value, bytes)]
    if len(files) != 1:
        raise ValueError(
            'a sample needs one file; give a folder, or lines such as {"file": {"file": "a.wav"}}'
        )
    if model.parameters.get("stream", upload.get("stream")):
        raise ValueError("a transcription can't be streamed here; leave `stream` out")
    upload["file"] = upload.pop(files[0])
    upload.file_names = {"file": upload.file_names.get(files[0], ())}
    return form.encode(model, [upload])


def decode(body: bytes) -> Outputs:
    if not body.lstrip().startswith((b"{", b"<")):  # response_format=text, srt or vtt
        return PlainText(text=[body.decode()])
    if not isinstance((text := plain.decode(body).get("text", [None]))[0], str):
        raise Fault("missing_output", f"the reply has no text: {body[:120]!r}")
    return {"text": text}


SCHEMES = (
    Scheme(
        "openai+http",
        "http",
        encode,
        decode,
        batched=False,
        freeform=True,
        path_end="audio/transcriptions",
        uploads=True,
    ),
)
