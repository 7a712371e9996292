"""Finding an encoder: a folder, or a Hugging Face id pinned to a revision."""

import json
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from http import HTTPStatus
from pathlib import Path

from huggingface_hub import constants, hf_hub_download, snapshot_download, try_to_load_from_cache
from huggingface_hub.errors import EntryNotFoundError

from docgraph.cache.keys import checksum, digest
from docgraph.errors import UserError

_POOLING_FILE = "1_Pooling/config.json"
_TOKENIZER_FILES = ["*.json", "vocab.txt", "merges.txt", "*.model", "*.codes"]
_WEIGHT_FILES = (["model*.safetensors"], ["pytorch_model*.bin"])


@dataclass(frozen=True)
class Checkpoint:
    """A pretrained encoder, known well enough to plan and to make keys without its weights."""

    location: str
    revision: str
    """The hub's commit, or a digest of the folder's files."""
    is_local: bool
    pooling: str
    width: int
    depth: int
    vocabulary_size: int

    def folder(self) -> Path:
        """Where its files are, after a download if need be."""
        if self.is_local:
            return Path(self.location)
        for offline in (True, False):
            for weights in _WEIGHT_FILES:
                with suppress(FileNotFoundError):
                    folder = Path(
                        snapshot_download(
                            self.location,
                            revision=self.revision,
                            allow_patterns=_TOKENIZER_FILES + weights,
                            ignore_patterns=["onnx/*", "openvino/*", "coreml/*"],
                            local_files_only=offline,
                        )
                    )
                    if any(folder.glob(weights[0])):
                        return folder
        raise UserError(
            f"the weights of {self.location} can't be downloaded; check the connection, or name a folder"
        )


def resolve(name: str) -> Checkpoint:
    folder = Path(name).expanduser()
    if not folder.is_dir():
        return _resolve_on_hub(name)
    if not (folder / "config.json").is_file():
        raise UserError(
            f"the encoder folder {name} has no config.json; name a folder written by save_pretrained"
        )
    files = [path for path in [*folder.iterdir(), folder / _POOLING_FILE] if path.is_file()]
    revision = digest({path.relative_to(folder).as_posix(): checksum(path) for path in files})
    return _describe(str(folder.resolve()), revision, True, folder)


@cache
def _resolve_on_hub(name: str) -> Checkpoint:
    # A revision that is already on this machine is kept, so that a sweep resumes offline with the same keys.
    try:
        config = Path(try_to_load_from_cache(name, "config.json") or hf_hub_download(name, "config.json"))
        _fetch_pooling(name, config.parent.name)
    except Exception as error:
        raise UserError(
            f"the encoder {name!r} is not a folder, and the Hugging Face hub doesn't give it ({type(error).__name__}); "
            "check the name and the connection. An example is sentence-transformers/all-MiniLM-L6-v2"
        ) from None
    return _describe(name, config.parent.name, False, config.parent)


def _fetch_pooling(name: str, revision: str) -> None:
    """Only the hub's own "not found" means that there is none. Taking an outage for it would change the pooling."""
    if constants.HF_HUB_OFFLINE or try_to_load_from_cache(name, _POOLING_FILE, revision=revision):
        return
    try:
        hf_hub_download(name, _POOLING_FILE, revision=revision)
    except EntryNotFoundError as error:
        # A mirror's answer lacks the hub's headers, and so comes wrapped.
        answer = getattr(error, "response", getattr(error.__cause__, "response", None))
        if answer is None or answer.status_code != HTTPStatus.NOT_FOUND:
            raise


def _describe(location: str, revision: str, is_local: bool, folder: Path) -> Checkpoint:
    try:
        config = json.loads((folder / "config.json").read_bytes())
        pooling = (
            json.loads((folder / _POOLING_FILE).read_bytes()) if (folder / _POOLING_FILE).exists() else {}
        )
    except ValueError as error:
        raise UserError(
            f"a config.json of the encoder {location} is not JSON ({error}); restore it"
        ) from None
    if config.get("is_encoder_decoder"):
        raise UserError(
            f"{location} is an encoder-decoder model; choose an encoder such as FacebookAI/roberta-base"
        )
    means = pooling.get("pooling_mode_mean_tokens") or pooling.get("pooling_mode") == "mean"
    width = config.get("hidden_size") or config.get("dim", 768)
    depth = config.get("num_hidden_layers") or config.get("n_layers", 12)
    return Checkpoint(
        location, revision, is_local, "mean" if means else "cls", width, depth, config.get("vocab_size", 0)
    )
