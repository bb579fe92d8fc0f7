"""Tables on the terminal."""

import sys
from collections.abc import Iterable, Sequence
from itertools import zip_longest

import click
from rich import box
from rich.cells import cell_len
from rich.console import Console
from rich.table import Table
from rich.text import Text

from beam_xform.cli.common import printable


def cell(text: str, style: str = "") -> Text:
    return Text(printable(text), style=style)


def show(
    headings: Sequence[Text | str], rows: Iterable[Sequence[Text | str]], numbers: int = 0
) -> None:
    """The last `numbers` columns are set flush right."""

    def text(value: Text | str) -> Text:
        return cell(value) if isinstance(value, str) else value

    grid = [list(map(text, row)) for row in (headings, *rows)]
    is_number = [at >= len(headings) - numbers for at in range(len(headings))]
    lines = _fitted(grid, is_number) if sys.stdout.isatty() else _plain(grid, is_number)
    click.echo("\n".join(line.rstrip() for line in lines))


def _fitted(grid: Sequence[Sequence[Text]], is_number: Sequence[bool]) -> list[str]:
    """In colour, and folded to the terminal's width."""
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    for heading, is_right in zip(grid[0], is_number, strict=True):
        table.add_column(heading, justify="right" if is_right else "left", overflow="fold")
    for row in grid[1:]:
        table.add_row(*row)
    console = Console()
    with console.capture() as capture:
        console.print(table)
    return capture.get().splitlines()


def _plain(grid: Sequence[Sequence[Text]], is_number: Sequence[bool]) -> list[str]:
    """Rich would take longer to lay out a large schema than it takes to plan it."""
    columns = []
    for cells, is_right in zip(zip_longest(*grid, fillvalue=Text()), is_number, strict=True):
        width = max(cell.cell_len for cell in cells)
        padded = [(cell.plain, " " * (width - cell.cell_len)) for cell in cells]
        columns.append(["".join(reversed(pair) if is_right else pair) for pair in padded])
    head, *body = map("   ".join, zip(*columns, strict=True))
    return [head, "─" * cell_len(head), *body]
