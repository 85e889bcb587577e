"""Tells what kind of thing was typed after `runner`, without running it or importing Hydra."""

import ast
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, Self

from runner.errors import BadValue, Refused, nearest

Kind = Literal["app", "function", "command", "pipeline"]

_FUNCTION = re.compile(r"(.+\.py|[^\W\d][\w.]*):([^\W\d]\w*)", re.DOTALL)
SCRIPT_SUFFIXES = (".py", ".sh", ".bash", ".r", ".jl", ".js", ".pl", ".rb", ".lua", ".ipynb")


@dataclass(frozen=True)
class Program:
    """A script, function, command or pipeline, as it was typed."""

    kind: Kind
    words: tuple[str, ...]
    """The file, the module and the function's name, or the words of the command."""
    flags: tuple[str, ...] = ()
    """Hydra's `--config-...` flags, each as one word."""

    @classmethod
    def named(cls, word: str, flags: Sequence[str] = ()) -> Self:
        """Returns the program for a word that `is_program` accepts, or raises `Refused`."""
        if function := _FUNCTION.fullmatch(word):
            if function[1].endswith(".py"):
                _parse(function[1])
            return cls("function", function.groups(), tuple(flags))
        if word.lower().endswith((".yaml", ".yml")):
            check_exists(word)
            return cls("pipeline", (word,), tuple(flags))
        if not _uses_hydra_main(tree := _parse(word)):
            functions = [node.name for node in tree.body if isinstance(node, ast.FunctionDef)]
            name = "main" if "main" in functions or not functions else functions[-1]
            raise Refused(
                f"{word} is no Hydra app, since it doesn't use hydra.main. Run it as a command, "
                f"`runner -- python {word} ARGUMENTS`, or run one of its functions, "
                f"`runner {word}:{name} key=value`"
            )
        return cls("app", (word,), tuple(flags))

    @property
    def name(self) -> str:
        """Its folder under `outputs`."""
        first = self.words[0]
        if self.kind == "function":
            stem = Path(first).stem if first.endswith(".py") else first.rpartition(".")[2]
            return f"{stem}_{self.words[1]}"
        scripts = (word for word in self.words if re.fullmatch(r"[^-\s{][^\s{]*", word))
        return Path(next((w for w in scripts if w.lower().endswith(SCRIPT_SUFFIXES)), first)).stem

    def __str__(self) -> str:
        return ":".join(self.words) if self.kind == "function" else self.words[0]


def is_program(word: str) -> bool:
    """Says whether a word has the form of a script, a function or a pipeline."""
    if "=" in word and not Path(word.rpartition(":")[0] or word).is_file():
        return False
    return bool(_FUNCTION.fullmatch(word)) or word.lower().endswith((".py", ".yaml", ".yml"))


def check_exists(file: str) -> None:
    path = Path(file)
    if not path.is_file():
        others = map(str, path.parent.glob(f"*{path.suffix}"))
        raise BadValue(f"there is no file {file}; {nearest(file, others, 'check its path')}", file)


def _parse(file: str) -> ast.Module:
    check_exists(file)
    try:
        return ast.parse(Path(file).read_bytes(), file)
    except SyntaxError as error:
        raise Refused(f"{file}, line {error.lineno}: {error.msg}") from None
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
