"""Arrays and JSON in a step's folder. Nothing is pickled."""

import errno
import json
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import numpy as np
from scipy.sparse import csr_array

from docgraph.drafts import replacing
from docgraph.errors import StorageError, UserError

NO_ROOM = (os.strerror(errno.ENOSPC), os.strerror(errno.EDQUOT))
_NEARLY_FULL = 2**16


def make_folder(folder: Path, remedy: str) -> Path:
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise UserError(f"can't write to {folder} ({error.strerror}); {remedy}") from None
    return folder.resolve()


@contextmanager
def naming_a_full_disk(folder: Path) -> Iterator[None]:
    """Each library reports a full disk in its own way, and NumPy only as a short write."""
    try:
        yield
    except StorageError:
        raise
    except Exception as error:
        is_full = any(words in str(error) for words in NO_ROOM)
        with suppress(OSError):
            is_full |= isinstance(error, OSError) and shutil.disk_usage(folder).free < _NEARLY_FULL
        if not is_full:
            raise
        raise StorageError(
            f"the disk is full while writing to {folder}; make room, for instance with `docgraph cache prune`"
        ) from None


def mend_weight_modes(ordinary: Path) -> None:
    """Give the weights in and below this file's folder its mode. safetensors makes them private, whatever the umask."""
    for path in ordinary.parent.rglob("*.safetensors"):
        with suppress(OSError):  # some file systems have no modes
            shutil.copymode(ordinary, path)


def write_json(path: Path, value: Any, indent: int | None = None) -> None:
    with replacing(path) as draft:
        draft.write_text(json.dumps(value, indent=indent))


def read_json(path: Path) -> Any:
    return json.loads(path.read_bytes())


def read_versioned(path: Path, newest: int) -> dict[str, Any]:
    """A JSON object, without its `format`, which mustn't be from a later docgraph."""
    stored = read_json(path)
    if (version := stored.pop("format")) > newest:
        raise UserError(
            f"{path} has format {version}, and this docgraph reads up to {newest}; upgrade docgraph"
        )
    return stored


def write_arrays(folder: Path, **arrays: np.ndarray) -> None:
    for name, array in arrays.items():
        np.save(folder / f"{name}.npy", array, allow_pickle=False)


def read_array(folder: Path, name: str) -> np.ndarray:
    """Mapped copy-on-write, so that the trials on a node share one copy in memory."""
    return np.asarray(np.load(folder / f"{name}.npy", mmap_mode="c"))


def write_sparse(folder: Path, name: str, matrix: csr_array) -> None:
    parts = {"data": matrix.data, "indices": matrix.indices, "indptr": matrix.indptr, "shape": matrix.shape}
    write_arrays(folder, **{f"{name}.{part}": np.asarray(array) for part, array in parts.items()})


def read_sparse(folder: Path, name: str) -> csr_array:
    *arrays, shape = (read_array(folder, f"{name}.{part}") for part in ("data", "indices", "indptr", "shape"))
    return csr_array(tuple(arrays), shape=tuple(shape.tolist()))
