"""An encoder's files, from the Hugging Face hub into its cache."""

import errno
import os
from contextlib import nullcontext, suppress
from functools import cache
from http import HTTPStatus
from itertools import product
from pathlib import Path

from huggingface_hub import constants, hf_hub_download, snapshot_download, try_to_load_from_cache
from huggingface_hub.errors import EntryNotFoundError
from huggingface_hub.utils import disable_progress_bars

from docgraph.cache.files import NO_ROOM
from docgraph.errors import UserError
from docgraph.models.encoder_files import FILES, POOLING_FILE

_OTHER_FILES = [
    "*.json",
    "*vocab.txt",
    "*merges.txt",
    "*.model",
    "*.codes",
    "chat_template.jinja",
    "[0-9]_Dense/*",
]
_WEIGHT_FILES = ("model*.safetensors", "pytorch_model*.bin")
_DISK_FAULTS = (*NO_ROOM, os.strerror(errno.EROFS), os.strerror(errno.EACCES))


def _failure(name: str, error: Exception, otherwise: str) -> UserError:
    """The hub's client passes a disk's error on in several types, so its words are read."""
    if fault := next((words for words in _DISK_FAULTS if words in str(error)), None):
        return UserError(
            f"the encoder {name} can't be written to {constants.HF_HUB_CACHE} ({fault}); "
            "make room there, or set HF_HOME to another folder"
        )
    return UserError(otherwise)


@cache
def described(name: str) -> Path:
    """A snapshot that has the files which describe the encoder. Its name is the revision."""
    try:
        folder = _snapshot(name)
    except Exception as error:
        raise _failure(
            name,
            error,
            f"the encoder {name!r} is not a folder, and the Hugging Face hub doesn't give it ({type(error).__name__}); "
            "check the name and the connection. An example is sentence-transformers/all-MiniLM-L6-v2",
        ) from None
    try:
        for file in FILES:
            _fetch(name, file, folder)
    except Exception as error:
        # Whatever fetched the pooling file fetched the encoder's other settings with it.
        if not try_to_load_from_cache(name, POOLING_FILE, revision=folder.name):
            raise _failure(
                name,
                error,
                f"the cache doesn't say how the encoder {name} pools, and the Hugging Face hub doesn't give it "
                f"({type(error).__name__}); run once with a connection, or name a folder that holds all its files",
            ) from None
    return folder


def _snapshot(name: str) -> Path:
    """A revision that is already on this machine is kept, so that a sweep resumes offline with the same keys."""
    for file in FILES[:2]:
        if isinstance(path := try_to_load_from_cache(name, file), str):
            return Path(path).parent
    try:
        return Path(hf_hub_download(name, FILES[0])).parent
    except EntryNotFoundError:  # as with a static encoder
        return Path(hf_hub_download(name, FILES[1])).parent


def _fetch(name: str, file: str, snapshot: Path) -> None:
    """Only the hub's own "not found" means that there is none. Taking an outage for it would change the pooling."""
    if try_to_load_from_cache(name, file, revision=snapshot.name):
        return
    try:
        hf_hub_download(name, file, revision=snapshot.name)
    except EntryNotFoundError as error:
        # A mirror's answer lacks the hub's headers, so it comes wrapped, and the cache doesn't note it.
        answer = getattr(error, "response", getattr(error.__cause__, "response", None))
        if answer is None or answer.status_code != HTTPStatus.NOT_FOUND:
            raise
        note = snapshot.parents[1] / ".no_exist" / snapshot.name / file
        with suppress(OSError):  # a cache that can only be read
            note.parent.mkdir(parents=True, exist_ok=True)
            note.touch()


@cache
def whole(name: str, revision: str) -> Path:
    """It fetches whatever the cache lacks, and with no connection makes do with the cache."""
    is_cached = isinstance(try_to_load_from_cache(name, "model.safetensors", revision=revision), str)
    failure = UserError(
        f"no weights of {name} can be found; check the name and the connection, or name a folder"
    )
    # The hub's client turns to the cache by itself, except where a proxy refuses the connection.
    for cache_only, weights in product((False, True), _WEIGHT_FILES):
        try:
            with disable_progress_bars() if is_cached else nullcontext():
                folder = Path(
                    snapshot_download(
                        name,
                        revision=revision,
                        allow_patterns=[*_OTHER_FILES, weights, f"*/{weights}"],
                        ignore_patterns=["onnx/*", "openvino/*", "coreml/*"],
                        local_files_only=cache_only,
                    )
                )
        except Exception as error:
            if not cache_only:
                failure = _failure(
                    name,
                    error,
                    f"the files of {name} can't all be downloaded ({type(error).__name__}); "
                    "check the connection, or name a folder",
                )
            continue
        if any(folder.glob(weights)) or any(folder.glob(f"0_*/{weights}")):
            return folder
    raise failure
