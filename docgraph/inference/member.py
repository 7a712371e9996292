"""One trained classifier, with all that it needs to score new text. It always runs in fp32."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path

import numpy as np
import torch
from safetensors import numpy as safe_numpy
from scipy.sparse import csr_array
from torch import Tensor

from docgraph.cache.files import read_json, write_json
from docgraph.corpus.words import Vocabulary
from docgraph.graph.attachment import Attachment
from docgraph.graph.similarity import Nearest, links_above, unit
from docgraph.graph.tfidf import tfidf_edges
from docgraph.inference.attached import NewDocuments
from docgraph.inference.calibration import Temperature, as_scores, probabilities
from docgraph.inference.smoothing import Smoothing
from docgraph.models.catalogue import Plugin
from docgraph.models.encoder import Encoder
from docgraph.models.fusion import Classifier, Sizes
from docgraph.models.lexicon import Lexicon, joined
from docgraph.models.weights import CLASSIFIER_FILE, load_weights, save_weights
from docgraph.settings import Settings, build_settings, flatten

MEMBER_FILE = "member.json"


@dataclass(frozen=True)
class StoredGraph:
    idf: np.ndarray
    degrees: np.ndarray
    units: np.ndarray
    """The documents' similarity vectors. Of width 0 if there are no document edges."""
    states: list[Tensor]
    threshold: float | None
    """The cosine that a threshold or an edge budget came to."""

    def links(self, units: np.ndarray, neighbours: int | None, device: str) -> csr_array:
        if not self.units.size:
            return csr_array((len(units), len(self.units)), dtype=np.float32)
        if self.threshold is not None:
            return links_above(units, self.units, self.threshold, device)
        assert neighbours is not None
        return Nearest.of(units, self.units, neighbours, device).links(neighbours, len(self.units))

    def save(self, path: Path) -> None:
        arrays = {"idf": self.idf, "degrees": self.degrees, "units": self.units}
        arrays |= {f"states.{hop}": states.cpu().numpy() for hop, states in enumerate(self.states)}
        safe_numpy.save_file({name: np.ascontiguousarray(array) for name, array in arrays.items()}, path)

    @classmethod
    def load(cls, path: Path, threshold: float | None, device: str) -> "StoredGraph":
        arrays = safe_numpy.load_file(path)
        hops = sum(name.startswith("states.") for name in arrays)
        states = [torch.from_numpy(arrays[f"states.{hop}"]).to(device) for hop in range(hops)]
        return cls(arrays["idf"], arrays["degrees"], arrays["units"], states, threshold)


def needs_lexicon(settings: Settings) -> bool:
    model = settings.model
    return model.is_lexical or not model.uses_encoder or "words" in settings.neighbour_shares


@dataclass(frozen=True)
class Member:
    settings: Settings
    classifier: Classifier
    vocabulary: Vocabulary
    lexicon: Lexicon | None
    """Only where `needs_lexicon`."""
    graph: StoredGraph | None
    encoder: Encoder | None
    similarity_encoder: Encoder | None
    """Only where document edges don't come from `encoder` itself."""
    plugin: Plugin | None
    smoothing: Smoothing | None
    temperature: Temperature
    device: str

    @torch.no_grad()
    def score(self, texts: Sequence[str]) -> tuple[Tensor, np.ndarray]:
        """Log-probabilities, and vectors by which documents can be compared."""
        settings, tokens = self.settings, self.vocabulary.encode(texts)

        def encode(encoder: Encoder, text: str) -> np.ndarray:
            read = self.vocabulary.decode(tokens) if text == "cleaned" else texts
            return encoder.encode(encoder.tokenise(read)).cpu().numpy()

        features = self.lexicon.transform(tokens) if self.lexicon else None
        if self.encoder:
            vectors = encode(self.encoder, settings.encoder.text)
            inputs = joined(vectors, features) if settings.model.is_lexical else vectors
        else:
            assert self.lexicon is not None
            vectors = self.lexicon.sketch(features)
            inputs = vectors[:, :0] if self.graph else features
        attachment = None
        if self.graph:
            similar = (
                encode(self.similarity_encoder, settings.similarity.text)
                if self.similarity_encoder
                else vectors
            )
            links = self.graph.links(unit(similar), settings.graph.neighbours, self.device)
            to_words = tfidf_edges(tokens.counts(), self.graph.idf, settings.graph.tfidf)
            attachment = Attachment(to_words, links, self.graph.degrees)
        documents = NewDocuments.prepare(self.classifier, inputs, attachment, self.device)
        scores = documents.score(self.classifier, self.graph.states if self.graph else []).cpu()
        if self.smoothing:
            shares = self.smoothing(
                probabilities(scores), {"words": features, "encoder": vectors}, self.device
            )
            scores = as_scores(shares, self.classifier.sizes.multi_label)
        return self.temperature(scores), vectors

    def save(self, folder: Path) -> None:
        folder.mkdir()
        encoders = {"encoder": self.encoder, "similarity_encoder": self.similarity_encoder}
        description = {
            "settings": flatten(self.settings),
            "sizes": asdict(self.classifier.sizes),
            "threshold": self.graph.threshold if self.graph else None,
            "temperature": self.temperature.value,
            "plugin": asdict(self.plugin) if self.plugin else None,
            "encoders": {
                name: {"pooling": encoder.pooling, "max_tokens": encoder.max_tokens, "chunks": encoder.chunks}
                for name, encoder in encoders.items()
                if encoder
            },
        }
        write_json(folder / MEMBER_FILE, description, indent=1)
        save_weights(self.classifier, folder / CLASSIFIER_FILE)
        self.vocabulary.save(folder)
        if self.lexicon:
            safe_numpy.save_file(asdict(self.lexicon), folder / "lexicon.safetensors")
        if self.graph:
            self.graph.save(folder / "graph.safetensors")
        if self.smoothing:
            self.smoothing.save(folder / "smoothing")
        for name, encoder in encoders.items():
            if encoder:
                encoder.save(folder / name)

    @classmethod
    def load(cls, folder: Path, device: str) -> "Member":
        description = read_json(folder / MEMBER_FILE)
        settings = build_settings(description["settings"])
        plugin = Plugin(**description["plugin"]) if description["plugin"] else None
        classifier = Classifier(settings.model, Sizes(**description["sizes"]), plugin)
        load_weights(classifier, folder / CLASSIFIER_FILE)
        encoders = {
            name: Encoder(folder / name, **how).to(device) for name, how in description["encoders"].items()
        }
        return cls(
            settings,
            classifier.to(device).eval(),
            Vocabulary.load(folder),
            Lexicon(**safe_numpy.load_file(folder / "lexicon.safetensors"))
            if needs_lexicon(settings)
            else None,
            StoredGraph.load(folder / "graph.safetensors", description["threshold"], device)
            if classifier.gnn
            else None,
            encoders.get("encoder"),
            encoders.get("similarity_encoder"),
            plugin,
            Smoothing.load(folder / "smoothing", settings) if settings.labels.smoothing else None,
            Temperature(description.get("temperature", 1.0)),
            device,
        )
