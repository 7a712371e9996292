"""CSV and TSV, with a comma, a semicolon, a tab or a bar between cells."""

import csv
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import islice
from pathlib import Path
from statistics import mode

from docgraph.corpus.decoding import TextFile
from docgraph.corpus.documents import has_more_than
from docgraph.corpus.tables.base import Cell, Reading, Table
from docgraph.corpus.tables.grid import HEAD_ROWS, NumberedRow, data_rows, extent, find_header
from docgraph.errors import UserError

_DELIMITERS = ",;\t|"
_MAX_CELL_CHARACTERS = 2**26
_QUOTED = re.compile(r'"((?:[^"]|"")*+)"')


class DelimitedTable(Table):
    def __init__(self, path: Path, reading: Reading) -> None:
        super().__init__(path, reading)
        csv.field_size_limit(max(csv.field_size_limit(), _MAX_CELL_CHARACTERS))
        self._file = TextFile.detect(path, reading.encoding, reading.notify)
        heads = {delimiter: self._head(delimiter) for delimiter in _DELIMITERS}
        self._delimiter = max(heads, key=lambda delimiter: self._fit(heads[delimiter]))
        self._has_literal_quotes = self._delimiter == "\t" and self._has_same_tabs_on_each_line()
        head = [cells for _, cells in islice(self._records(), HEAD_ROWS)]
        self._header = find_header(head, reading.expected_names)
        # Exports may pad the header or all data rows with empty cells.
        lengths = [len(cells) for cells in head[self._header.position :] if extent(cells)] or [0]
        self._longest_row = max(lengths[0], mode(reversed(lengths)))

    def names(self) -> list[str]:
        return self._header.names

    def rows(self, positions: Sequence[int]) -> Iterator[list[Cell]]:
        width = len(self._header.names)
        warned = False
        for line, cells in data_rows(self.path, self._records(), self._header, self.reading.notify):
            if not extent(cells) <= width <= len(cells) <= self._longest_row:
                raise UserError(
                    f"line {line} of {self.path} has {len(cells)} cells where the header names {width}; "
                    "give every row the header's columns, and put double quotes round a text that holds "
                    f"{self._delimiter!r} or a line break"
                )
            if not warned and (warned := self._looks_like_several_rows(cells)):
                self.reading.notify(
                    f"A quoted text at line {line} of {self.path.name} spans lines that look like rows; "
                    "if they are, close the quote."
                )
            yield [cells[position] for position in positions]

    def is_longer_than(self, limit: int) -> bool:
        filled = (
            cells for _, cells in islice(self._records(), self._header.position + 1, None) if any(cells)
        )
        return has_more_than(self._file.lines(), limit) and has_more_than(filled, limit)

    def _head(self, delimiter: str) -> list[list[str]]:
        head: list[list[str]] = []
        # Under the wrong delimiter quotes may never close, so the lines are bounded too.
        reader = csv.reader(
            islice(self._file.lines(), 100 * HEAD_ROWS), delimiter=delimiter, skipinitialspace=True
        )
        with suppress(csv.Error):
            head.extend(islice(reader, HEAD_ROWS))
        return head

    def _fit(self, head: list[list[str]]) -> tuple[int, bool, bool, int]:
        """Texts are full of commas, so the header decides the delimiter before the rows do."""
        header = find_header(head, self.reading.expected_names)
        lengths = [len(cells) for cells in head[header.position :]]
        regular = sum(length == lengths[0] for length in lengths)
        several = len(header.names) > 1
        return (
            header.recognised,
            several,
            not several and all(length <= 1 for length in lengths),
            regular * several,
        )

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
            raise UserError(
                f"the quote that opens in the row at line {start} of {self.path} doesn't close at the end of "
                'its cell; close it, and write a quote inside a quoted text as ""'
            ) from error

    def _looks_like_several_rows(self, cells: list[str]) -> bool:
        """Two stray quotes make valid CSV that swallows the rows between them."""
        lines = self._delimiter.join(map(str.strip, cells)).split("\n")
        return len(lines) > 1 and {line.count(self._delimiter) for line in lines} == {len(cells) - 1} != {0}


def _unquote(cell: str) -> str:
    quoted = _QUOTED.fullmatch(cell)
    return quoted[1].replace('""', '"') if quoted else cell
