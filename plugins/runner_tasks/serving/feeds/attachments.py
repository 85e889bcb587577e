"""Files that a line names with `{"file": PATH}`, and folders of files to upload."""

import mimetypes
import os
from base64 import b64encode
from collections.abc import Sequence
from pathlib import Path, PurePosixPath
from typing import Any

from runner import File, Input, Refused
from runner_tasks.imaging.formats import EXTENSIONS
from runner_tasks.serving.feeds.lazy import MAX_INPUT_BYTES, LazySequence
from runner_tasks.serving.scheme import AnnotatedSample

_LINES = {"jsonl", "ndjson", "json"}
_TARS = {"tar", "tgz"}
_SIDECARS = {*_LINES, "txt", "md", "csv", "tsv", "cls", "xml", "yaml", "log", "db", ""}
# Python 3.11 knows these only where the system does.
_MEDIA_TYPES = {"webp": "image/webp", "wav": "audio/wav", "flac": "audio/flac", "ogg": "audio/ogg"}


def media_type(name: str) -> str:
    ending = _ending(name)
    known = _MEDIA_TYPES.get(ending) or mimetypes.guess_type(f"file.{ending}")[0]
    return known or "application/octet-stream"


def with_paths(value: Any, file: File, depth: int) -> Any:
    """Returns the value with a Path for each `{"file": PATH}`, down to `depth` levels inside it."""
    if type(value) is dict and value.keys() == {"file"} and isinstance(value["file"], str):
        return _path(value["file"], file)
    if depth and type(value) is dict:
        return {name: with_paths(one, file, depth - 1) for name, one in value.items()}
    if depth and type(value) is list:
        return [with_paths(one, file, depth - 1) for one in value]
    return value


def _path(name: str, file: File) -> Path:
    if file.path is None:
        raise ValueError('{"file": ...} works only in a local file, so save this one first')
    path = file.path.parent / os.path.expanduser(name)  # noqa: PTH111
    if not os.access(path, os.R_OK) or not path.is_file():
        raise ValueError(f"can't read {path}; a relative path starts at this file's folder")
    if path.stat().st_size > MAX_INPUT_BYTES:
        raise ValueError(f"{path} is over {MAX_INPUT_BYTES >> 20} MiB")
    return path


def with_contents(line: AnnotatedSample, chats: Sequence[str]) -> AnnotatedSample:
    """Reads the files of a line. Inside the inputs named in `chats`, they become data URLs."""
    sample, names = AnnotatedSample.of(line), {}
    for name, value in line.items():
        if isinstance(value, Path):
            sample[name], names[name] = value.read_bytes(), [value.name]
        elif name in chats:
            sample[name] = _with_data_urls(value)
        elif type(value) is list and value and isinstance(value[0], Path):
            sample[name] = [path.read_bytes() for path in value]
            names[name] = [path.name for path in value]
    sample.file_names = names
    return sample


def _with_data_urls(value: Any) -> Any:
    if isinstance(value, Path):
        return f"data:{media_type(value.name)};base64,{b64encode(value.read_bytes()).decode()}"
    if type(value) is dict:
        return {name: _with_data_urls(one) for name, one in value.items()}
    return list(map(_with_data_urls, value)) if type(value) is list else value


def files_to_upload(source: Input) -> list[File]:
    """Returns the files that are each a sample; none if the input is lines or a set of images."""
    files = [file for file in source.files() if _kind(file) not in _LINES]
    endings = set(map(_kind, files))
    if any(media_type(f"a.{ending}").startswith(("audio/", "video/")) for ending in endings):
        beside = _SIDECARS - {""}
        files = [file for file in files if not file.listed or _kind(file) not in beside]
    is_dataset = endings & _TARS or (endings & EXTENSIONS and endings <= EXTENSIONS | _SIDECARS)
    is_lines = len(files) == 1 and not files[0].listed and endings <= {"txt", ""}
    is_pipe = any(file.stamp is None and not _ending(file.name) for file in files)
    return [] if is_dataset or is_lines or is_pipe else files


def read_uploads(files: Sequence[File], field: str) -> Sequence[AnnotatedSample]:
    for file in files:
        if (file.size or 0) > MAX_INPUT_BYTES:
            raise Refused(f"{file} is over {MAX_INPUT_BYTES >> 20} MiB")
    return LazySequence(len(files), lambda n: upload(field, files[n].read_bytes(), files[n].name))


def upload(field: str, content: bytes, path: str) -> AnnotatedSample:
    sample = AnnotatedSample({field: content})
    sample.file_names = {field: [PurePosixPath(path).name]}
    return sample


def _kind(file: File) -> str:
    """Returns `tar` for `a.tar.gz`, and `nii` for `a.nii.gz`."""
    return _ending(file.name.lower().removesuffix(".gz"))


def _ending(name: str) -> str:
    return PurePosixPath(name).suffix[1:].lower()
