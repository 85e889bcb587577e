"""What tests share is in tests/support."""

import ast

from tests.support import ROOT

SHARED = (["tests", "support"], ["tests", "toys"])


def imported_by(file):
    """Yields the full name of each thing that a file imports, in parts."""
    package = file.relative_to(ROOT).parent.parts
    for node in ast.walk(ast.parse(file.read_bytes())):
        if isinstance(node, ast.Import):
            yield from (alias.name.split(".") for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            start = package[: len(package) + 1 - node.level] if node.level else ()
            module = node.module.split(".") if node.module else ()
            yield from ([*start, *module, alias.name] for alias in node.names)


def is_forbidden(parts):
    return (
        parts[0] == "benchmarks"
        or (parts[0] == "tests" and parts[:2] not in SHARED)
        or any(part == "conftest" or part.startswith("test_") for part in parts)
    )


def test_no_test_imports_another_or_a_conftest_or_a_benchmark():
    forbidden = [
        f"{file.relative_to(ROOT)} imports {'.'.join(parts)}"
        for file in sorted(ROOT.glob("tests/**/*.py"))
        for parts in imported_by(file)
        if is_forbidden(parts)
    ]
    assert not forbidden
