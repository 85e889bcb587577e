"""The keys and outputs that both serving tasks have."""

import re
import shlex
from importlib.resources import files
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    SecretStr,
    field_validator,
    model_validator,
)

from runner import Config, Input, Output
from runner_tasks.datasets.settings import Name
from runner_tasks.serving.endpoint import Endpoint

MAX_BATCH_SIZE = 100_000
DAY = 86_400
TRUTH_KEYS = (
    "truth.file=FILE, truth.endpoint=ADDRESS, truth.model=MODEL, truth.labels=true or "
    "truth.skip=true"
)
_LONGEST = 1_000_000
_QUOTED = re.compile(r"""\\.|'[^']*'|"(?:\\.|[^"\\])*\"""")
_SHELL_OPERATOR = re.compile(r"\s(&&?|\|\|?|\d?>+)")


def _listed(value: object) -> object:
    # Read as one phrase, `expect.not_log=Error,FATAL` would forbid neither word, and pass.
    if isinstance(value, str) and re.search(r"[,|]", value):
        raise ValueError("write [A,B] for several, or ['A,B'] for one that has a comma or a |")
    return [value] if isinstance(value, str) else value or []


Words = Annotated[list[Annotated[str, Field(min_length=1)]], BeforeValidator(_listed)]
"""One word or a list of them."""


def _is_a_range(value: int | list[int]) -> int | list[int]:
    least, *most = [value] * 2 if isinstance(value, int) else value or [0]
    if len(most) != 1 or not 1 <= least <= most[0] <= _LONGEST:
        raise ValueError(f"give a number from 1 to {_LONGEST:,}, or a range such as [16,256]")
    return value


Lengths = Annotated[int | list[int], AfterValidator(_is_a_range)]


def _by_path(value: object) -> object:
    """Joins the keys of nested mappings, which is what `a.b=1` arrives as."""
    if not isinstance(value, dict):
        return value
    flat: dict[str, object] = {}
    for name, one in value.items():
        inner = _by_path(one)
        if isinstance(inner, dict) and inner:
            flat |= {f"{name}.{path}": leaf for path, leaf in inner.items()}
        else:
            flat[str(name)] = one
    return flat


class Data(Config):
    in_: Input | None = None
    """JSON Lines, conversations, images, files to upload, arrays, an earlier run, or IMDB text."""
    field: str = Field("image", min_length=1)
    """The input's name for files and unnamed arrays; a model's only input takes its place."""
    split: Name | None = None
    """Of a dataset of images, send only this split."""
    classes: list[Name] | Path | None = None
    """For `truth.labels`, the class names in the model's order: a list, or a file of them."""
    prompt_words: Lengths | None = None
    """Without `data.in`, make up prompts of this many words, or within a range: `[100,2000]`."""
    output_tokens: Lengths | None = None
    """Each request's `max_tokens`: a number, or a range to draw it from."""
    shared_words: int = Field(0, ge=0, le=_LONGEST)
    """Put the same start of this many words before every prompt, as a system prompt is."""
    vocab: Input | None = None
    """The vocabulary of IMDB text, one token a line."""
    samples: list[dict[str, Any]] = Field([])
    """Samples written in a preset, used where there is no `data.in`."""


class Truth(Config):
    model: str | None = None
    """An `.onnx` file or a Paddle model folder, here or in the server's folder."""
    file: Input | None = None
    """JSON Lines, one `{output: values}` for each sample, such as an `answers.jsonl`."""
    endpoint: str | None = None
    """Another server, in any protocol, whose answers are the truth."""
    labels: bool = False
    """The labels of the dataset in `data.in` are the truth."""
    skip: bool = False
    """Check the replies' form, but not their values."""

    @field_validator("endpoint")
    @classmethod
    def _is_an_address(cls, address: str | None) -> str | None:
        if address is not None:
            Endpoint.parse(address)
        return address

    @property
    def choices(self) -> int:
        return sum(map(bool, (self.model, self.file, self.endpoint, self.labels, self.skip)))


class Expect(Config):
    reply: Annotated[dict[str, Any], BeforeValidator(_by_path)] = Field({})
    """What every good reply has, such as `{code: 0}`. Any other is the server's error."""


class Example(Config):
    """An example service inside paddle-serving-server, as its preset describes it."""

    folder: str
    model: str
    log_on_cpu: list[str]


class ServerSettings(Config):
    command: str | None = None
    """Starts the server, without a shell; `{device}` is filled in. Null uses a running server."""
    dir: Path | None = None
    """Where the command runs; by default a copy of `server.example`, else the current folder."""
    example: Literal["uci"] | None = None
    """An example inside the paddle-serving-server of `server.python`."""
    python: Path | None = None
    """The server's interpreter. It runs a `.py` command, and comes first on the server's PATH."""
    env: dict[str, Annotated[str, Field(coerce_numbers_to_str=True)]] = Field({})
    """Environment variables for the server."""
    start_timeout: float = Field(60, gt=0, le=DAY)
    """Seconds to wait for the server's first prediction."""

    @property
    def example_preset(self) -> Example | None:
        if self.example is None:
            return None
        import yaml  # Every command loads this module, and few need YAML.

        preset = files("runner_conf") / "service" / "examples" / f"{self.example}.yaml"
        return Example(**yaml.safe_load(preset.read_text("utf-8")))

    @field_validator("command")
    @classmethod
    def _needs_no_shell(cls, command: str | None) -> str | None:
        if command is None:
            return None
        if not shlex.split(command):
            raise ValueError("it is empty; use null for a server that is running")
        if re.match(r"\s*\w+=", command):
            raise ValueError("it runs without a shell; set variables with server.env.NAME=VALUE")
        if operator := _SHELL_OPERATOR.search(_QUOTED.sub("_", command)):
            raise ValueError(f"it runs without a shell; for {operator[1]} use sh -c '...'")
        return command


class ServiceSettings(Config):
    endpoints: Words
    """One address or a list, such as `pipeline+http://127.0.0.1:18082/uci`."""
    data: Data
    fetch: Words = Field([])
    """The outputs that count, by name or by a path such as `results.*.index`; by default all."""
    client_conf: Input | None = None
    """A `serving_client_conf.prototxt`, which names and types the inputs."""
    headers: dict[str, SecretStr] = Field({})
    """HTTP headers or gRPC metadata for every request."""
    timeout: float = Field(10, gt=0, le=DAY)
    """Seconds to wait for one reply."""
    batch_separator: str = Field(";", min_length=1)
    """What joins the text rows of a pipeline's batch."""
    batch_keys: str | None = None
    """For a pipeline, a key for each sample instead, such as `{name}_{i}` or `{i}`."""
    parameters: dict[str, Any] = Field({})
    """Merged into every JSON body or form; KServe's request parameters."""
    expect: Expect
    truth: Truth
    tolerance: float = Field(1e-3, ge=0)
    """The largest absolute difference from the truth."""
    rtol: float = Field(0, ge=0)
    """A value may be off by `tolerance` plus this share of the truth's size."""
    tolerances: Annotated[dict[str, Annotated[float, Field(ge=0)]], BeforeValidator(_by_path)] = (
        Field({})
    )
    """The largest difference for each output named, in place of every other rule."""
    cosine: float | None = Field(None, gt=0, lt=1)
    """Instead of a tolerance, the least cosine of each row with its truth."""
    top1: float | None = Field(None, gt=0, le=1)
    """Instead, the least share of rows whose largest element is the truth's."""
    topk: int = Field(1, ge=1)
    """With `top1`, how many of a row's best must be the truth's, in any order."""
    min_accuracy: float | None = Field(None, gt=0, le=1)
    """With `truth.labels`, the least share of samples that must get their label."""
    server: ServerSettings
    seed: int = Field(0, ge=0)
    device: Literal["auto", "cpu", "gpu"] = "auto"
    """The server's device. `auto` means `cpu`; `gpu` demands proof."""

    @field_validator("endpoints")
    @classmethod
    def _are_addresses(cls, addresses: list[str]) -> list[str]:
        names = [str(Endpoint.parse(address)) for address in addresses]
        if not names or len(set(names)) < len(names):
            raise ValueError("give at least one address, and each only once")
        return addresses

    @field_validator("headers")
    @classmethod
    def _are_single_lines(cls, headers: dict[str, SecretStr]) -> dict[str, SecretStr]:
        for name, value in headers.items():
            if not re.fullmatch(r"[\w.-]+", name, re.ASCII):
                raise ValueError(f"{name!r} is no header name")
            if name.lower() in ("content-length", "transfer-encoding"):
                raise ValueError(f"{name} is set for each request; leave it out")
            if not re.fullmatch(r"[ -~]*", value.get_secret_value()):
                raise ValueError(f"the value of {name} must be one line of ASCII")
        return headers

    @field_validator("batch_keys")
    @classmethod
    def _numbers_the_samples(cls, pattern: str | None) -> str | None:
        if pattern is not None and (
            "{i}" not in pattern or re.search(r"[{}]", re.sub(r"\{(i|name)\}", "", pattern))
        ):
            raise ValueError("it needs {i} and may have {name}, as in {name}_{i}")
        return pattern

    @model_validator(mode="after")
    def _has_samples(self) -> Self:
        data = self.data
        if data.in_ is None and (data.vocab or not (data.samples or data.prompt_words)):
            raise ValueError("there is nothing to send; add data.in=FILE, or data.prompt_words=N")
        if data.in_ and data.prompt_words:
            raise ValueError("give data.in or data.prompt_words, but not both")
        if (data.split or self.truth.labels) and (data.vocab or not data.in_):
            raise ValueError("data.split and truth.labels need a dataset of images in data.in")
        limits = [key for key in self.parameters if re.fullmatch(r"max_(\w+_)?tokens", key)]
        if data.output_tokens and limits:
            raise ValueError(f"give data.output_tokens or parameters.{limits[0]}, but not both")
        return self

    @model_validator(mode="after")
    def _has_at_most_one_truth(self) -> Self:
        if self.truth.choices > 1:
            raise ValueError(f"there is more than one truth; give one of {TRUTH_KEYS}")
        return self

    @model_validator(mode="after")
    def _has_one_way_to_compare(self) -> Self:
        if self.cosine and self.top1:
            raise ValueError("give cosine or top1, but not both")
        if self.topk > 1 and not self.top1:
            raise ValueError("topk needs the share of rows that must agree; add top1=1, or less")
        if self.truth.labels and (self.top1 or self.cosine or self.tolerances):
            raise ValueError(
                "truth.labels is judged by min_accuracy, not by top1, cosine or tolerances"
            )
        if self.min_accuracy and not self.truth.labels:
            raise ValueError("min_accuracy needs truth.labels=true")
        return self

    @property
    def truth_model(self) -> str | None:
        return self.truth.model

    @property
    def has_truth(self) -> bool:
        return bool(self.truth_model or self.truth.file or self.truth.endpoint or self.truth.labels)


def devices(settings: ServiceSettings) -> set[str]:
    """Returns the devices that the run needs here: none, unless the task starts the server."""
    if settings.server.command is None:
        return set()
    return {"gpu"} if settings.device == "gpu" else {"cpu"}


SERVER_OUTPUTS = {
    "server_stdout": Output("server.stdout.log", "The server's standard output.", optional=True),
    "server_stderr": Output("server.stderr.log", "The server's standard error.", optional=True),
    "server_logs": Output("server_logs/", "What it added to its own log files.", optional=True),
}
