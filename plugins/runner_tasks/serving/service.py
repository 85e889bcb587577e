"""The service under test, as the settings describe it: its endpoints and the samples to send."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace

from runner import Input, Refused, collect
from runner_tasks.serving.endpoint import Endpoint
from runner_tasks.serving.protocols import feed, general, kserve, pipeline
from runner_tasks.serving.protocols.paddle import parse_conf
from runner_tasks.serving.samples import batch_at, read_samples, read_text
from runner_tasks.serving.scheme import Model, Request, Sample, Scheme, Signature
from runner_tasks.serving.server.launch import check_launch
from runner_tasks.serving.settings import ServiceSettings
from runner_tasks.serving.tensors import infer_inputs

BUILT_IN = (*pipeline.SCHEMES, *general.SCHEMES, *feed.SCHEMES, *kserve.SCHEMES)


@dataclass(frozen=True)
class Target:
    """An endpoint, with all that is needed to talk to it."""

    endpoint: Endpoint
    scheme: Scheme
    model: Model
    headers: Mapping[str, str] = field(repr=False)

    def encode(self, batch: Sequence[Sample], start: int = 0) -> Request:
        """Returns the request, or refuses a batch that begins at sample `start` (from 0)."""
        try:
            return self.scheme.encode(self.model, batch)
        except (ValueError, TypeError) as error:
            where = f"the batch that starts at sample {start + 1}"
            raise Refused(f"{self.scheme.name} can't carry {where}: {error}") from None

    def typed_by(self, declared: Signature) -> "Target":
        """Returns a copy with the declared inputs in place of the inferred, and their outputs."""
        known = {one.alias: one for one in declared.inputs if one.alias in self.model.inputs}
        inputs = known | {name: one for name, one in self.model.inputs.items() if name not in known}
        typed = replace(self, model=replace(self.model, inputs=inputs))
        return typed.expecting(one.alias for one in declared.outputs)

    def expecting(self, outputs: Iterable[str]) -> "Target":
        """Returns a copy that requires these outputs too, unless the user has named some."""
        if self.model.fetch and not self.model.fetch_all:
            return self
        fetch = tuple(dict.fromkeys([*self.model.fetch, *outputs]))
        return replace(self, model=replace(self.model, fetch=fetch))

    def __str__(self) -> str:
        return str(self.endpoint)


@dataclass(frozen=True)
class Service:
    samples: Sequence[Sample]
    targets: Sequence[Target]
    conf: Signature | None

    def expecting(self, outputs: Sequence[str]) -> "Service":
        return replace(self, targets=[target.expecting(outputs) for target in self.targets])


def load_service(settings: ServiceSettings) -> Service:
    samples = read_samples(settings.data)
    fetch = tuple(dict.fromkeys(settings.fetch))
    model = Model("", infer_inputs(samples), fetch, settings.batch_separator, fetch_all=not fetch)
    headers = {name: value.get_secret_value() for name, value in settings.headers.items()}
    endpoints = endpoints_of(settings)
    targets = [
        Target(endpoint, scheme, replace(model, path=endpoint.path), headers)
        for endpoint, scheme in zip(endpoints, schemes_of(endpoints), strict=True)
    ]
    for target in targets:
        if target.scheme.transport == "brpc" and (headers or target.endpoint.authorization):
            raise Refused(f"{target} can't carry headers or a login; use general+grpc for those")
    if settings.client_conf is None:
        return Service(samples, targets, None)
    conf = read_conf(settings.client_conf)
    if (wanted := {one.alias for one in conf.inputs}) != model.inputs.keys():
        raise Refused(
            f"client_conf has the inputs {', '.join(sorted(wanted))}, but the samples have "
            f"{', '.join(model.inputs)}; use the same names"
        )
    return Service(samples, [target.typed_by(conf) for target in targets], conf)


def read_conf(source: Input) -> Signature:
    if len(files := source.files()) > 1:  # Paddle's client takes the folder, so people give it.
        source = Input(source.path / "serving_client_conf.prototxt") if files[0].listed else source
    try:
        return parse_conf(read_text(source))
    except ValueError as error:
        raise Refused(f"{source} is no Paddle Serving conf: {str(error)[:200]}") from None


def endpoints_of(settings: ServiceSettings) -> list[Endpoint]:
    return [Endpoint.parse(address) for address in settings.endpoints]


def check_service(settings: ServiceSettings, batch_size: int) -> Service | None:
    """Refuses what can be known to fail. Returns None if a pipe is involved: it is read once."""
    endpoints = endpoints_of(settings)
    check_launch(settings.server, endpoints)
    if not all(map(is_local, (settings.data.in_, settings.data.vocab, settings.client_conf))):
        schemes_of(endpoints)
        return None
    service = load_service(settings)
    for target in service.targets:
        target.encode(batch_at(service.samples, 0, batch_size))
    return service


def is_local(source: Input | None) -> bool:
    return source is None or all(file.path for file in source.files())


def schemes_of(endpoints: Sequence[Endpoint]) -> list[Scheme]:
    known = [*BUILT_IN, *(one for added in collect("runner_serving_schemes") for one in added)]
    return [_scheme_of(endpoint, known) for endpoint in endpoints]


def _scheme_of(endpoint: Endpoint, known: Sequence[Scheme]) -> Scheme:
    matches = [scheme for scheme in known if scheme.name == endpoint.plain_scheme]
    if not matches:
        names = ", ".join(scheme.name for scheme in known)
        raise Refused(f"{endpoint} has an unknown scheme; use one of {names}")
    if len(matches) > 1:
        raise Refused(f"the scheme {matches[0].name} is defined twice; uninstall one plugin")
    if matches[0].needs_path and not endpoint.path:
        raise Refused(f"{endpoint} names no model; add it as in {endpoint}/NAME")
    return matches[0]
