"""Services that take an upload: a sample is `multipart/form-data`, and the reply is JSON."""

import re
from collections.abc import Iterator, Mapping, Sequence
from hashlib import blake2b
from typing import Any

import numpy as np

from runner_tasks.serving.feeds.attachments import media_type
from runner_tasks.serving.protocols.plain import decode, merged
from runner_tasks.serving.scheme import AnnotatedSample, Model, Request, Sample, Scheme
from runner_tasks.serving.tensors import dump_json

_UNSAFE_IN_A_HEADER = re.compile(r'["\\\x00-\x1f\x7f]')


def encode(model: Model, batch: Sequence[Sample]) -> Request:
    (sample,) = batch
    names = AnnotatedSample.of(sample).file_names
    parts = list(_parts(merged(sample, model.parameters), names))
    # No part holds its own hash, and equal samples give equal requests.
    boundary = blake2b(b"".join(parts), digest_size=16).hexdigest()
    line = f"--{boundary}".encode()
    body = b"".join(b"%s\r\n%s\r\n" % (line, part) for part in parts) + line + b"--\r\n"
    return Request(f"/{model.path}", body, f"multipart/form-data; boundary={boundary}")


def _parts(fields: Mapping[str, Any], file_names: Mapping[str, Sequence[str]]) -> Iterator[bytes]:
    """Yields each part's headers and content. A flat list gives a part for each of its items."""
    for name, given in fields.items():
        value = given.tolist() if isinstance(given, np.ndarray) else given
        is_flat = isinstance(value, list) and not {*map(type, value)} & {list, dict}
        names = iter(file_names.get(name, ()))
        for item in value if is_flat else [value]:
            head = f"Content-Disposition: form-data; name={_quoted(name)}"
            if isinstance(item, bytes):
                file_name = next(names, name)
                head += f"; filename={_quoted(file_name)}\r\nContent-Type: {media_type(file_name)}"
                content = item
            elif item is None:
                continue
            else:
                content = item.encode() if isinstance(item, str) else dump_json(item)
            yield f"{head}\r\n\r\n".encode(errors="replace") + content


def _quoted(text: str) -> str:
    """Escapes what would end the text or the header, as browsers do."""
    return '"{}"'.format(_UNSAFE_IN_A_HEADER.sub(lambda found: f"%{ord(found[0]):02X}", text))


SCHEMES = (Scheme("form+http", "http", encode, decode, batched=False, freeform=True, uploads=True),)
