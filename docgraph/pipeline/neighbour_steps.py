"""Steps behind smoothing: each document's nearest others, by its words and by its encoder's vector."""

from functools import partial

import numpy as np

from docgraph.graph.similarity import Units
from docgraph.graph.smoothing import Neighbourhood
from docgraph.inference.smoothing import Smoothing, centred_units
from docgraph.pipeline import word_steps
from docgraph.pipeline.cell import Cached, Cell
from docgraph.pipeline.edge_steps import nearest_step, read_nearest
from docgraph.pipeline.encoder_steps import model_reader


def source(cell: Cell, kind: str) -> Cached:
    """What neighbours of this kind are found by."""
    return word_steps.lexical_features(cell) if kind == "words" else model_reader(cell).vectors()


def nearest(cell: Cell, kind: str, held_out: bool) -> Cached:
    of = [source(cell, kind).step, kind == "encoder" and model_reader(cell).version()]
    return nearest_step(cell, partial(_units, cell, kind), of, held_out, cell.settings.labels.neighbours)


def load_neighbourhood(cell: Cell, held_out: bool) -> Neighbourhood:
    labels, shares, cosines = cell.settings.labels, cell.settings.neighbour_shares, {}
    for kind in shares:
        found = read_nearest(nearest(cell, kind, held_out).folder())
        cosines[kind] = (
            found.links(labels.neighbours, len(cell.rows())) if held_out else found.edges(labels.neighbours)
        )
    return Neighbourhood.of(cosines, shares, labels.smoothing)


def for_new_documents(cell: Cell, smoothed: np.ndarray) -> Smoothing:
    units = {kind: _units(cell, kind) for kind in cell.settings.neighbour_shares}
    return Smoothing(cell.settings, smoothed, units, _centre(cell) if "encoder" in units else np.empty(0))


def _centre(cell: Cell) -> np.ndarray:
    return model_reader(cell).load_vectors().mean(axis=0, dtype=np.float64).astype(np.float32)


def _units(cell: Cell, kind: str, held_out: bool = False) -> Units:
    if kind == "words":
        return word_steps.load_lexical_features(cell, held_out)
    return centred_units(model_reader(cell).load_vectors(held_out), _centre(cell))
