"""From a file's bytes to its lines."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

from docgraph.corpus.documents import some_of
from docgraph.errors import UserError

Notify = Callable[[str], None]
"""Receives what the user should be told about how a source was read."""


@dataclass(frozen=True)
class TextFile:
    path: Path
    encoding: str

    @classmethod
    def detect(cls, path: Path, encoding: str | None, notify: Notify) -> "TextFile":
        """Use the given encoding, or else the one that chardet finds."""
        if encoding:
            return cls(path, encoding)
        import chardet

        data = path.read_bytes()
        found = chardet.detect(
            data,
            encoding_era=chardet.EncodingEra.MODERN_WEB,
            prefer_superset=True,
            compat_names=False,
            max_bytes=len(data) + 1,
        )["encoding"]
        if found is None:
            raise _undecodable(path, "text")
        if not (found.startswith("utf") or data.isascii()):
            accented = (word[:20] for word in data.decode(found, "replace").split() if not word.isascii())
            notify(
                f"{path.name} isn't UTF-8, and was read as {found}: {some_of(list(islice(accented, 3)))}. "
                "If that is garbled, give --encoding."
            )
        return cls(path, found)

    def lines(self, newline: str = "") -> Iterator[str]:
        """The lines, with their endings as they are in the file."""
        try:
            with self.path.open(encoding=self.encoding, newline=newline) as file:
                for line in file:
                    # Files that were joined have a byte-order mark at the start of each.
                    yield line.removeprefix("\ufeff")
        except UnicodeError as error:
            raise _undecodable(self.path, f"valid {self.encoding}") from error
        except LookupError as error:
            raise UserError(f"--encoding {self.encoding} is unknown; try utf-8, cp1252 or utf-16") from error


def _undecodable(path: Path, expected: str) -> UserError:
    return UserError(f"{path} isn't {expected}; save it as UTF-8, or name its encoding with --encoding")
