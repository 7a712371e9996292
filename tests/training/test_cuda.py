"""What only a GPU can show. The other tests train on one too, where there is one."""

import shutil
from contextlib import contextmanager

import pytest
import torch
from transformers import AutoConfig, AutoModel

from docgraph.corpus.splits import Role
from docgraph.models.encoder import Encoder
from docgraph.models.packing import Ragged
from docgraph.pipeline.workbench import Workbench
from docgraph.settings.schema import FinetuneSettings
from docgraph.training.finetune import Finetune
from docgraph.training.recipes import FullBatch, Joint
from docgraph.training.trainer import train_on

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no GPU")


@pytest.fixture
def flash_encoder(tiny_encoder, tmp_path):
    """Its heads are wide enough for FlashAttention."""
    folder = shutil.copytree(tiny_encoder, tmp_path / "encoder")
    config = AutoConfig.from_pretrained(folder, hidden_size=64, initializer_range=0.1)
    AutoModel.from_config(config).save_pretrained(folder)
    return folder


@contextmanager
def no_waiting():
    torch.cuda.set_sync_debug_mode("error")
    try:
        yield
    finally:
        torch.cuda.set_sync_debug_mode("default")


def relative_error(found, expected):
    found, expected = (torch.cat([part.flatten() for part in parts]) for parts in (found, expected))
    return (found - expected).norm() / expected.norm()


@pytest.mark.parametrize("pooling", ["cls", "mean"])
def test_replayed_steps_follow_the_batch_and_the_weights(pooling, flash_encoder, documents):
    fast, exact = (Encoder(flash_encoder, pooling, 64, precision).cuda() for precision in ("bf16", "fp32"))
    assert Ragged.suits(fast.model, torch.bfloat16)
    fast.model.config.hidden_dropout_prob = fast.model.config.attention_probs_dropout_prob = 0.0
    texts = fast.tokenise(documents.texts)
    for batch in (texts[:16], texts[20:29], texts[15::-1], texts[30:94], texts[:16]):
        direction = torch.randn(len(batch), fast.width, device="cuda")
        vectors = [fast.train()(batch), exact(batch)]
        for encoder, found in zip((fast, exact), vectors, strict=True):
            encoder.zero_grad()
            (found * direction).sum().backward()
        assert relative_error(*([found] for found in vectors)) < 0.03
        assert relative_error([fast.encode(batch)], vectors[1:]) < 0.03
        assert (
            relative_error(*([weight.grad for weight in each.parameters()] for each in (fast, exact))) < 0.05
        )
        for weight in fast.parameters():
            weight.data.add_(0.03 * torch.randn_like(weight))
        exact.load_state_dict(fast.state_dict())


def test_each_replay_draws_its_own_dropout(flash_encoder, documents):
    encoder = Encoder(flash_encoder, "cls", 64, "bf16").cuda().train()
    texts = encoder.tokenise(documents.texts[:8])
    torch.manual_seed(0)
    first, second = encoder(texts), encoder(texts)
    torch.manual_seed(0)
    assert torch.equal(encoder(texts), first)
    assert not torch.equal(first, second)


@pytest.mark.parametrize("precision", ["bf16", "fp32"])
@pytest.mark.parametrize("gnn", ["gcn", "gat", "sgc", "egcn"])
def test_no_step_waits_for_the_gpu(gnn, precision, flash_encoder, cell_of):
    cell = cell_of({"encoder.name": str(flash_encoder), "model.gnn": gnn, "data.scoring": "transductive"})
    encoder, bench = Encoder(flash_encoder, "mean", 64, precision).cuda(), Workbench(cell)
    texts, targets = encoder.tokenise(cell.corpus.texts), torch.tensor(cell.corpus.targets(Role.TRAIN)).cuda()
    task = (
        bench.model,
        bench.positions(Role.TRAIN),
        targets,
        bench.positions(Role.VALIDATION),
        cell.settings.train,
    )
    for recipe in (
        FullBatch(*task),
        Joint(*task, encoder, texts, []),
        Finetune(encoder, 3, texts[: len(targets)], targets, [], FinetuneSettings()),
    ):
        batches = recipe.batches()
        train_on(recipe, batches)
        with no_waiting():
            loss = train_on(recipe, batches)
        assert loss.isfinite()
