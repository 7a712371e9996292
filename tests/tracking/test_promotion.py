import pytest

from docgraph.errors import TrainingError
from docgraph.tracking.client import connect
from docgraph.tracking.promotion import promote
from docgraph.tracking.registry import SPLIT_TAG


def test_the_alias_follows_validation_scores_and_new_data(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    client = connect()
    client.create_registered_model("docgraph-own")

    def offer(score, split, test=0.5):
        tags = {SPLIT_TAG: split, "val_macro_f1": repr(score)}
        version = client.create_model_version("docgraph-own", "s3://unused/model", tags=tags).version
        winner = {"settings": {"metric": "macro_f1"}, "val_macro_f1": score, "test_macro_f1": test}
        return promote(
            {"best": {"own": winner | {"registered": f"models:/docgraph-own/{version}"}}}, "live", 0.6
        )

    def holder():
        return int(client.get_model_version_by_alias("docgraph-own", "live").version)

    assert (offer(0.8, "a"), holder()) == ({"own": "models:/docgraph-own/1"}, 1)
    assert (offer(0.7, "a", test=1.0), holder()) == ({"own": "models:/docgraph-own/1"}, 1)
    assert (offer(0.9, "a"), holder()) == ({"own": "models:/docgraph-own/3"}, 3)
    assert (offer(0.7, "b"), holder()) == ({"own": "models:/docgraph-own/4"}, 4)
    with pytest.raises(TrainingError, match="0.5000, under the minimum of 0.6"):
        offer(0.5, "c", test=1.0)
    assert holder() == 4
