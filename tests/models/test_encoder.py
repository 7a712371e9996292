import shutil
from pathlib import Path

import pytest
import torch
from safetensors.torch import load_file, save_file
from transformers import AutoConfig, AutoModel

from docgraph.errors import UserError
from docgraph.models.encoder import Encoder
from docgraph.models.hub import resolve

SHAPE = {
    "vocab_size": 60,
    "hidden_size": 16,
    "num_hidden_layers": 2,
    "num_attention_heads": 2,
    "max_position_embeddings": 24,
}
ARCHITECTURES = {
    "bert": SHAPE | {"intermediate_size": 32},
    "roberta": SHAPE | {"intermediate_size": 32, "pad_token_id": 0},
    "mpnet": SHAPE | {"intermediate_size": 32},
    "distilbert": SHAPE | {"hidden_dim": 32},
    "modernbert": SHAPE | {"intermediate_size": 32, "pad_token_id": 0},
}


@pytest.mark.parametrize("pooling", ["cls", "mean"])
@pytest.mark.parametrize("architecture", ARCHITECTURES)
def test_vectors_and_gradients_equal_those_of_transformers(
    architecture, pooling, tiny_encoder, documents, tmp_path
):
    folder = shutil.copytree(tiny_encoder, tmp_path / "encoder")
    config = AutoConfig.for_model(architecture, **ARCHITECTURES[architecture], initializer_range=0.3)
    AutoModel.from_config(config).save_pretrained(folder)
    encoder = Encoder(folder, pooling, max_tokens=512)  # past the model's own limit, which must win
    texts = encoder.tokenise([*documents.texts[:12], "", "goal " * 100])
    states = [encoder.model(input_ids=torch.tensor(text).long()[None]).last_hidden_state[0] for text in texts]
    expected = torch.stack([one[0] if pooling == "cls" else one.mean(0) for one in states])
    torch.testing.assert_close(encoder(texts), expected, atol=1e-4, rtol=1e-4)
    torch.testing.assert_close(encoder.encode(texts), expected, atol=1e-4, rtol=1e-4)
    direction, weights = torch.randn_like(expected), list(encoder.parameters())
    gradients = [torch.autograd.grad(vectors, weights, direction) for vectors in (encoder(texts), expected)]
    torch.testing.assert_close(*gradients, atol=1e-3, rtol=1e-3)


def test_training_attention_with_almost_no_dropout_equals_inference(tiny_encoder, documents):
    encoder = Encoder(Path(tiny_encoder), "cls", 64)
    texts = encoder.tokenise(documents.texts[:9])
    expected = encoder.encode(texts)
    encoder.model.config.hidden_dropout_prob, encoder.model.config.attention_probs_dropout_prob = 0.0, 1e-9
    torch.testing.assert_close(encoder.train()(texts), expected, atol=1e-5, rtol=1e-4)


def test_a_long_text_is_the_weighted_mean_of_its_pieces(tiny_encoder):
    words = [
        "goal",
        "match",
        "team",
        "recipe",
        "oven",
        "flour",
        "orbit",
        "rocket",
        "planet",
        "coach",
        "league",
        "score",
    ]
    whole, piecewise = (Encoder(Path(tiny_encoder), "mean", 6, chunks=chunks) for chunks in (3, 1))
    pieces = piecewise.encode(piecewise.tokenise([" ".join(words[at : at + 3]) for at in (0, 3, 6)]))
    nine, short, twelve, more = whole.encode(
        whole.tokenise([" ".join(text) for text in (words[:9], words[:3], words, words * 2)])
    )
    torch.testing.assert_close(nine, (6 * pieces[0] + 3 * pieces[1] + 2 * pieces[2]) / 11)
    torch.testing.assert_close(short, pieces[0])
    assert torch.equal(twelve, more)
    torch.manual_seed(0)
    text = whole.tokenise([" ".join(words)])[0]
    drawn = [whole.chunker.draw(text)[1] for _ in range(1100)]
    assert [drawn.count(text[at]) for at in (1, 5, 9)] == pytest.approx([600, 300, 200], abs=50)


@pytest.mark.parametrize("count", [1, 99])
def test_freezing_leaves_the_upper_layers_to_train(count, tiny_encoder):
    encoder = Encoder(Path(tiny_encoder), "mean", 64)
    encoder.freeze_lowest(count)
    trained = {name for name, weight in encoder.model.named_parameters() if weight.requires_grad}
    assert trained == {
        f"encoder.layer.1.{name}" for name, _ in encoder.model.encoder.layer[1].named_parameters()
    }


def test_bf16_stays_close(tiny_encoder, documents):
    exact, rounded = (Encoder(Path(tiny_encoder), "mean", 64, precision) for precision in ("fp32", "bf16"))
    texts = exact.tokenise(documents.texts[:20])
    assert 0 < (exact.encode(texts) - rounded.encode(texts)).abs().max() < 0.05


def test_a_folders_revision_follows_its_content(tiny_encoder, tmp_path):
    copy = shutil.copytree(tiny_encoder, tmp_path / "copy")
    assert resolve(str(copy)).revision == resolve(tiny_encoder).revision
    assert resolve(str(copy)).pooling == "mean"
    (copy / "model.safetensors").write_bytes(b"changed")
    assert resolve(str(copy)).revision != resolve(tiny_encoder).revision


def test_a_folder_that_is_no_encoder(tmp_path):
    with pytest.raises(UserError, match="no config.json"):
        resolve(str(tmp_path))


def _rename_weights(folder):
    weights = load_file(folder / "model.safetensors")
    save_file({f"other.{name}": value for name, value in weights.items()}, folder / "model.safetensors")


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (lambda folder: [path.unlink() for path in folder.glob("tokenizer*")], "no tokenizer"),
        (_rename_weights, "no weights for"),
        (lambda folder: (folder / "model.safetensors").write_bytes(b"cut short"), "whole checkpoint"),
    ],
)
def test_an_incomplete_checkpoint_is_refused(damage, cause, tiny_encoder, tmp_path):
    folder = shutil.copytree(tiny_encoder, tmp_path / "encoder")
    damage(folder)
    with pytest.raises(UserError, match=cause):
        Encoder(folder, "cls", 64)
