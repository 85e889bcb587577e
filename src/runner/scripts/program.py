"""Tells what kind of thing was typed after `runner`, without running it or importing Hydra."""

import ast
import re
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import takewhile
from pathlib import Path
from typing import Literal, Self

from runner.errors import BadValue, Refused, nearest
from runner.overlay import overlaid_file

Kind = Literal["app", "function", "script", "command", "pipeline"]

_FUNCTION = re.compile(r"(.+\.py|[^\W\d][\w.]*):([^\W\d]\w*)", re.DOTALL)
SCRIPT_SUFFIXES = (".py", ".sh", ".bash", ".r", ".jl", ".js", ".pl", ".rb", ".lua", ".ipynb")


@dataclass(frozen=True)
class Program:
    """A script, function, command or pipeline, as it was typed."""

    kind: Kind
    words: tuple[str, ...]
    """The file and a script's arguments, the module and the function's name, or the command."""
    flags: tuple[str, ...] = ()
    """Hydra's `--config-...` flags, each as one word."""
    added: int = 0
    """How many of the last words `resume` added."""

    @classmethod
    def named(cls, word: str, flags: Sequence[str] = ()) -> Self:
        """Returns the program for a word that `is_program` accepts, or raises `Refused`."""
        if function := _FUNCTION.fullmatch(word):
            if function[1].endswith(".py"):
                check_exists(function[1])
            return cls("function", function.groups(), tuple(flags))
        if word.lower().endswith((".yaml", ".yml")):
            check_exists(word)
            return cls("pipeline", (word,), tuple(flags))
        return cls("app" if _uses_hydra_main(_parse(word)) else "script", (word,), tuple(flags))

    @property
    def name(self) -> str:
        """Its folder under `outputs`."""
        first = self.words[0]
        if self.kind == "function":
            stem = Path(first).stem if first.endswith(".py") else first.rpartition(".")[2]
            return f"{stem}_{self.words[1]}"
        if self.kind != "command":
            return Path(first).stem
        scripts = (word for word in self.words if re.fullmatch(r"[^-\s{][^\s{]*", word))
        return Path(next((w for w in scripts if w.lower().endswith(SCRIPT_SUFFIXES)), first)).stem

    def __str__(self) -> str:
        return ":".join(self.words) if self.kind == "function" else self.words[0]


def is_program(word: str) -> bool:
    """Says whether a word has the form of a script, a function or a pipeline."""
    if "=" in word and not Path(word.rpartition(":")[0] or word).is_file():
        return False
    return bool(_FUNCTION.fullmatch(word)) or word.lower().endswith((".py", ".yaml", ".yml"))


def asks_for_help(words: Sequence[str]) -> bool:
    """Says whether a script's words do. Among others, `-h` may stand for a height or a host."""
    return list(words) == ["-h"] or "--help" in takewhile(lambda word: word != "--", words)


def check_exists(file: str) -> None:
    path = Path(file)
    if not Path(overlaid_file(file)).is_file():
        others = map(str, path.parent.glob(f"*{path.suffix}"))
        raise BadValue(f"there is no file {file}; {nearest(file, others, 'check its path')}", file)


def _parse(file: str) -> ast.Module:
    """Returns a script's syntax. Its interpreter may know more of it than ours, and has the say."""
    check_exists(file)
    try:
        source = Path(overlaid_file(file)).read_bytes()
        return ast.parse(source, file)
    except SyntaxError:
        return ast.parse("hydra.main" if re.search(rb"(?m)^\s*@hydra\.main\b", source) else "")
    except (OSError, ValueError, RecursionError) as error:
        raise Refused(f"can't read {file}: {error}") from None


def _uses_hydra_main(tree: ast.Module) -> bool:
    nodes, hydra = list(ast.walk(tree)), {"hydra"}
    for node in nodes:
        if isinstance(node, ast.Import):
            hydra |= {each.asname for each in node.names if each.name == "hydra" and each.asname}
    imports = (
        n for n in nodes if isinstance(n, ast.ImportFrom) and n.module in ("hydra", "hydra.main")
    )
    if any(each.name == "main" for node in imports for each in node.names):
        return True
    mains = (node for node in nodes if isinstance(node, ast.Attribute) and node.attr == "main")
    return any(isinstance(node.value, ast.Name) and node.value.id in hydra for node in mains)


def start_of(kind: str, words: Sequence[str]) -> str:
    """Returns the script, or else the current folder, that tells which project code belongs to."""
    return words[0] if kind != "command" and words[0].endswith(".py") else "."
