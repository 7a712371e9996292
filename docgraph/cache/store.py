"""The store: a step is built once, by one writer, and appears whole or not at all."""

import json
import os
import shutil
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

from filelock import FileLock, Timeout

from docgraph.cache.keys import Step, digest_file
from docgraph.errors import UserError

MANIFEST = "manifest.json"


def default_root() -> Path:
    user_cache = Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache")
    return Path(os.environ.get("DOCGRAPH_CACHE") or user_cache / "docgraph").expanduser().resolve()


@dataclass(frozen=True)
class Entry:
    step: Step
    label: str
    size: int
    last_used: float


@lru_cache(maxsize=4096)
def _digest_of_version(path: Path, modified: int, size: int) -> str:
    return digest_file(path)


def checksum(path: Path) -> str:
    """A file's digest, computed once for as long as the file stays the same."""
    status = path.stat()
    return _digest_of_version(path, status.st_ctime_ns, status.st_size)


@dataclass(frozen=True)
class Store:
    root: Path

    @classmethod
    def open(cls, root: str | Path | None = None) -> "Store":
        folder = Path(root).resolve() if root else default_root()
        try:
            folder.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise UserError(
                f"the cache can't be kept in {folder} ({error.strerror}); set DOCGRAPH_CACHE to a folder"
            ) from None
        return cls(folder)

    def has(self, step: Step) -> bool:
        """Whether the step was published. Unlike `find`, this doesn't read its files."""
        return (self.path(step) / MANIFEST).exists()

    def find(self, step: Step) -> Path | None:
        """The step's folder, or None if it is missing or any of its files has changed."""
        folder = self.path(step)
        try:
            files = json.loads((folder / MANIFEST).read_text())["files"]
            if any(checksum(folder / name) != expected for name, expected in files.items()):
                return None
        except (FileNotFoundError, ValueError, KeyError):
            return None
        with suppress(OSError):  # a cache that another user owns can still be read
            (folder / MANIFEST).touch()
        return folder

    def ensure(self, step: Step, build: Callable[[Path], object], label: str = "") -> Path:
        """The step's folder. If it isn't stored, `build` fills an empty one first."""
        if found := self.find(step):
            return found
        with self._lock(step):
            if found := self.find(step):
                return found
            folder, draft = self.path(step), self._draft(step)
            self._discard(step)
            draft.mkdir(parents=True)
            try:
                build(draft)
                files = {
                    path.relative_to(draft).as_posix(): digest_file(path)
                    for path in draft.rglob("*")
                    if path.is_file()
                }
                (draft / MANIFEST).write_text(json.dumps({"label": label, "files": files}))
                draft.rename(folder)
            finally:
                shutil.rmtree(draft, ignore_errors=True)
        return folder

    def remove(self, step: Step) -> bool:
        """Delete a step, unless it is being built."""
        try:
            with self._lock(step).acquire(blocking=False):
                self._discard(step)
        except Timeout:
            return False
        return True

    def entries(self, kind: str = "*") -> Iterator[Entry]:
        """The stored steps, and with no label the drafts of writers that may have died."""
        for folder in sorted((self.root / "steps").glob(f"{kind}/*")):
            label = ""
            with suppress(FileNotFoundError, ValueError, KeyError):
                label = json.loads((folder / MANIFEST).read_text())["label"]
            with suppress(FileNotFoundError):  # published or removed meanwhile
                files = [path.stat() for path in (folder, *folder.rglob("*"))]
                size, last_used = sum(file.st_size for file in files), max(file.st_mtime for file in files)
                yield Entry(Step(folder.parent.name, folder.stem), label, size, last_used)

    def _discard(self, step: Step) -> None:
        # Renamed first, so that no reader sees half a step.
        folder, draft = self.path(step), self._draft(step)
        shutil.rmtree(draft, ignore_errors=True)
        if folder.exists():
            shutil.rmtree(folder.rename(draft))

    def path(self, step: Step) -> Path:
        return self.root / "steps" / step.kind / step.key

    def _draft(self, step: Step) -> Path:
        return self.path(step).with_suffix(".draft")

    def _lock(self, step: Step) -> FileLock:
        # The system releases the lock when its holder dies, so the next writer takes over.
        return FileLock(self.root / "locks" / f"{step.kind}-{step.key}")
