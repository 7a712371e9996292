"""What each part of the `auto` space is worth, on validation. No test label is read.

python -m benchmarks.ablation 20ng ohsumed
"""

import sys
from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import torch

from docgraph import progress
from docgraph.corpus.documents import DataSource
from docgraph.corpus.splits import Role
from docgraph.models.calibration import Temperature, probabilities
from docgraph.parts.features.finetuning import Finetuned
from docgraph.parts.features.vectors import Vectors
from docgraph.pipeline.from_data import make_trial
from docgraph.pipeline.trial import Trial
from docgraph.settings import Flat, flatten
from docgraph.settings.presets import preset
from docgraph.steps.costs import Shape
from docgraph.steps.data import StoredCorpus
from docgraph.sweep.planning.request import Request
from docgraph.training.metrics import Metrics, measure

SAMPLE = 1500
PLAIN: Flat = {"labels.smoothing": 0, "labels.self_training": 0, "labels.refit": False}
SMOOTHED: Flat = PLAIN | {"labels.smoothing": 0.5}
TAUGHT: Flat = SMOOTHED | {"labels.self_training": 1}
ALONE: Flat = {"model.features": "encoder"}
GCN: Flat = ALONE | {"model.gnn": "gcn", "model.gnn_weight": 0.5, "graph.neighbours": 10}


def averaged(first: Trial, second: Trial) -> Trial:
    return replace(first, settings=first.settings.model_copy(update={"average": 2}), partners=(second,))


def resplit(trial: Trial, roles: np.ndarray, rows: np.ndarray | None = None) -> Trial:
    """The trial on some of its rows, in other roles. The real test rows lose their labels."""
    corpus = trial.corpus
    rows = np.arange(len(roles)) if rows is None else rows
    changed = replace(
        corpus,
        ids=[corpus.ids[row] for row in rows],
        texts=[corpus.texts[row] for row in rows],
        labels=[() if corpus.roles[row] == Role.TEST else corpus.labels[row] for row in rows],
        roles=np.where(corpus.roles == Role.TEST, Role.UNLABELLED, roles).astype(corpus.roles.dtype)[rows],
    )
    return replace(trial, source=StoredCorpus.save(trial.store, changed))


def trials(name: str) -> Iterator[tuple[str, Trial]]:
    """A trial that is split anew is scored on its test rows, if it has any: they are the real validation rows."""
    source, request = DataSource(name), Request("auto")
    corpus = make_trial(source).corpus
    grid = request.grid(source, request.space.stages[1], {}, Shape.of(corpus))
    joined = [settings for _, settings in grid if settings.model.features == "encoder_tfidf"]
    frozen, tuned = (
        {key: value for key, value in flatten(settings).items() if not key.startswith("graph.")}
        for settings in (joined[0], next(settings for settings in joined if settings.recipe == "cached"))
    )

    frozen["precision"] = "fp32"  # so that int8 is no part of what fine-tuning gains

    def trial(*layers: Flat) -> Trial:
        return make_trial(source, *layers)

    yield "SVM on TF-IDF", trial(frozen, PLAIN, preset("tfidf-svm"))
    yield "frozen MiniLM", trial(frozen, PLAIN, ALONE)
    yield "frozen MiniLM + TF-IDF", trial(frozen, PLAIN)
    full = {"fine-tuned": PLAIN | ALONE, "+ TF-IDF": PLAIN, "+ smoothing": SMOOTHED}
    full |= {
        "  encoder's neighbours only": SMOOTHED | {"labels.word_share": 0},
        "  TF-IDF's neighbours only": SMOOTHED | {"labels.word_share": 1},
        "  no TF-IDF in the head": SMOOTHED | ALONE,
        "  no stemming": SMOOTHED | {"words.stemming": "none"},
        "  word pairs": SMOOTHED | {"model.word_pairs": True},
        "+ self-training": TAUGHT,
    }
    yield from ((label, trial(tuned, layer)) for label, layer in full.items())
    yield "+ average with frozen MiniLM", averaged(trial(tuned, TAUGHT), trial(frozen, TAUGHT))
    similarity = {"graph.similarity_encoder": frozen["encoder.name"], "graph.similarity_text": "raw"}
    gcn = trial(tuned, PLAIN, GCN, similarity, {"graph.similarity_tokens": frozen["encoder.max_tokens"]})
    yield "GCN on the fine-tuned vectors", gcn
    yield "average with that GCN", averaged(trial(tuned, TAUGHT), gcn)

    # The validation set plays the test set, so that a refit can be judged on it.
    train = np.random.default_rng(0).permutation(corpus.rows(Role.TRAIN))
    roles = np.where(corpus.roles == Role.VALIDATION, Role.TEST, corpus.roles)
    roles[train[::10]] = Role.VALIDATION
    for refit in (False, True):
        yield f"frozen, refit={refit}", resplit(trial(frozen, TAUGHT, {"labels.refit": refit}), roles)
    sample = np.sort([*train[:SAMPLE], *corpus.rows(Role.VALIDATION)])
    short = {"encoder.max_tokens": 128}
    readers = {"128 tokens": {}, "3 chunks": {"encoder.chunks": 3}, "[CLS]": {"encoder.pooling": "cls"}}
    for label, layer in (
        readers | {"cleaned text": {"encoder.text": "cleaned", "words.stemming": "none"}}
    ).items():
        yield (
            f"{SAMPLE} documents, {label}",
            resplit(trial(frozen, PLAIN, ALONE, short, layer), roles, sample),
        )

    numbers = [name.rpartition("/")[2] for name in corpus.ids]
    if all(number.isdigit() for number in numbers):  # 20NG's article numbers rise with the date
        known_rows, later = corpus.rows(Role.TRAIN, Role.VALIDATION), corpus.roles.copy()
        for label in corpus.classes:
            rows = sorted(
                (row for row in known_rows if corpus.labels[row] == (label,)),
                key=lambda row: int(numbers[row]),
            )
            later[rows] = np.where(np.arange(len(rows)) < 0.6 * len(rows), Role.TRAIN, Role.VALIDATION)
        for label, layer in {
            "frozen + TF-IDF": PLAIN,
            "+ smoothing": SMOOTHED,
            "+ self-training": TAUGHT,
        }.items():
            yield f"later documents, {label}", resplit(trial(frozen, layer), later)


def without_chunks(trial: Trial) -> Metrics:
    """The fine-tuned encoder and its head on only the first piece of each validation text."""
    store, encoding = trial.store, trial.chain.find(Vectors).in_graph
    encoder = encoding.open(store, encoding.precision)
    encoder.chunks = 1
    texts = encoding.pretrained.tokens(store, encoder, *trial.task.place(store, Role.VALIDATION))
    head = trial.chain.find(Finetuned).weights(store)
    scores = torch.nn.functional.linear(encoder.encode(texts).cpu(), **head).log_softmax(-1)
    targets = trial.corpus.targets(Role.VALIDATION)
    return measure(probabilities(Temperature.fit(scores, torch.from_numpy(targets))(scores)), targets)


def show(name: str, label: str, scores: Metrics) -> None:
    print(f"{name:8} {label:40} {100 * scores['accuracy']:6.2f} {scores['loss']:6.3f}", flush=True)


def main() -> None:
    for name in sys.argv[1:]:
        real_test = make_trial(DataSource(name)).corpus.test_labels_digest
        for label, trial in trials(name):
            with progress.sent_to(progress.Terminal()):
                result = trial.load_result(with_test=trial.corpus.test_labels_digest != real_test)
            show(name, label, result.test or result.validation)
            if label == "fine-tuned":
                show(name, "  first 128 tokens only", without_chunks(trial))


if __name__ == "__main__":
    main()
