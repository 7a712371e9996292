import pytest

from docgraph.settings import Settings, build_settings, flatten, parse_assignments
from docgraph.settings.dotted import spell
from docgraph.settings.presets import PRESETS


def test_values_as_people_type_them():
    given = [
        "train.lr=1e-3",
        "graph.threshold=null",
        "model.gnn=gcn,gat",
        "seed = [1, 2]",
        "words.stop_words=none",
    ]
    parsed = parse_assignments(given)
    assert (parsed.pop("model.gnn"), parsed.pop("seed")) == (["gcn", "gat"], [1, 2])
    settings = build_settings(parsed)
    assert (settings.train.lr, settings.graph.threshold, settings.words.stop_words) == (0.001, None, "none")


def test_naming_one_edge_rule_drops_an_earlier_one():
    assert build_settings({"graph.neighbours": 5}, {"graph.threshold": 0.9}).graph.edge_rule == (
        "threshold",
        0.9,
    )
    assert build_settings({"graph.neighbours": 5}, {"graph.threshold": None}).graph.edge_rule is None


@pytest.mark.parametrize("name", PRESETS)
def test_presets_are_valid_and_survive_being_spelled_out(name):
    settings = build_settings(PRESETS[name])
    assert settings != Settings()
    assert (
        build_settings(parse_assignments(f"{key}={spell(value)}" for key, value in flatten(settings).items()))
        == settings
    )
