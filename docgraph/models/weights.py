"""A module's weights in a file."""

from pathlib import Path

from safetensors.torch import load_file, save_file
from torch import nn

CLASSIFIER_FILE = "classifier.safetensors"


def save_weights(module: nn.Module, path: Path) -> None:
    save_file({name: value.cpu().contiguous().clone() for name, value in module.state_dict().items()}, path)


def load_weights(module: nn.Module, path: Path) -> None:
    module.load_state_dict(load_file(path))
