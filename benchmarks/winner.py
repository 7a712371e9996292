"""A finished sweep's winner beside its baselines on the test set, and through the prediction path.

python -m benchmarks.winner runs/auto-1234abcd [--encode 100]
"""

import argparse
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import torch

import docgraph
from docgraph.corpus.documents import join_text
from docgraph.corpus.splits import Role
from docgraph.pipeline import export, trial
from docgraph.pipeline.cell import Cell
from docgraph.pipeline.record import SweepRecord
from docgraph.pipeline.selection import ranked


class CachedVectors:
    """Stands in for a member's encoder, which in fp32 takes several times as long as it did in the sweep."""

    def __init__(self, cell: Cell) -> None:
        self._vectors = {
            join_text([cell.corpus.texts[row]]): vector
            for held_out in {False, cell.is_inductive}
            for row, vector in zip(cell.rows(held_out), export.document_vectors(cell, held_out), strict=True)
        }

    def tokenise(self, texts: Sequence[str]) -> Sequence[str]:
        return texts

    def encode(self, texts: Sequence[str]) -> torch.Tensor:
        return torch.from_numpy(np.stack([self._vectors[text] for text in texts]))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument(
        "--encode", type=int, help="test documents that are really encoded again (default: all)"
    )
    arguments = parser.parse_args()
    record = SweepRecord.load(arguments.folder)
    for name in record.data_names:
        winner, *others = (candidate.best_trial for candidate in ranked(record.of(name)))
        for each in [winner, *(other for other in others if other.is_baseline)]:
            metrics = trial.load_result(each.cell).metrics
            print(
                f"{name}: {metrics['val_accuracy']:.2%} validation, {metrics['test_accuracy']:.2%} test, {each.name}"
            )
        corpus, model = winner.cell.corpus, docgraph.load(arguments.folder / name / "model")
        rows = np.random.default_rng(0).permutation(corpus.rows(Role.TEST))
        texts, truth = [corpus.texts[row] for row in rows], np.array([corpus.labels[row][0] for row in rows])
        stand_ins: list[Any] = [CachedVectors(cell) for cell in winner.cell.members]
        members = [
            replace(member, encoder=vectors) for member, vectors in zip(model.members, stand_ins, strict=True)
        ]
        from_cache = np.array(replace(model, members=members).predict(texts))
        print(f"{name}: {np.mean(from_cache == truth):.2%} through the saved model, on cached vectors")
        encoded = np.array(model.predict(texts[: arguments.encode]))
        same, right = (encoded == labels[: len(encoded)] for labels in (from_cache, truth))
        print(
            f"{name}: {right.mean():.2%} on {len(encoded)} encoded again, of which {same.sum()} keep their label"
        )


if __name__ == "__main__":
    main()
