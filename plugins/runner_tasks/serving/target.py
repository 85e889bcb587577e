"""An endpoint together with all that is needed to talk to it."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace

from runner import Refused
from runner_tasks.serving.endpoint import Endpoint
from runner_tasks.serving.model import Model, Sample, Signature
from runner_tasks.serving.scheme import Request, Scheme
from runner_tasks.serving.transports import Transport, transport_to


@dataclass(frozen=True)
class Target:
    endpoint: Endpoint
    scheme: Scheme
    model: Model
    headers: Mapping[str, str] = field(repr=False)

    def transport(self) -> Transport:
        return transport_to(self.endpoint, self.scheme.transport, self.headers)

    def encode(self, batch: Sequence[Sample], start: int = 0) -> Request:
        """`start` is where the batch begins in the data set, for the message."""
        try:
            return self.scheme.encode(self.model, batch)
        except (ValueError, TypeError) as error:
            where = f"the batch that starts at sample {start + 1}"
            raise Refused(f"{self.scheme.name} can't carry {where}: {error}") from None

    def typed_by(self, declared: Signature) -> "Target":
        """With the declared inputs in place of inferred ones, and the outputs if none is named."""
        known = {one.alias: one for one in declared.inputs if one.alias in self.model.inputs}
        inputs = known | {name: one for name, one in self.model.inputs.items() if name not in known}
        typed = replace(self, model=replace(self.model, inputs=inputs))
        return typed.expecting(one.alias for one in declared.outputs)

    def expecting(self, outputs: Iterable[str]) -> "Target":
        """With these outputs required too, unless the user has named the ones that count."""
        if self.model.fetch and not self.model.fetch_all:
            return self
        fetch = tuple(dict.fromkeys([*self.model.fetch, *outputs]))
        return replace(self, model=replace(self.model, fetch=fetch))

    def __str__(self) -> str:
        return str(self.endpoint)
