"""A table for the terminal."""

import rich.table
from rich import box
from rich.text import Text

from sweep_service.reporting.parts.tables import Table


def as_rich(table: Table) -> rich.table.Table:
    """Entries are wrapped in `Text`, so that Rich reads none of them as markup."""
    grid = rich.table.Table(
        box=box.SIMPLE_HEAD, pad_edge=False, show_edge=False, collapse_padding=True
    )
    for index, title in enumerate(table.header):
        grid.add_column(Text(title), justify="right" if index else "left", overflow="fold")
    for row in table.rows:
        grid.add_row(*map(Text, row))
    return grid
