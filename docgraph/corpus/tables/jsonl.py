"""JSON Lines, or one JSON array of objects."""

import json
from collections.abc import Iterator, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

from docgraph.corpus.columns import fold
from docgraph.corpus.decoding import TextFile
from docgraph.corpus.documents import has_more_than
from docgraph.corpus.tables.base import Cell, Reading, Table, as_cell
from docgraph.errors import UserError

# Numbers stay as typed, so that the labels 1.0 and 1.00 differ as they would in a CSV file.
_DECODER = json.JSONDecoder(parse_int=str, parse_float=str, parse_constant=lambda _: None)


class JsonTable(Table):
    def __init__(self, path: Path, reading: Reading) -> None:
        super().__init__(path, reading)
        self._file = TextFile.detect(path, reading.encoding, reading.notify)
        self._is_array = next(self._filled_lines(), (0, ""))[1].lstrip().startswith("[")

    def names(self) -> list[str]:
        return [spellings[0] for spellings in self._spellings]

    def rows(self, positions: Sequence[int]) -> Iterator[list[Cell]]:
        columns = [self._spellings[position] for position in positions]
        for record in self._records():
            yield [
                as_cell(_mend(next((record[key] for key in keys if key in record), None))) for keys in columns
            ]

    def is_longer_than(self, limit: int) -> bool:
        return has_more_than(self._records() if self._is_array else self._filled_lines(), limit)

    @cached_property
    def _spellings(self) -> list[list[str]]:
        """Each column's keys, from the whole file: unlabelled rows may come first, with no label key."""
        columns: dict[str, list[str]] = {}
        for key in dict.fromkeys(key for record in self._records() for key in record):
            columns.setdefault(fold(key), []).append(key)
        return list(columns.values())

    def _filled_lines(self) -> Iterator[tuple[int, str]]:
        return ((number, line) for number, line in enumerate(self._file.lines(), 1) if line.strip())

    def _records(self) -> Iterator[dict[str, Any]]:
        pieces = [(1, "".join(self._file.lines()))] if self._is_array else self._filled_lines()
        remedy = 'write one object on each line, such as {"text": "…", "label": "…"}'
        for number, piece in pieces:
            try:
                value = _DECODER.decode(piece.rstrip())
            except json.JSONDecodeError as error:
                line = number + error.lineno - 1
                raise UserError(
                    f"line {line} of {self.path} isn't valid JSON ({error.msg}); {remedy}"
                ) from error
            for record in value if self._is_array else [value]:
                if not isinstance(record, dict):
                    raise UserError(f"{self.path} has {record!r:.60} in place of an object; {remedy}")
                yield record


def _mend(value: object) -> object:
    """A text cut in the middle of an emoji keeps half a surrogate pair, which can't be encoded."""
    return value.encode(errors="replace").decode() if isinstance(value, str) else value
