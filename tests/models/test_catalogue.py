import sys
from pathlib import Path

import pytest

from docgraph.errors import UserError
from docgraph.models.catalogue import Plugin, layer_class

EXAMPLE = (Path(__file__).parents[2] / "tune" / "graphsage.py").read_text()


def test_a_module_in_the_working_folder_with_a_relative_import(tmp_path, monkeypatch):
    package = tmp_path / "my_layers"
    package.mkdir()
    (package / "__init__.py").write_text("from .mine import Mine")
    (package / "base.py").write_text(EXAMPLE)
    (package / "mine.py").write_text(
        "from .base import GraphSAGE\nclass Mine(GraphSAGE): learning_rate = 0.5"
    )
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("sys.path", list(sys.path))
    plugin = Plugin.read("my_layers:Mine")
    assert layer_class("", plugin).learning_rate == 0.5
    (package / "base.py").write_text(EXAMPLE + "# edited\n")
    assert Plugin.read("my_layers:Mine") != plugin


@pytest.mark.parametrize(
    ("source", "suffix", "message"),
    [
        (EXAMPLE, ":Sage", "after a colon: GraphSAGE"),
        ("x = 1", "", "no subclass"),
        ("def (", "", "SyntaxError"),
    ],
)
def test_a_wrong_plugin_is_explained(source, suffix, message, tmp_path):
    (tmp_path / "layer.py").write_text(source)
    with pytest.raises(UserError, match=message):
        Plugin.read(f"{tmp_path}/layer.py{suffix}")
