"""The schemes that endpoints may use: eight built in, and those that plugins add."""

from collections.abc import Sequence

from runner import Refused, collect
from runner_tasks.serving.endpoint import Endpoint
from runner_tasks.serving.protocols import feed, general, kserve, pipeline
from runner_tasks.serving.scheme import Scheme

BUILT_IN = (*pipeline.SCHEMES, *general.SCHEMES, *feed.SCHEMES, *kserve.SCHEMES)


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
