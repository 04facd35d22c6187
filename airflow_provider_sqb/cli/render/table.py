"""The one look of every table."""

from collections.abc import Collection, Iterable, Sequence

from rich import box
from rich.cells import cell_len
from rich.table import Table
from rich.text import Text

from airflow_provider_sqb.cli.output import Screen

Row = Sequence[str | Text]
UNLIMITED = 1_000_000
GAP = 2


def show_table(screen: Screen, headers: Sequence[str], rows: Iterable[Row], *, numbers: Collection[str] = ()) -> None:
    """Only the last column wraps, between words, and only if that makes it fit a terminal. Nothing is ever cut."""
    cells = [[Text(cell) if isinstance(cell, str) else cell for cell in row] for row in rows]
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, padding=(0, 1, 0, 0), border_style="dim")
    for place, header in enumerate(headers, 1):
        table.add_column(Text(header), justify="right" if header in numbers else "left", no_wrap=place < len(headers))
    for row in cells:
        table.add_row(*row)
    width = screen.width if screen.is_terminal and _narrowest(headers, cells) <= screen.width else UNLIMITED
    options = screen.options.update(width=width, no_wrap=False, overflow="fold")
    for segments in screen.render_lines(table, options, pad=False):
        line = Text.assemble(*(Text(segment.text, segment.style or "") for segment in segments))
        line.rstrip()
        screen.print(line)


def _narrowest(headers: Sequence[str], rows: Sequence[Sequence[Text]]) -> int:
    *fixed, last = zip(headers, *([cell.plain for cell in row] for row in rows), strict=True)
    longest_word = max((cell_len(word) for text in last for word in text.split()), default=1)
    return sum(max(map(cell_len, column)) + GAP for column in fixed) + longest_word + GAP
