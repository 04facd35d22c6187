"""Splits a seed into its header and batches of even rows, in bounded memory."""

import csv
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from typing import TYPE_CHECKING, NamedTuple

from airflow_provider_sqb.errors import ProjectError
from airflow_provider_sqb.limits import MOST_SEED_CELL
from airflow_provider_sqb.project.seeds.header import named_width
from airflow_provider_sqb.project.seeds.model import SeedLayout
from airflow_provider_sqb.project.seeds.source import Meter, Source, shown

if TYPE_CHECKING:
    from _csv import Reader

_BATCH_BYTES = 1 << 17


class Batch(NamedTuple):
    lines: list[int]
    """Where each row starts."""
    columns: list[tuple[str, ...]]


def split(lines: Iterable[str], delimiter: str, *, padded: bool, strict: bool = True) -> "Reader":
    csv.field_size_limit(max(csv.field_size_limit(), MOST_SEED_CELL))  # The module has only one, so it is only raised.
    return csv.reader(lines, delimiter=delimiter, skipinitialspace=padded and delimiter != " ", strict=strict)


def is_empty(cells: Sequence[str]) -> bool:
    return not "".join(cells).strip()


class Records:
    """One pass over an open file."""

    def __init__(self, source: Source, file: Meter, layout: SeedLayout) -> None:
        self._source, self._file, self._layout = source, file, layout
        self._rows = self._numbered()
        self.header_line, self.header = next(self._rows, (1, [""]))
        self.skipped: int | None = None
        """The first empty row that could have been meant as a row of NULLs."""

    def batches(self) -> Iterator[Batch]:
        lines: list[int] = []
        rows: list[list[str]] = []
        width, end, blank = len(self.header), _BATCH_BYTES, None
        for line, cells in self._rows:
            if not (cells and cells[0].strip()) and is_empty(cells):
                blank = blank or line
                self.skipped = self.skipped or (line if len(cells) > 1 else None)
                continue
            if len(cells) != width:
                raise self._ragged(line, cells)
            if width == 1:
                self.skipped = self.skipped or blank
            lines.append(line)
            rows.append(cells)
            if self._file.count > end:
                yield self._batch(lines, rows)
                lines, rows, end = [], [], self._file.count + _BATCH_BYTES
        if rows:
            yield self._batch(lines, rows)

    def _numbered(self) -> Iterator[tuple[int, list[str]]]:
        layout = self._layout
        lines = islice(self._source.read_lines(self._file, layout.encoding), layout.skip, None)
        reader, line = split(lines, layout.delimiter, padded=layout.padded), layout.skip + 1
        try:
            for cells in reader:
                yield line, cells
                line = layout.skip + reader.line_num + 1
        except csv.Error as error:
            cause = "A quote in this row is not closed where its cell ends"
            remedy = 'Put the whole cell in quotes, and write each quote inside it as "".'
            raise self._source.diagnostic(
                line, f"{cause}, or a cell is over {MOST_SEED_CELL:,} characters ({error}). {remedy}"
            ) from None

    def _batch(self, lines: list[int], rows: list[list[str]]) -> Batch:
        columns, named = list(zip(*rows, strict=True)), named_width(self.header)
        for at, cells in enumerate(columns):
            if "\0" in "".join(cells):
                line = next(line for line, cell in zip(lines, cells, strict=True) if "\0" in cell)
                raise self._source.diagnostic(line, "This row holds a NUL character, which SQL text cannot. Remove it.")
            if at >= named and not is_empty(cells):
                line, cell = next(pair for pair in zip(lines, cells, strict=True) if pair[1].strip())
                raise self._source.diagnostic(line, f"Column {at + 1} holds {shown(cell)} and has no name. Name it.")
        return Batch(lines, columns[:named])

    def _ragged(self, line: int, cells: list[str]) -> ProjectError:
        delimiter, width = shown(self._layout.delimiter), len(self.header)
        remedy = "Add the missing cells" if len(cells) < width else f"Put quotes around cells that hold {delimiter}"
        return self._source.diagnostic(
            line,
            f"This row has {len(cells)} cell{'s' * (len(cells) != 1)}, and the header on line {self.header_line} has"
            f" {width}. {remedy}, or delete what is not part of the table."
            f" If the delimiter is not {delimiter}, set {self._source.setting('delimiter')}.",
        )
