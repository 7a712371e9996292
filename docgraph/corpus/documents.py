"""Where documents come from, and the documents as they were read."""

import re
import unicodedata
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from itertools import islice
from typing import Any, Literal

from docgraph.errors import UserError

Part = Literal["train", "validation", "test"]

MAX_DOCUMENTS = 2_000_000

_PART_NAMES: dict[str, Part] = {
    **dict.fromkeys(("train", "training"), "train"),
    **dict.fromkeys(("validation", "valid", "val", "dev"), "validation"),
    **dict.fromkeys(("test", "testing"), "test"),
}


@dataclass(frozen=True)
class DataSource:
    """A benchmark's name, `demo` or a path, with the options that say how to read a table."""

    data: str
    text_columns: tuple[str, ...] = ()
    label_column: str | None = None
    split_column: str | None = None
    id_column: str | None = None
    test_data: str | None = None
    label_separator: str | None = None
    encoding: str | None = None


@dataclass(frozen=True)
class Documents:
    """Parallel lists with one item for each row of the source, in its order."""

    name: str
    ids: list[str]
    texts: list[str]
    labels: list[tuple[str, ...]]
    """Empty for an unlabelled row. More than one only where `multi_label` is set."""
    parts: list[Part | None]
    """The split that the source gives, or None where it leaves the choice to docgraph."""
    multi_label: bool = False
    text_columns: tuple[str, ...] = ()
    """The table's columns that were joined into `texts`, so that prediction can find them again."""
    notes: list[str] = field(default_factory=list)
    """What the user should be told about how the source was read."""


@dataclass(frozen=True)
class Outline:
    """What is known about a data set without reading it."""

    name: str
    defaults: dict[str, Any] = field(default_factory=dict)
    """Dotted settings that belong to the data set's definition."""
    size: tuple[int, int, int] | None = None
    """Documents, words in all of them, and classes, where they are published."""


def join_text(values: Iterable[str]) -> str:
    """Make one text of a row's text columns, the same in training and in prediction."""
    text = unicodedata.normalize("NFC", "\n".join(filter(None, map(str.strip, values))))
    return text.replace("\r\n", "\n").replace("\r", "\n").replace("\N{NO-BREAK SPACE}", " ")


def part_named(name: str) -> Part | None:
    """The part that a name such as `Training`, `dev` or `20news-bydate-test` ends with."""
    return _PART_NAMES.get(re.split(r"[-_ ]", name.strip().lower())[-1])


def some_of(items: Sequence[object], limit: int = 5) -> str:
    """List the first few items for a message: `'a', 'b' and 7 more`."""
    shown = ", ".join(repr(item)[:60] for item in items[:limit])
    return f"{shown} and {len(items) - limit:,} more" if len(items) > limit else shown


def has_more_than(items: Iterable[object], limit: int) -> bool:
    """Count no further than needed, and keep nothing."""
    return any(True for _ in islice(items, limit, limit + 1))


def too_many_documents(where: object) -> UserError:
    return UserError(
        f"{where} has more than {MAX_DOCUMENTS:,} documents, the most that docgraph trains on; "
        "train on a sample, and label the rest with `docgraph predict`"
    )
