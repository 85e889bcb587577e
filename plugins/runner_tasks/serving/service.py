"""The service under test, as the settings describe it: its endpoints and the samples to send."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from runner import Input, Refused
from runner_tasks.serving.endpoint import Endpoint
from runner_tasks.serving.feeds.lines import read_text
from runner_tasks.serving.feeds.reading import Reading
from runner_tasks.serving.feeds.samples import read_samples
from runner_tasks.serving.registry import scheme_of
from runner_tasks.serving.replies import read_reply, served_name
from runner_tasks.serving.scheme import Model, Outputs, Request, Sample, Scheme, Signature
from runner_tasks.serving.server.launch import check_launch
from runner_tasks.serving.settings import ServiceSettings
from runner_tasks.serving.tensors import infer_inputs


@dataclass(frozen=True)
class Target:
    """An endpoint, with all that is needed to talk to it."""

    endpoint: Endpoint
    scheme: Scheme
    model: Model
    headers: Mapping[str, str] = field(repr=False)
    unnamed: bool = False
    """Whether the samples' one value goes to the model's one input, whatever its name."""

    @property
    def batched(self) -> bool:
        return self.scheme.batched and self.model.batch_axis

    @property
    def advice(self) -> str:
        """What to add to the error for a batch that is answered with one row."""
        joins = self.scheme.name.startswith("pipeline+") and not self.model.batch_keys
        if joins and any(one.dtype == "str" for one in self.model.inputs.values()):
            return "; if the service takes a key for each sample, set batch_keys='{name}_{i}'"
        return ""

    def named(self, batch: Sequence[Sample]) -> Sequence[Sample]:
        """Returns the samples with the names that the model has for their values."""
        if not self.unnamed or batch[0].keys() == self.model.inputs.keys():
            return batch
        return [dict(zip(self.model.inputs, sample.values(), strict=True)) for sample in batch]

    def encode(self, batch: Sequence[Sample], start: int = 0) -> Request:
        """Returns the request, or refuses a batch that begins at sample `start` (from 0)."""
        if len(batch) > 1 and not self.batched:
            why = (
                "its model has no batch axis"
                if self.scheme.batched
                else "its scheme has no batches"
            )
            raise Refused(f"{self} takes one sample a request, as {why}; use batch_size=1")
        try:
            return self.scheme.encode(self.model, self.named(batch))
        except (ValueError, TypeError) as error:
            where = f"the batch that starts at sample {start + 1}"
            raise Refused(f"{self.scheme.name} can't carry {where}: {error}") from None

    def read(self, body: bytes, rows: int) -> Outputs:
        """Returns a reply's outputs, each with `rows` rows, or raises Fault."""
        return read_reply(self.scheme.decode, body, rows, self.model, self.advice)

    def typed_by(self, declared: Signature) -> "Target":
        """Returns a copy with the declared inputs in place of the inferred, and their outputs."""
        inputs = {one.alias: one for one in declared.inputs}
        if not (self.unnamed and len(inputs) == 1):
            inputs = {name: one for name, one in inputs.items() if name in self.model.inputs}
            inputs |= {name: one for name, one in self.model.inputs.items() if name not in inputs}
        model = replace(
            self.model,
            inputs=inputs,
            parameters={**declared.parameters, **self.model.parameters},
            batch_axis=declared.batch_axis,
            binary=declared.binary,
            json_only=declared.json_only,
        )
        return replace(self, model=model).expecting(one.alias for one in declared.outputs)

    def expecting(self, outputs: Iterable[str]) -> "Target":
        """Returns a copy that requires these outputs too, unless the user has named some."""
        outputs = list(outputs)
        # A reply that is plain text counts only if it is fetched.
        may_vary = self.scheme.freeform and outputs != ["bytes"]
        if may_vary or (self.model.fetch and not self.model.fetch_all):
            return self
        fetch = tuple(dict.fromkeys([*self.model.fetch, *map(served_name, outputs)]))
        return replace(self, model=replace(self.model, fetch=fetch))

    def __str__(self) -> str:
        return str(self.endpoint)


@dataclass(frozen=True)
class Service:
    samples: Sequence[Sample]
    targets: Sequence[Target]
    conf: Signature | None
    truth_target: Target | None = None
    """That of `truth.endpoint`."""
    labels: Sequence[Mapping[str, Any]] = ()
    """Those of `truth.labels`."""

    def expecting(self, outputs: Sequence[str]) -> "Service":
        return replace(self, targets=[target.expecting(outputs) for target in self.targets])


def load_service(settings: ServiceSettings, reading: Reading | None = None) -> Service:
    """Reads the samples. `reading` has what a load asks of them; the rest is filled in here."""
    endpoints = endpoints_of(settings)
    if settings.truth.endpoint:
        endpoints.append(Endpoint.parse(settings.truth.endpoint))
    schemes = [scheme_of(endpoint) for endpoint in endpoints]
    typed = not all(scheme.freeform for scheme in schemes)
    reading = replace(
        reading or Reading(),
        typed=typed,
        generates=schemes[0].generates,
        uploads=any(scheme.uploads for scheme in schemes),
        labels=settings.truth.labels,
        seed=settings.seed,
    )
    given = read_samples(settings.data, reading)
    fetch = tuple(dict.fromkeys(settings.fetch))
    model = Model(
        inputs=infer_inputs(given.samples if typed else given.samples[:1]),
        fetch=fetch,
        batch_separator=settings.batch_separator,
        fetch_all=not fetch,
        parameters=settings.parameters,
        batch_keys=settings.batch_keys,
        expected=settings.expect.reply,
    )
    headers = {name: value.get_secret_value() for name, value in settings.headers.items()}
    targets = [
        Target(
            endpoint, scheme, replace(model, path=_path(endpoint, scheme)), headers, given.unnamed
        )
        for endpoint, scheme in zip(endpoints, schemes, strict=True)
    ]
    for target in targets:
        if target.scheme.transport == "brpc" and (headers or target.endpoint.authorization):
            raise Refused(f"{target} can't carry headers or a login; use general+grpc for those")
    conf = read_conf(settings.client_conf) if settings.client_conf else None
    if conf:
        targets = [target.typed_by(conf) for target in targets]
        if (wanted := {one.alias for one in conf.inputs}) != targets[0].model.inputs.keys():
            raise Refused(
                f"client_conf has the inputs {', '.join(sorted(wanted))}, but the samples have "
                f"{', '.join(model.inputs)}; use the same names"
            )
    truth_target = targets.pop() if settings.truth.endpoint else None
    return Service(given.samples, targets, conf, truth_target, given.labels)


def _path(endpoint: Endpoint, scheme: Scheme) -> str:
    """A form's path keeps its last slash, as in `/uploadfile/`: FastAPI would redirect without."""
    return endpoint.typed_path if scheme.uploads and not scheme.path_end else endpoint.path


def read_conf(source: Input) -> Signature:
    from runner_tasks.serving.protocols.paddle import parse_conf  # which needs protobuf

    if len(files := source.files()) > 1:  # Paddle's client takes the folder, so people give it.
        source = Input(source.path / "serving_client_conf.prototxt") if files[0].listed else source
    try:
        return parse_conf(read_text(source))
    except ValueError as error:
        raise Refused(f"{source} is no Paddle Serving conf: {str(error)[:200]}") from None


def endpoints_of(settings: ServiceSettings) -> list[Endpoint]:
    return [Endpoint.parse(address) for address in settings.endpoints]


def check_service(settings: ServiceSettings, reading: Reading | None = None) -> Service | None:
    """Refuses what can be known to fail. Returns None if a pipe is involved: it is read once."""
    endpoints = endpoints_of(settings)
    check_launch(settings.server, endpoints)
    if all(map(is_local, (settings.data.in_, settings.data.vocab, settings.client_conf))):
        return load_service(settings, reading)
    for endpoint in endpoints:
        scheme_of(endpoint)
    return None


def is_local(source: Input | None) -> bool:
    return source is None or all(file.path for file in source.files())
