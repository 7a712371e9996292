"""Parquet files, of which only the wanted columns are read."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from docgraph.corpus.tables.base import Cell, Table, as_cell
from docgraph.errors import UserError

_BATCH_ROWS = 2048


class ParquetTable(Table):
    def names(self) -> list[str]:
        with self._open() as file:
            return file.schema_arrow.names

    def rows(self, positions: Sequence[int]) -> Iterator[list[Cell]]:
        names = self.names()
        wanted = [names[position] for position in positions]
        with self._open() as file:
            for batch in file.iter_batches(_BATCH_ROWS, columns=list(dict.fromkeys(wanted))):
                for record in batch.to_pylist():
                    yield [as_cell(record[name]) for name in wanted]

    def is_longer_than(self, limit: int) -> bool:
        with self._open() as file:
            return file.metadata.num_rows > limit

    @contextmanager
    def _open(self) -> Iterator[Any]:
        from pyarrow import ArrowException
        from pyarrow.parquet import ParquetFile

        try:
            # Without these options, a whole row group is held in memory.
            with ParquetFile(self.path, buffer_size=2**20, pre_buffer=False) as file:
                yield file
        except (ArrowException, UnicodeError) as error:
            raise UserError(f"{self.path} can't be read as Parquet ({error}); export it again") from error
