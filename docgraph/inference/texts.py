"""Texts, from the containers that Python users hold them in."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from docgraph.corpus.documents import join_text
from docgraph.errors import UserError


def as_texts(data: Any, columns: Sequence[str] = ()) -> list[str]:
    """A list, array or pandas column gives its items. A table gives `columns`, or else all, joined."""
    if isinstance(data, str | bytes):
        raise UserError("pass a list of texts, such as [text], rather than one string")
    if isinstance(data, pd.DataFrame):
        data = data[_pick_columns(data, columns)]
    cells = np.asarray(data if hasattr(data, "__array__") else list(data), dtype=object)
    if any(not isinstance(cell, str) and not pd.api.types.is_scalar(cell) for cell in cells.flat):
        raise UserError("each text has to be a string, not a list or another container")
    rows = np.where(pd.isna(cells), "", cells).reshape(len(cells), -1 if cells.size else 0)
    return [join_text(map(str, row)) for row in rows]


def _pick_columns(table: pd.DataFrame, columns: Sequence[str]) -> list[Any]:
    present = {str(name).strip().casefold(): name for name in table.columns}
    if not columns or len(present) == len(columns) == 1:
        return list(table.columns)
    if missing := [name for name in columns if name.casefold() not in present]:
        if list(present) == ["text"]:
            return [present["text"]]
        raise UserError(f"the model reads the columns {list(columns)}, and the table lacks {missing}")
    return [present[name.casefold()] for name in columns]
