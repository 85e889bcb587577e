"""Paddle's `serving_client_conf.prototxt`, and its twin in a model's folder."""

from typing import Any

from google.protobuf import text_format

from runner_tasks.serving.model import Signature, Variable
from runner_tasks.serving.protocols.messages import define
from runner_tasks.serving.protocols.paddle_tensor import DTYPES

_Conf = define(
    Feed="1 name string, 2 alias_name string, 3 is_lod_tensor bool, 4 feed_type int32,"
    "5 shape int32*",
    Fetch="1 name string, 2 alias_name string, 3 is_lod_tensor bool, 4 fetch_type int32,"
    "5 shape int32*",
    Conf="1 feed_var Feed*, 2 fetch_var Fetch*",
)["Conf"]


def parse_conf(text: str) -> Signature:
    """Raises ValueError, with the line and column of a syntax error."""
    try:
        conf = text_format.Merge(text, _Conf())
    except text_format.ParseError as error:
        raise ValueError(str(error)) from error
    if not conf.feed_var:
        raise ValueError("it has no feed_var")
    return Signature(
        tuple(_variable(entry, entry.feed_type) for entry in conf.feed_var),
        tuple(_variable(entry, entry.fetch_type) for entry in conf.fetch_var),
    )


def _variable(entry: Any, code: int) -> Variable:
    alias = entry.alias_name or entry.name
    if code not in DTYPES:
        raise ValueError(f"{alias!r} has the unsupported type {code}")
    return Variable(
        alias, entry.name or alias, DTYPES[code], tuple(entry.shape), entry.is_lod_tensor
    )
