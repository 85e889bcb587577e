"""The keys and outputs that both serving tasks have."""

import re
import shlex
from importlib.resources import files
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, SecretStr, field_validator, model_validator

from runner import Config, Input, Output
from runner_tasks.serving.endpoint import Endpoint

MAX_BATCH_SIZE = 100_000
DAY = 86_400
TRUTH_KEYS = "truth.file=FILE, truth.endpoint=ADDRESS, truth.model=MODEL or truth.skip=true"
_QUOTED = re.compile(r"""\\.|'[^']*'|"(?:\\.|[^"\\])*\"""")
_SHELL_OPERATOR = re.compile(r"\s(&&?|\|\|?|\d?>+)")


def _listed(value: object) -> object:
    # Read as one phrase, `expect.not_log=Error,FATAL` would forbid neither word, and pass.
    if isinstance(value, str) and re.search(r"[,|]", value):
        raise ValueError("write [A,B] for several, or ['A,B'] for one that has a comma or a |")
    return [value] if isinstance(value, str) else value or []


Words = Annotated[list[Annotated[str, Field(min_length=1)]], BeforeValidator(_listed)]
"""One word or a list of them."""


class Data(Config):
    in_: Input | None = None
    """JSON Lines, images, `.npz` or `.npy` files, a wds_resize or cv_augment run, or IMDB text."""
    field: str = Field("image", min_length=1)
    """The input's name for images and unnamed arrays; a model's only input takes its place."""
    prompt_words: int | None = Field(None, ge=1, le=1_000_000)
    """Without `data.in`, send seeded prompts of this many words, no two with the same start."""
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
        return sum(map(bool, (self.model, self.file, self.endpoint, self.skip)))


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
        return Example(**yaml.safe_load(preset.read_text()))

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
    """The outputs that every reply must have; by default all of them."""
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
    """Merged into every OpenAI or JSON body; KServe's request parameters."""
    truth: Truth
    tolerance: float = Field(1e-3, ge=0)
    """The largest absolute difference from the truth."""
    rtol: float = Field(0, ge=0)
    """A value may be off by `tolerance` plus this share of the truth's size."""
    top1: float | None = Field(None, gt=0, le=1)
    """Instead, the least share of rows whose largest element is the truth's."""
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
        return self

    @model_validator(mode="after")
    def _has_at_most_one_truth(self) -> Self:
        if self.truth.choices > 1:
            raise ValueError(f"there is more than one truth; give one of {TRUTH_KEYS}")
        return self

    @property
    def truth_model(self) -> str | None:
        return self.truth.model

    @property
    def has_truth(self) -> bool:
        return bool(self.truth_model or self.truth.file or self.truth.endpoint)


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
