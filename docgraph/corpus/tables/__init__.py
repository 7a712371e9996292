"""Table files, read row by row with their cells as typed."""

from pathlib import Path

from docgraph.corpus.tables.base import Reading, Table
from docgraph.corpus.tables.delimited import DelimitedTable
from docgraph.corpus.tables.excel import ExcelTable
from docgraph.corpus.tables.jsonl import JsonTable
from docgraph.corpus.tables.parquet import ParquetTable
from docgraph.errors import UserError, one_of

FORMATS: dict[str, type[Table]] = {
    **dict.fromkeys((".csv", ".tsv", ".tab", ".txt"), DelimitedTable),
    **dict.fromkeys((".jsonl", ".ndjson", ".json"), JsonTable),
    **dict.fromkeys((".parquet", ".pq"), ParquetTable),
    **dict.fromkeys((".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"), ExcelTable),
}


def open_table(path: Path, reading: Reading) -> Table:
    if path.suffix.lower() not in FORMATS:
        raise UserError(f"can't tell the format of {path}; its name has to end in {one_of(FORMATS)}")
    return FORMATS[path.suffix.lower()](path, reading)
