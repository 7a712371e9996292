"""Smoothing a new document's prediction with those of its nearest stored documents."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
from scipy.sparse import csr_array

from docgraph.cache.files import read_array, read_sparse, write_arrays, write_sparse
from docgraph.graph.similarity import Nearest, Units, unit
from docgraph.graph.smoothing import Neighbourhood
from docgraph.settings import Settings


def centred_units(vectors: np.ndarray, centre: np.ndarray) -> np.ndarray:
    """Some encoders' vectors all point nearly one way, so that their plain cosines tell little."""
    return unit(vectors - centre)


@dataclass(frozen=True)
class Smoothing:
    settings: Settings
    shares: np.ndarray
    """The stored documents' smoothed probabilities, or their labels where those are known."""
    units: dict[str, Units]
    """The stored documents' unit vectors, for each kind of neighbour."""
    centre: np.ndarray

    def __call__(self, own: np.ndarray, features: Mapping[str, Units], device: str) -> np.ndarray:
        """`features` are the new documents' TF-IDF (`words`) and vectors (`encoder`)."""
        count, links = self.settings.labels.neighbours, {}
        for kind, stored in self._searched.items():
            queries = centred_units(features[kind], self.centre) if kind == "encoder" else features[kind]
            links[kind] = Nearest.of(queries, stored, count, device).links(count, len(self.shares))
        neighbourhood = Neighbourhood.of(
            links, self.settings.neighbour_shares, self.settings.labels.smoothing
        )
        return neighbourhood.blend(own, self.shares)

    @cached_property
    def _searched(self) -> dict[str, Units]:
        """A search by words reads the stored documents word by word, and would convert them for every call."""
        return {
            kind: units.tocsc() if isinstance(units, csr_array) else units
            for kind, units in self.units.items()
        }

    def save(self, folder: Path) -> None:
        folder.mkdir()
        write_arrays(folder, shares=self.shares, centre=self.centre)
        if "encoder" in self.units:
            write_arrays(folder, encoder=self.units["encoder"])
        if "words" in self.units:
            write_sparse(folder, "words", self.units["words"])

    @classmethod
    def load(cls, folder: Path, settings: Settings) -> "Smoothing":
        readers = {"encoder": read_array, "words": read_sparse}
        units = {kind: readers[kind](folder, kind) for kind in settings.neighbour_shares}
        return cls(settings, read_array(folder, "shares"), units, read_array(folder, "centre"))
