"""The settings that a plug-in declares for itself."""

from pathlib import Path

import numpy as np
import pytest

import docgraph
from docgraph.corpus.splits import Role
from docgraph.errors import UserError
from docgraph.models import catalogue
from docgraph.models.catalogue import Plugin
from docgraph.pipeline import export
from docgraph.pipeline.record import SweepRecord
from docgraph.settings import ModelSettings, build_settings
from docgraph.sweep.planning.request import Request

TUNE = Path(__file__).parents[2] / "tune"
RESIDUAL, SAGE = str(TUNE / "residual_gcn.py"), str(TUNE / "graphsage.py")


def declaring(folder, settings):
    source = Path(SAGE).read_text().replace("LayerSpec\n", "LayerSpec, Setting\n", 1)
    (folder / "mine.py").write_text(f"{source}\n    own_settings = {settings}\n")
    return str(folder / "mine.py")


def test_its_value_reaches_the_key_the_layer_and_the_saved_model(trial_of, tmp_path):
    given = ({}, {"model.alpha": "1e-1"}, {"model.alpha": 1})
    default, same, other = (trial_of({"model.gnn": RESIDUAL} | each) for each in given)
    assert [each.parameters["model.alpha"] for each in (default, same, other)] == [0.1, 0.1, 1.0]
    assert default.step.key == same.step.key != other.step.key
    reported = other.load_probabilities(Role.TEST)
    assert np.abs(reported - default.load_probabilities(Role.TEST)).max() > 1e-3
    export.save_model(other, tmp_path / "model")
    texts = [other.corpus.texts[row] for row in other.corpus.rows(Role.TEST)]
    np.testing.assert_allclose(docgraph.load(tmp_path / "model").predict_proba(texts), reported, atol=1e-4)


def test_a_record_is_loaded_without_running_the_source(trial_of, tmp_path, monkeypatch):
    trials = [trial_of({"model.gnn": RESIDUAL} | each) for each in ({}, {"model.alpha": 0.3})]
    SweepRecord("", "", "", "", "", trials=trials).save(tmp_path)
    monkeypatch.setattr(catalogue, "_execute", lambda *_: pytest.fail("the source was run"))
    loaded = SweepRecord.load(tmp_path).trials
    assert [trial.name.rpartition(", ")[2] for trial in loaded] == ["model.alpha=0.1", "model.alpha=0.3"]
    assert [trial.chain.key for trial in loaded] == [trial.chain.key for trial in trials]


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"steps": 1.5}, "model.steps is 1.5; it should be a valid integer"),
        ({"steps": 0}, "model.steps is 0; it should be greater than 0"),
        ({"norm": "max"}, "model.norm is 'max'; it should be 'sum' or 'mean'"),
        ({"gain": float("nan")}, "model.gain is nan; it should be a finite number"),
    ],
)
def test_values_are_checked(given, message, tmp_path):
    own = "dict(steps=Setting(2, gt=0), norm=Setting('sum', choices=('sum', 'mean')), gain=Setting(1.0))"
    with pytest.raises(UserError, match=message):
        Plugin.read(declaring(tmp_path, own), ModelSettings(**given))


@pytest.mark.parametrize(
    ("own", "message"),
    [
        ("dict(alpha=0.1)", "give a docgraph.models.Setting"),
        ("dict(hidden=Setting(3))", "can't be called 'hidden'"),
        ("dict(alpha=Setting(2.0, le=1))", "the default of alpha is 2.0"),
        ("dict(alpha=Setting(None))", "give a number, a string"),
    ],
)
def test_a_wrong_declaration_is_refused(own, message, tmp_path):
    with pytest.raises(UserError, match=message):
        Plugin.read(declaring(tmp_path, own))


def test_with_no_plug_in_a_misspelt_name_is_refused_at_once():
    with pytest.raises(UserError, match="did you mean model.hidden"):
        build_settings({"model.hiden": 3})
    with pytest.raises(UserError, match="did you mean model.hidden"):
        Request(overrides={"model.hiden": [3, 4]}).check()


def test_with_a_plug_in_it_is_refused_before_any_training(trial_of, tiny_encoder):
    with pytest.raises(UserError, match="did you mean model.alpha"):
        trial_of({"model.gnn": RESIDUAL, "model.alpah": 0.2})
    with pytest.raises(UserError, match="no setting 'model.alpha'"):
        trial_of({"model.gnn": SAGE, "model.alpha": 0.2})
    both = {"encoder.name": tiny_encoder, "model.gnn": ["gcn", SAGE, RESIDUAL]}
    for wrong, message in [
        ({"model.alpah": [0.2]}, "mean model.alpha"),
        ({"model.alpha": [0, 2]}, "alpha is 2"),
    ]:
        with pytest.raises(UserError, match=message):
            docgraph.run_sweep(settings=both | wrong, dry_run=True)
