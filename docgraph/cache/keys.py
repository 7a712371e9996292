"""A step's name: a hash of everything that it reads."""

import hashlib
import json
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pydantic import BaseModel

DIGEST_LENGTH = 24


@dataclass(frozen=True)
class Step:
    kind: str
    key: str

    @classmethod
    def of(cls, kind: str, version: int, **inputs: Any) -> "Step":
        """Raise `version` whenever the same inputs would give another output."""
        return cls(kind, digest({"kind": kind, "version": version, "inputs": inputs}))


def _plain(value: Any) -> Any:
    if isinstance(value, Step):
        return value.key
    if isinstance(value, BaseModel):
        return value.model_dump()
    raise TypeError(f"a {type(value).__name__} can't be part of a key")


def digest(value: Any) -> str:
    canonical = json.dumps(value, sort_keys=True, default=_plain)
    return hashlib.sha256(canonical.encode()).hexdigest()[:DIGEST_LENGTH]


def digest_texts(texts: Iterable[str]) -> str:
    running = hashlib.sha256()
    for text in texts:
        encoded = text.encode(errors="surrogatepass")
        running.update(len(encoded).to_bytes(8) + encoded)
    return running.hexdigest()[:DIGEST_LENGTH]


def digest_file(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()[:DIGEST_LENGTH]
