"""Finds an endpoint's scheme among those of the hook `runner_serving_schemes`."""

from runner import Refused, parts
from runner_tasks.serving.endpoint import Endpoint
from runner_tasks.serving.scheme import Scheme

_HOOK = "runner_serving_schemes"


def scheme_of(endpoint: Endpoint) -> Scheme:
    """Returns the scheme that speaks to an endpoint. No other protocol is imported."""
    if not (named := schemes_named(endpoint.plain_scheme)):
        names = ", ".join(dict.fromkeys(part.name for part in parts(_HOOK)))
        raise Refused(f"{endpoint} has an unknown scheme; use one of {names}")
    if len({scheme.path_end for scheme in named}) < len(named):
        raise Refused(f"the scheme {named[0].name} is defined twice; uninstall one plugin")
    fitting = [scheme for scheme in named if endpoint.path.endswith(scheme.path_end)]
    if not fitting:
        ends = " or ".join(f"/{scheme.path_end}" for scheme in named)
        raise Refused(f"{endpoint} needs its whole path, which ends in {ends}")
    scheme = max(fitting, key=lambda scheme: len(scheme.path_end))
    if scheme.needs_path and not endpoint.path:
        raise Refused(f"{endpoint} names no model; add it as in {endpoint}/NAME")
    return scheme


def schemes_named(name: str) -> list[Scheme]:
    """Loads the parts of this name. Each is a scheme, or several of which some have the name."""
    found = []
    for part in (each for each in parts(_HOOK) if each.name == name):
        given = loaded if isinstance(loaded := part.load(), list | tuple) else [loaded]
        if not (own := [each for each in given if isinstance(each, Scheme) and each.name == name]):
            raise Refused(f"{name} of {part.package} can't be used: it is no Scheme of that name")
        found += own
    return found
