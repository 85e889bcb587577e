"""Turns the settings that both tasks have into samples and targets."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from runner import Input, Refused
from runner_tasks.serving.client_conf import parse_conf
from runner_tasks.serving.endpoint import Endpoint
from runner_tasks.serving.model import Model, Sample, Signature
from runner_tasks.serving.samples import batch_at, read_samples, read_text
from runner_tasks.serving.schemes import schemes_of
from runner_tasks.serving.server.launch import check_launch
from runner_tasks.serving.settings import ServiceSettings
from runner_tasks.serving.target import Target
from runner_tasks.serving.tensors import infer_inputs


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
