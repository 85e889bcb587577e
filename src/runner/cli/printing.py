"""Tables and JSON on standard output."""

import json
import sys
from collections.abc import Iterable, Sequence

from runner.terminal import console, printable


def print_json(value: object) -> None:
    sys.stdout.write(json.dumps(value, indent=2) + "\n")


def print_line(text: str, style: str | None = None) -> None:
    console(stderr=False).print(printable(text), style=style, soft_wrap=True)


def print_heading(text: str) -> None:
    print_line(f"\n{text}", "bold")


def print_table(header: Sequence[str] | None, rows: Iterable[Sequence[str]]) -> None:
    """Prints a table. On a terminal long cells wrap; elsewhere a row is one line, for `grep`."""
    cells = [[printable(" ".join(cell.splitlines())) for cell in row] for row in rows]
    if sys.stdout.isatty() and len(cells) <= 200:
        from rich.table import Column, Table

        names = header or [""] * len(cells[0] if cells else ())
        columns = [Column(name, overflow="fold") for name in names]
        for index, column in enumerate(columns):
            # Names and figures stay whole; prose gives way.
            column.no_wrap = all(len(row[index]) <= 26 for row in cells)
        table = Table(*columns, show_header=bool(header), box=None, pad_edge=False)
        for row in cells:
            table.add_row(*row)
        console(stderr=False).print(table)
        return
    sys.stdout.writelines(f"{line}\n" for line in aligned([header, *cells] if header else cells))


def aligned(rows: Sequence[Sequence[str]]) -> list[str]:
    """Returns each row as a line, with its cells padded into columns."""
    widths = [min(max(map(len, column)), 60) for column in zip(*rows, strict=True)]
    return ["  ".join(map(str.ljust, row, widths)).rstrip() for row in rows]
