"""A step's list of files. Its presence publishes the step, and its checksums expose damage."""

import json
import secrets
from dataclasses import asdict, dataclass
from pathlib import Path

from docgraph.cache.keys import checksum, digest, digest_file

MANIFEST = "manifest.json"


@dataclass(frozen=True)
class Manifest:
    label: str
    files: dict[str, str]
    build: str
    """Differs for every build of the step."""

    @classmethod
    def of(cls, folder: Path, label: str) -> "Manifest":
        paths = [path for path in folder.rglob("*") if path.is_file() and path != folder / MANIFEST]
        files = {path.relative_to(folder).as_posix(): digest_file(path) for path in paths}
        return cls(label, files, secrets.token_hex(8))

    @classmethod
    def decode(cls, data: bytes) -> "Manifest | None":
        """None if it is damaged."""
        try:
            stored = json.loads(data)
            manifest = cls(stored["label"], dict(stored["files"]), stored["build"])
            return manifest if stored["fingerprint"] == manifest.fingerprint else None
        except (ValueError, KeyError, TypeError):
            return None

    def encode(self) -> bytes:
        return json.dumps(asdict(self) | {"fingerprint": self.fingerprint}).encode()

    @property
    def fingerprint(self) -> str:
        """Equal for two builds exactly when they gave the same files."""
        return digest(self.files)

    def describes(self, folder: Path) -> bool:
        try:
            return all(checksum(folder / name) == expected for name, expected in self.files.items())
        except FileNotFoundError:
            return False
