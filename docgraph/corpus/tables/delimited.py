"""CSV and TSV, with a comma, a semicolon, a tab or a bar between cells."""

import csv
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import cached_property
from itertools import islice
from pathlib import Path
from statistics import mode

from docgraph.corpus.cells import Cell
from docgraph.corpus.columns import Expected
from docgraph.corpus.decoding import TextFile
from docgraph.corpus.documents import has_more_than, some_of
from docgraph.corpus.tables.base import Reading, TableFile
from docgraph.corpus.tables.grid import HEAD_ROWS, NumberedRow, data_rows, extent, find_header
from docgraph.corpus.tables.stray_quotes import may_swallow_rows, swallows_rows
from docgraph.errors import UserError

_DELIMITERS = ",;\t|"
_MAX_CELL_CHARACTERS = 2**26
_SAMPLE_ROWS = 2000
_QUOTED = re.compile(r'"((?:[^"]|"")*+)"')


class DelimitedTable(TableFile):
    def __init__(self, path: Path, reading: Reading) -> None:
        super().__init__(path, reading)
        self._file = reading.text_file(path)
        self._delimiter, _ = _find_delimiter(self._file, reading.expected)
        self._has_literal_quotes = self._delimiter == "\t" and self._has_same_tabs_on_each_line()
        head = [cells for _, cells in islice(self._records(), HEAD_ROWS)]
        self._header = find_header(head, reading.expected)
        # Exports may pad the header or all data rows with empty cells.
        lengths = [len(cells) for cells in head[max(self._header.position, 0) :] if extent(cells)] or [0]
        self._header_cells = lengths[0]
        self._longest_row = max(lengths[0], mode(reversed(lengths)))

    def names(self) -> list[str]:
        return self._header.names

    def rows(self, positions: Sequence[int]) -> Iterator[list[Cell]]:
        width = len(self._header.names)
        overflows, suspects = [], []
        for line, cells in data_rows(self.path, self._records(), self._header, self.reading.notify):
            if len(cells) != width:
                if not (width < len(cells) <= self._longest_row and extent(cells) <= self._header_cells):
                    raise UserError(
                        f"line {line} of {self.path} has {len(cells)} cells where the first row has "
                        f"{self._header_cells}; give every row the same columns, and put double quotes round a "
                        f"text that holds {self._delimiter!r} or a line break"
                    )
                if extent(cells) > width:
                    overflows.append(line)
            if "\n" in (joined := "".join(cells)) or "\r" in joined:
                self._check_quotes(line, cells)
                suspects += [line] * may_swallow_rows(cells, self._delimiter, self._first_line)
            yield [cells[position] for position in positions]
        if overflows:
            self.reading.notify(
                f"Cells of {self.path.name} in columns that have no name were left out, "
                f"on lines {some_of(overflows)}."
            )
        if suspects:
            self.reading.notify(
                f"A quoted text at line {suspects[0]} of {self.path.name} spans lines that look like rows; "
                "if they are, close the quote."
            )

    def is_longer_than(self, limit: int) -> bool:
        filled = (
            cells for _, cells in islice(self._records(), self._header.position + 1, None) if any(cells)
        )
        return has_more_than(self._file.lines(), limit) and has_more_than(filled, limit)

    def _check_quotes(self, line: int, cells: list[str]) -> None:
        if swallows_rows(cells, self._delimiter, self._usual_values):
            raise UserError(
                f"the quote that opens at line {line} of {self.path} swallows the rows that follow it; write "
                'a quote inside a text as "", and put quotes round that text. If those lines really are one '
                "text, save the table as JSON Lines or .xlsx"
            )

    @cached_property
    def _first_line(self) -> str:
        return next(iter(self._file.lines()))

    @cached_property
    def _usual_values(self) -> list[set[str]]:
        """The short values of each column, such as labels, in the first rows."""
        width = len(self._header.names)
        rows = islice(self._records(), self._header.position + 1, _SAMPLE_ROWS)
        values: list[set[str]] = [set() for _ in range(width)]
        for _, cells in rows:
            for known, cell in zip(values, cells, strict=False):
                if 0 < len(cell) < 100:
                    known.add(cell)
        return values

    def _has_same_tabs_on_each_line(self) -> bool:
        """Plain TSV doesn't quote, so a text in it may begin with a quote and never close it."""
        counts = {line.count("\t") for line in self._file.lines() if line.strip()}
        return len(counts) == 1 and counts != {0}

    def _records(self) -> Iterator[NumberedRow]:
        if self._has_literal_quotes:
            for number, line in enumerate(self._file.lines(), 1):
                yield number, [_unquote(cell) for cell in line.rstrip("\r\n").split("\t")]
            return
        reader = csv.reader(self._file.lines(), delimiter=self._delimiter, skipinitialspace=True, strict=True)
        start = 1
        try:
            for cells in reader:
                yield start, cells
                start = reader.line_num + 1
        except csv.Error as error:
            if "field limit" in str(error):
                remedy = "shorten it" + ", or close its quote if that was left open" * (
                    reader.line_num > start
                )
                raise UserError(
                    f"a cell in the row at line {start} of {self.path} has more than "
                    f"{csv.field_size_limit():,} characters, the most that a cell may hold; {remedy}"
                ) from error
            raise UserError(
                f"the quote that opens in the row at line {start} of {self.path} doesn't close at the end of "
                'its cell; close it, and write a quote inside a quoted text as ""'
            ) from error


def has_header_row(file: TextFile, expected: Expected) -> bool:
    """Whether a file that could hold anything starts as a table of several columns does."""
    delimiter, head = _find_delimiter(file, expected)
    header = find_header(head, expected)
    if len(header.names) < 2 or not header.recognised:
        return False
    is_first = header.position == 0
    is_regular = is_first and len({len(cells) for cells in head if cells}) == 1
    # "Question, where is my card?" is a text, though it begins with a column's name.
    is_prose = f"{delimiter} " in next(file.lines())
    return header.recognised > 1 or (is_first and delimiter == "\t") or (is_regular and not is_prose)


def _find_delimiter(file: TextFile, expected: Expected) -> tuple[str, list[list[str]]]:
    """The delimiter, and the first rows as it cuts them."""
    csv.field_size_limit(max(csv.field_size_limit(), _MAX_CELL_CHARACTERS))
    heads = {delimiter: _head(file, delimiter) for delimiter in _DELIMITERS}
    best = max(heads, key=lambda delimiter: _fit(heads[delimiter], delimiter, expected))
    return best, heads[best]


def _head(file: TextFile, delimiter: str) -> list[list[str]]:
    head: list[list[str]] = []
    # Under the wrong delimiter quotes may never close, so the lines are bounded too.
    reader = csv.reader(islice(file.lines(), 100 * HEAD_ROWS), delimiter=delimiter, skipinitialspace=True)
    with suppress(csv.Error):
        head.extend(islice(reader, HEAD_ROWS))
    return head


def _fit(head: list[list[str]], delimiter: str, expected: Expected) -> tuple[int, ...]:
    """Texts are full of commas, so the header decides the delimiter before the rows do."""
    header = find_header(head, expected)
    lengths = [len(cells) for cells in head[max(header.position, 0) :]]
    regular = sum(length == lengths[0] for length in lengths)
    several = len(header.names) > 1
    return (
        header.recognised,
        several,
        not several and all(length <= 1 for length in lengths),
        regular * several,
        several and delimiter != ",",
    )


def _unquote(cell: str) -> str:
    quoted = _QUOTED.fullmatch(cell)
    return quoted[1].replace('""', '"') if quoted else cell
