"""Which columns of a table hold the text, the label, the split and the id."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

from docgraph.corpus.documents import DataSource, some_of
from docgraph.errors import UserError


@dataclass(frozen=True)
class Kind:
    """A kind of column, and the names under which it is found without its flag."""

    flag: str
    best_names: tuple[str, ...]
    other_names: tuple[str, ...]


TEXT = Kind(
    "--text-column",
    ("text", "texts"),
    (
        "abstract",
        "body",
        "comment",
        "content",
        "description",
        "document",
        "message",
        "query",
        "question",
        "review",
        "sentence",
        "tweet",
        "utterance",
    ),
)
LABEL = Kind(
    "--label-column",
    ("label", "labels"),
    ("categories", "category", "class", "intent", "sentiment", "tag", "tags", "target", "topic"),
)
SPLIT = Kind("--split-column", ("split",), ("partition", "subset"))
ID = Kind("--id-column", ("id",), ("doc id", "document id", "ticket id", "uid", "uuid"))


def fold(name: str) -> str:
    """A column's name without its case, outer spaces and choice of word separator."""
    return re.sub(r"[\s_-]+", " ", name.strip().casefold())


def expected_names(source: DataSource, trained_columns: Iterable[str] = ()) -> frozenset[str]:
    """The folded names by which a header is told from a title."""
    asked = [
        *source.text_columns,
        *trained_columns,
        source.label_column,
        source.split_column,
        source.id_column,
    ]
    obvious = [name for kind in (TEXT, LABEL, SPLIT, ID) for name in kind.best_names + kind.other_names]
    return frozenset(fold(name) for name in asked + obvious if name)


@dataclass(frozen=True)
class Columns:
    """A table's column names, in which look-ups give positions."""

    path: Path
    names: Sequence[str]

    def has(self, name: str) -> bool:
        return bool(self._matching([fold(name)]))

    def find(self, kind: Kind, asked: str | None) -> int | None:
        """The column asked for, or else the obvious one, if there is exactly one."""
        if asked:
            return self.require(kind, asked)
        found = self._obvious(kind)
        return found[0] if len(found) == 1 else None

    def require(self, kind: Kind, asked: str | None) -> int:
        if asked:
            exact = [position for position, name in enumerate(self.names) if name == asked]
            found = exact or self._matching([fold(asked)])
        else:
            found = self._obvious(kind)
        if len(found) == 1:
            return found[0]
        noun = kind.best_names[0]
        if len({self.names[position] for position in found}) == 1:
            raise UserError(
                f"{self.path} has {len(found)} columns named {self.names[found[0]]!r}; rename one"
            )
        if found:
            cause = f"several possible {noun} columns ({some_of([self.names[at] for at in found])})"
        else:
            cause = f"no column {asked!r}" if asked else f"no obvious {noun} column"
        raise UserError(
            f"{self.path} has {cause}; give {kind.flag} one of the names in its header row: "
            f"{some_of([name for name in self.names if name], 30)}"
        )

    def texts(self, asked: Sequence[str], trained: Sequence[str] = ()) -> list[int]:
        """The columns asked for, or else those a model was trained on, or else the obvious one."""
        if not asked and any(map(self.has, trained)):
            if missing := [name for name in trained if not self.has(name)]:
                raise UserError(
                    f"{self.path} lacks {some_of(missing)} of the training data's text columns "
                    f"({some_of(trained)}); add what is missing, or choose columns with {TEXT.flag}"
                )
            asked = trained
        return [self.require(TEXT, name) for name in asked] or [self.require(TEXT, None)]

    def _obvious(self, kind: Kind) -> list[int]:
        return self._matching(kind.best_names) or self._matching(kind.other_names)

    def _matching(self, folded: Sequence[str]) -> list[int]:
        return [position for position, name in enumerate(self.names) if fold(name) in folded]
