"""A trial: its result, its weights, and its score on the test set, each a step of its own."""

import time
from collections.abc import Iterator
from dataclasses import asdict, astuple
from pathlib import Path
from typing import Any

import numpy as np
import torch

from docgraph.cache.files import read_array, read_json, write_arrays, write_json
from docgraph.cache.keys import Step
from docgraph.corpus.splits import Role
from docgraph.errors import StorageError
from docgraph.inference.calibration import Temperature, as_scores, probabilities
from docgraph.models.catalogue import layer_class
from docgraph.models.edges import too_dense
from docgraph.pipeline import edge_steps, encoder_steps, neighbour_steps, word_steps
from docgraph.pipeline.cell import Cached, Cell, Resolved
from docgraph.pipeline.fitting import Training
from docgraph.pipeline.labelling import Scores, labelling_identity
from docgraph.pipeline.result import RESULT_FORMAT, Result
from docgraph.pipeline.workbench import feature_scale, graph_identity
from docgraph.settings import Settings
from docgraph.training.checkpoints import Checkpoints
from docgraph.training.metrics import measure
from docgraph.training.trainer import History, OnEpoch

SCORED_ROLES = (Role.VALIDATION, Role.TEST, Role.UNLABELLED)
LINEAGE_FILE = "lineage.json"
_EVICTIONS_BORNE = 4


def shared_steps(cell: Cell) -> Iterator[Cached]:
    """The costly steps that this cell may have in common with others. Each one's key may need the earlier built."""
    settings, model, sides = cell.settings, cell.settings.model, sorted({False, cell.is_inductive})
    if model.has_gnn:
        yield word_steps.text_graph(cell)
    if settings.has_document_edges:
        yield edge_steps.edge_summary(cell)
    if model.uses_encoder:
        yield from (encoder_steps.model_reader(cell).vectors(held_out) for held_out in sides)
    if model.has_head:
        yield encoder_steps.head(cell)
    for kind in settings.neighbour_shares:
        yield from (neighbour_steps.nearest(cell, kind, held_out) for held_out in sides)


def accepts_dense(settings: Settings, resolved: Resolved) -> bool:
    return layer_class(settings.model.gnn, resolved.plugin).accepts_dense


def check_fits(cell: Cell) -> None:
    summary = edge_steps.load_edge_summary(cell)
    if summary and summary.is_dense and not accepts_dense(cell.settings, cell.resolved):
        raise too_dense(cell.settings.model.gnn)


def _identity(cell: Cell) -> dict[str, Any]:
    """What training reads. Sections that the model has no use for are left out, so such cells train once."""
    settings, model = cell.settings, cell.settings.model
    identity: dict[str, Any] = {"task": cell.corpus.task_digest, "scoring": settings.data.scoring}
    if model.has_head:
        identity["head"] = encoder_steps.head_identity(cell)
    if model.uses_encoder:
        identity["vectors"] = encoder_steps.model_reader(cell).vectors().step
    if model.has_gnn:
        # One-hot SGC starts from zeros and has no dropout, so no seed can change it.
        is_random = settings.is_joint or (model.gnn, model.features) != ("sgc", "one_hot")
        identity |= {
            "graph": graph_identity(cell),
            "model": model.model_dump()
            | ({"gnn": astuple(cell.resolved.plugin)} if cell.resolved.plugin else {}),
            "train": settings.train.model_dump() | {"epochs": settings.epochs, "patience": settings.patience},
            "run": [settings.seed * is_random, settings.metric, settings.is_joint],
        }
    if cell.as_trained != cell:
        identity["weights"] = trial(cell.as_trained).step
    return identity | labelling_identity(cell)


def trial(cell: Cell, on_epoch: OnEpoch | None = None) -> Cached:
    """Making this key builds the cell's document edges, if they aren't stored."""
    if cell.partners:
        members = [trial(member).step for member in cell.members]
        return cell.cached("trial", 1, lambda folder: _average(cell, folder), members=members)
    return cell.cached("trial", 1, lambda folder: _run(cell, folder, on_epoch), **_identity(cell))


def weights_step(cell: Cell) -> Step:
    """Kept apart from the result, because they are large and can be trained again."""
    return Step("weights", trial(cell).step.key)


def _encoder_fingerprint(cell: Cell) -> str | None:
    return cell.store.fingerprint(encoder_steps.finetuned(cell).step) if cell.settings.is_finetuned else None


def _lineage(cell: Cell) -> dict[str, Any]:
    if cell.partners:
        return {"members": [cell.store.fingerprint(trial(member).step) for member in cell.members]}
    return {"weights": cell.store.fingerprint(weights_step(cell)), "encoder": _encoder_fingerprint(cell)}


def has_weights(cell: Cell) -> bool:
    """Whether the very weights that gave the result are stored, and the very encoder that they were trained on."""
    store, is_finetuned = cell.store, cell.settings.is_finetuned
    result = store.find(trial(cell).step)
    if result and cell.partners:
        return all(map(has_weights, cell.members)) and read_json(result / LINEAGE_FILE) == _lineage(cell)
    if not (result and store.find(weights_step(cell))):
        return False
    if is_finetuned and not store.find(encoder_steps.finetuned(cell).step):
        return False
    return read_json(result / LINEAGE_FILE) == _lineage(cell)


def ensure_weights(cell: Cell) -> Path:
    """Another device or thread count may train other weights, so their result is made again with them.

    For an average, the folder is its first member's.
    """
    if cell.partners:
        for member in cell.members:
            ensure_weights(member)
    elif cell.settings.is_finetuned:
        encoder_steps.finetuned(cell).folder()
    for _ in range(_EVICTIONS_BORNE):
        if has_weights(cell) and (weights := cell.store.find(weights_step(cell.members[0]))):
            return weights
        for outdated in (trial(cell), score_on_test(cell)):
            cell.store.remove(outdated.step)
        trial(cell).folder()
    raise StorageError(f"another process keeps deleting steps from {cell.store.root}; try again when it ends")


def is_finished(cell: Cell) -> bool:
    """Whether the result is stored. This builds nothing."""
    for member in cell.members:
        if member.settings.has_document_edges and not cell.store.find(edge_steps.edge_summary(member).step):
            return False
    return cell.store.find(trial(cell).step) is not None


def load_probabilities(cell: Cell, role: Role) -> np.ndarray:
    """Calibrated, for the rows `corpus.rows(role)`."""
    return read_array(trial(cell).folder(), role.name.lower())


def score_on_test(cell: Cell) -> Cached:
    """The only step that reads the test labels."""

    def build(folder: Path) -> None:
        targets = cell.corpus.targets(Role.TEST)
        write_json(
            folder / "test.json",
            measure(load_probabilities(cell, Role.TEST), targets) if len(targets) else {},
        )

    return cell.cached("test-score", 1, build, trial=trial(cell), labels=cell.corpus.test_labels_digest)


def load_result(cell: Cell, with_test: bool = True) -> Result:
    """Train the cell if need be."""
    cached, summary = trial(cell), edge_steps.load_edge_summary(cell)
    test, edges = score_on_test(cell).json("test") if with_test else {}, asdict(summary) if summary else {}
    return Result.read(cached.folder(), cached.step.key, test, edges)


def _run(cell: Cell, folder: Path, on_epoch: OnEpoch | None) -> None:
    check_fits(cell)
    for step in shared_steps(cell):
        step.folder()
    if cell.settings.model.min_max_scaling:
        feature_scale(cell).folder()
    if is_borrowed := cell.as_trained != cell:
        trial(cell.as_trained, on_epoch).folder()
    started, training = time.monotonic(), Training(cell)
    if is_borrowed:
        training.adopt(ensure_weights(cell.as_trained))
        result = load_result(cell.as_trained, with_test=False)
        history = History(result.epochs, result.best_epoch)
    else:
        checkpoints = Checkpoints(cell.store, trial(cell).step, cell.corpus.name, _encoder_fingerprint(cell))
        history = training.fit(on_epoch, checkpoints)
        started -= checkpoints.earlier_seconds
    scores = training.label()
    cell.store.put(weights_step(cell), training.save, cell.corpus.name)
    _write_result(cell, folder, scores, history, time.monotonic() - started)


def _average(cell: Cell, folder: Path) -> None:
    members, scores = cell.members, {}
    for role in SCORED_ROLES:
        mean = np.mean([load_probabilities(member, role) for member in members], axis=0)
        scores[role] = as_scores(mean, cell.corpus.multi_label)
    seconds = sum(load_result(member, with_test=False).seconds for member in members)
    _write_result(cell, folder, scores, History(), seconds)


def _write_result(cell: Cell, folder: Path, scores: Scores, history: History, seconds: float) -> None:
    targets = cell.corpus.targets(Role.VALIDATION)
    temperature = Temperature.fit(scores[Role.VALIDATION], torch.from_numpy(targets))
    calibrated = {role: probabilities(temperature(score)) for role, score in scores.items()}
    nothing = np.empty((0, len(cell.corpus.classes)), np.float32)
    write_arrays(folder, **{role.name.lower(): calibrated.get(role, nothing) for role in SCORED_ROLES})
    write_json(folder / LINEAGE_FILE, _lineage(cell))
    result = {
        "format": RESULT_FORMAT,
        "validation": measure(calibrated[Role.VALIDATION], targets),
        "temperature": temperature.value,
        "seconds": seconds,
    }
    write_json(folder / "result.json", result | asdict(history))
