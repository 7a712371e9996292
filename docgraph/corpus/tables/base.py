"""What every table format provides."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from docgraph.corpus.decoding import Notify

Cell = str | list[str]


@dataclass(frozen=True)
class Reading:
    """What a format needs to know besides the path."""

    encoding: str | None
    expected_names: frozenset[str]
    notify: Notify


class Table(ABC):
    def __init__(self, path: Path, reading: Reading) -> None:
        self.path = path
        self.reading = reading

    @abstractmethod
    def names(self) -> list[str]:
        """The names of the columns."""

    @abstractmethod
    def rows(self, positions: Sequence[int]) -> Iterator[list[Cell]]:
        """The cells of each data row in the columns at `positions`."""

    @abstractmethod
    def is_longer_than(self, limit: int) -> bool:
        """Whether there are more data rows than `limit`, found without keeping them."""


def as_cell(value: object) -> Cell:
    """Spell a typed value. A missing one is empty."""
    if isinstance(value, list):
        return [as_text(as_cell(item)) for item in value]
    if isinstance(value, bytes):
        return value.decode()
    is_missing = value is None or value != value  # Only NaN differs from itself.
    return "" if is_missing else str(value)


def as_text(cell: Cell) -> str:
    return cell if isinstance(cell, str) else "\n".join(cell)
