import pkgutil
import subprocess
import sys
from importlib import import_module

import pytest

from runner import Refused, parts
from runner_tasks.serving import protocols
from runner_tasks.serving.endpoint import Endpoint
from runner_tasks.serving.registry import scheme_of, schemes_named
from tests.support.added_parts import write_part

HOOK = "runner_serving_schemes"


def test_the_registered_names_are_those_of_the_schemes():
    names = [each.name for each in pkgutil.iter_modules(protocols.__path__)]
    modules = [import_module(f"{protocols.__name__}.{name}") for name in names]
    defined = {scheme for module in modules for scheme in getattr(module, "SCHEMES", ())}
    assert {part.name for part in parts(HOOK)} == {scheme.name for scheme in defined}
    assert {scheme for part in parts(HOOK) for scheme in schemes_named(part.name)} == defined


def test_only_the_protocol_that_an_endpoint_names_is_imported():
    code = (
        "import sys, runner_tasks.serving_bench.task, runner_tasks.serving_check.task\n"
        "from runner_tasks.serving import endpoint, registry\n"
        "registry.scheme_of(endpoint.Endpoint.parse('kserve+http://127.0.0.1/model'))\n"
        "print(*(name for name, each in sys.modules.items() if 'SCHEMES' in vars(each)))"
    )
    printed = subprocess.check_output([sys.executable, "-c", code], text=True)
    assert printed.split() == ["runner_tasks.serving.protocols.kserve"]


@pytest.mark.parametrize(
    ("package", "source", "words"),
    [("lacking", "import absent_library", "absent_library"), ("odd", "SCHEME = 3", "no Scheme")],
)
def test_a_broken_protocol_disables_only_itself(tmp_path, add_to_path, package, source, words):
    write_part(tmp_path / package, HOOK, "mine+http", source, "SCHEME")
    add_to_path(tmp_path / package)
    assert scheme_of(Endpoint.parse("json+https://127.0.0.1/predict")).name == "json+http"
    with pytest.raises(Refused, match=rf"mine\+http of {package} can't be used: .*{words}"):
        scheme_of(Endpoint.parse("mine+http://127.0.0.1"))
