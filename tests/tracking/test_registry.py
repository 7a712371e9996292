from dataclasses import replace

import pytest

import docgraph
from docgraph.errors import UserError
from docgraph.pipeline import export, trial
from docgraph.pipeline.record import SweepRecord, Trial
from docgraph.settings.presets import preset
from docgraph.tracking.client import connect
from docgraph.tracking.runs import Tracker


def test_the_champion_moves_only_for_a_better_score_on_the_same_split(cell_of, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(UserError, match="no mlflow.db"):
        docgraph.load("models:/docgraph-topics@champion")
    tracker = Tracker(SweepRecord("id", "space", "frozen", "hardware", "command"), ["topics"])

    def register(accuracy, settings):
        cell = cell_of(preset("textgcn") | settings)
        result = trial.load_result(cell)
        export.save_model(cell, tmp_path / "model")
        winner = Trial(
            cell, "topics", ["stage"], replace(result, validation=result.validation | {"accuracy": accuracy})
        )
        tracker.register_or_defer(winner, tmp_path / "model")
        version = tracker.registered["topics"].rpartition("/")[2]
        return int(version), int(connect().get_model_version_by_alias("docgraph-topics", "champion").version)

    assert register(0.8, {"seed": 0}) == (1, 1)
    assert register(0.7, {"seed": 1}) == (2, 1)
    assert register(0.8, {"seed": 2}) == (3, 1)
    assert register(0.99, {"data.split_seed": 1}) == (4, 1)
    assert register(0.9, {"seed": 3}) == (5, 5)
    assert register(0.8, {"seed": 0}) == (1, 5)
    assert docgraph.load("models:/docgraph-topics/3").members[0].settings.seed == 2
    with pytest.raises(UserError, match="names are: docgraph-topics"):
        docgraph.load("models:/docgraph-topic@champion")


def test_a_failed_registration_is_caught_up_or_else_reported(cell_of, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    cell = cell_of(preset("tfidf-lr"))
    tracker = Tracker(SweepRecord("id", "space", "frozen", "hardware", "command"), ["topics"])
    tracker.register_or_defer(Trial(cell, "topics", ["stage"], trial.load_result(cell)), tmp_path / "late")
    assert not tracker.catch_up()
    export.save_model(cell, tmp_path / "late")
    assert tracker.catch_up()
    assert tracker.registered == {"topics": "models:/docgraph-topics/1"}
