"""From a table's rows to documents."""

from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path

from docgraph.corpus.columns import ID, LABEL, SPLIT, Columns, expected_names
from docgraph.corpus.decoding import Notify
from docgraph.corpus.documents import (
    MAX_DOCUMENTS,
    DataSource,
    Documents,
    Part,
    join_text,
    part_named,
    some_of,
    too_many_documents,
)
from docgraph.corpus.labels import parse_label_cell
from docgraph.corpus.tables import open_table
from docgraph.corpus.tables.base import Cell, Reading, Table, as_text
from docgraph.errors import UserError


def read_table(path: Path, source: DataSource, trained_columns: Sequence[str] = ()) -> Documents:
    notes: list[str] = []
    table = open_table(path, Reading(source.encoding, expected_names(source, trained_columns), notes.append))
    if table.is_longer_than(MAX_DOCUMENTS):
        raise too_many_documents(path)
    columns = _columns_of(table)
    text_at = columns.texts(source.text_columns, trained_columns)
    label_at = columns.require(LABEL, source.label_column)
    if label_at in text_at:
        raise UserError(
            f"{columns.names[label_at]!r} is both the label and a text column of {path}; "
            "give --text-column and --label-column different columns"
        )
    id_at, split_at = columns.find(ID, source.id_column), columns.find(SPLIT, source.split_column)

    texts: list[str] = []
    others_at = [at for at in dict.fromkeys((label_at, id_at, split_at)) if at is not None]
    cells: dict[int | None, list[Cell]] = {at: [] for at in others_at}
    for text, others in _texts_and_cells(table, text_at, others_at):
        texts.append(text)
        for at, cell in zip(others_at, others, strict=True):
            cells[at].append(cell)
    if not texts:
        raise UserError(f"{path} has a header but no rows; add a row for each document")

    label_cells = [parse_label_cell(cell, source.label_separator) for cell in cells[label_at]]
    ids = _ids(path, _stripped(cells.get(id_at, [])), bool(source.id_column), notes.append)
    parts = _parts(path, _stripped(cells.get(split_at, [])), bool(source.split_column), notes.append)
    return Documents(
        path.stem,
        ids=ids or [str(number) for number in range(1, len(texts) + 1)],
        texts=texts,
        labels=[tuple(filter(str.strip, [cell] if isinstance(cell, str) else cell)) for cell in label_cells],
        parts=parts or [None] * len(texts),
        multi_label=any(isinstance(cell, list) for cell in label_cells),
        text_columns=tuple(columns.names[at].strip() for at in text_at),
        notes=_describe_guess(columns, source, text_at, label_at, others_at) + notes,
    )


def stream_table(
    path: Path, source: DataSource, trained_columns: Sequence[str], notify: Notify
) -> Iterator[tuple[str, str]]:
    """Each row's id and text. The columns are checked at the call, and the rows as they are read."""
    table = open_table(path, Reading(source.encoding, expected_names(source, trained_columns), notify))
    columns = _columns_of(table)
    id_at = columns.find(ID, source.id_column)
    rows = _texts_and_cells(
        table, columns.texts(source.text_columns, trained_columns), [] if id_at is None else [id_at]
    )
    return ((_stripped(ids)[0] if ids else str(number), text) for number, (text, ids) in enumerate(rows, 1))


def _columns_of(table: Table) -> Columns:
    names = table.names()
    if not names:
        raise UserError(f"{table.path} is empty; it needs named columns and a row for each document")
    return Columns(table.path, names)


def _texts_and_cells(
    table: Table, text_at: list[int], others_at: list[int]
) -> Iterator[tuple[str, list[Cell]]]:
    for row in table.rows(text_at + others_at):
        yield join_text(map(as_text, row[: len(text_at)])), row[len(text_at) :]


def _stripped(cells: list[Cell]) -> list[str]:
    return [as_text(cell).strip() for cell in cells]


def _ids(path: Path, values: list[str], asked: bool, notify: Notify) -> list[str]:
    """The column's ids, or none if they don't tell the rows apart."""
    repeated = [value for value, count in Counter(values).items() if count > 1 and value]
    if not repeated and all(values):
        return values
    fault = f"repeats {some_of(repeated)}" if repeated else f"is empty in data row {values.index('') + 1}"
    if asked:
        raise UserError(
            f"the id column of {path} {fault}; give each row its own id, or leave out --id-column"
        )
    notify(f"The id column of {path.name} {fault}, so row numbers are used as ids.")
    return []


def _parts(path: Path, values: list[str], asked: bool, notify: Notify) -> list[Part | None]:
    """The column's parts, or none if it only has a split column's name."""
    parts = {value: part_named(value) for value in dict.fromkeys(values) if value}
    if unknown := [value for value, part in parts.items() if part is None]:
        if asked or any(parts.values()):
            raise UserError(
                f"the split column of {path} has {some_of(unknown)}, first in data row "
                f"{values.index(unknown[0]) + 1}; --split-column takes train, validation, test or nothing"
            )
        notify(f"The split column of {path.name} is ignored: it has {some_of(unknown)}, not train or test.")
        return []
    return [parts.get(value) for value in values]


def _describe_guess(
    columns: Columns, source: DataSource, text_at: list[int], label_at: int, others_at: list[int]
) -> list[str]:
    """Say which columns were found by name, where the file has others that could have been meant."""
    unused = [name for at, name in enumerate(columns.names) if name and at not in text_at + others_at]
    if not unused or (source.text_columns and source.label_column):
        return []
    return [
        f"Texts are from {some_of([columns.names[at] for at in text_at])} and labels from "
        f"{columns.names[label_at]!r}; to use {some_of(unused)}, give --text-column or --label-column."
    ]
