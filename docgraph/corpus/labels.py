"""Labels as people type them: lists in one cell, and several spellings of one class."""

import ast
import re
import unicodedata
from collections import Counter, defaultdict
from contextlib import suppress
from dataclasses import replace

from docgraph.corpus.documents import Documents, some_of
from docgraph.corpus.tables.base import Cell, as_cell

_WRITTEN_LIST = re.compile(r"""\[\s*(["'].*["']\s*)?\]""")
_COMMON_SEPARATORS = ",;|"


def parse_label_cell(cell: Cell, separator: str | None) -> Cell:
    """One label, or a list where the cell holds several."""
    if isinstance(cell, list):
        return cell
    if _WRITTEN_LIST.fullmatch(cell.strip()):  # As JSON or pandas writes a list into a CSV file.
        with suppress(ValueError, SyntaxError):
            return as_cell(ast.literal_eval(cell.strip()))
    return [label.strip() for label in cell.split(separator)] if separator else cell


def unify_labels(documents: Documents) -> Documents:
    """Make one class of labels that differ only by case or outer spaces, under its commonest spelling."""
    uses: Counter[str] = Counter()
    for labels, part in zip(documents.labels, documents.parts, strict=True):
        for label in labels:
            uses[label] += part != "test"  # Test labels have no say in anything.
    spellings = defaultdict(list)
    for label in sorted(uses, key=lambda label: (-uses[label], label)):
        spellings[unicodedata.normalize("NFKC", label.strip()).casefold()].append(label)
    chosen = {label: group[0].strip() for group in spellings.values() for label in group}

    notes = list(documents.notes)
    if merged := [group for group in spellings.values() if len(group) > 1]:
        notes.append(f"Labels that differ only by case or outer spaces are one class: {some_of(merged)}.")
    if not documents.multi_label:
        notes += _suggest_separator(set(chosen.values()))
    unified = [tuple(dict.fromkeys(chosen[label] for label in labels)) for labels in documents.labels]
    return replace(documents, labels=unified, notes=notes)


def _suggest_separator(classes: set[str]) -> list[str]:
    for label in sorted(classes):
        for separator in _COMMON_SEPARATORS:
            if separator in label and all(piece.strip() in classes for piece in label.split(separator)):
                return [
                    f"{label!r} is read as one class; if it is several, give --label-separator {separator!r}."
                ]
    return []
