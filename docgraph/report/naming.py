"""What the report calls models, document edges and metrics."""

from collections.abc import Iterable
from dataclasses import dataclass

from docgraph.settings import Settings
from docgraph.settings.schema import EDGE_RULE_NAMES, GNN_NAMES

EdgeRule = tuple[str, float] | None

METRIC_NAMES = {"accuracy": "accuracy", "macro_f1": "macro-F1", "micro_f1": "micro-F1"}
_RULE_NAMES = {
    "threshold": "threshold {:g}",
    "neighbours": "{:g} neighbours",
    "edge_budget": "edge budget {:g}",
}
_FEATURE_NAMES = {"encoder": "", "encoder_words": " with word vectors", "one_hot": " on one-hot nodes"}


@dataclass(frozen=True)
class Family:
    """A kind of model, whatever its λ, document edges and training settings. Unused parts are None."""

    features: str
    gnn: str | None
    encoder: str | None
    recipe: str | None
    linear: str | None
    additions: tuple[str, ...]

    @classmethod
    def of(cls, settings: Settings) -> "Family":
        model = settings.model
        recipe = "cached" if settings.is_finetuned and not settings.is_joint else settings.recipe
        additions = {
            "smoothing": settings.labels.smoothing,
            "self-training": settings.labels.self_training,
            "refitted": settings.labels.refit,
            f"averaged with up to {settings.average - 1} more": settings.average > 1,
        }
        return cls(
            model.features if model.has_gnn or model.is_lexical else "encoder",
            model.gnn if model.has_gnn else None,
            settings.encoder.short_name if model.uses_encoder else None,
            recipe if model.uses_encoder else None,
            model.linear_name if model.is_lexical else None,
            tuple(name for name, is_used in additions.items() if is_used),
        )

    @property
    def gnn_name(self) -> str:
        """A plug-in goes by its class or its file."""
        gnn = self.gnn or ""
        return gnn.upper() if gnn in GNN_NAMES else gnn.rpartition(":")[2].rpartition("/")[2]

    def __str__(self) -> str:
        parts = [f"{self.encoder} ({self.recipe})"] * bool(self.encoder)
        parts += [f"TF-IDF + {self.linear}"] * bool(self.linear)
        parts += [self.gnn_name + _FEATURE_NAMES[self.features]] if self.gnn else []
        is_alone = not (self.linear or self.gnn or self.additions)
        return ", ".join([" + ".join(parts) + " alone" * is_alone, *self.additions])


def edge_rule(settings: Settings) -> EdgeRule:
    return settings.graph.edge_rule if settings.has_document_edges else None


def rule_name(rule: EdgeRule) -> str:
    return _RULE_NAMES[rule[0]].format(rule[1]) if rule else "no document edges"


def in_order(rules: Iterable[EdgeRule]) -> list[EdgeRule]:
    """Each once: no edges first, then by kind and value."""
    return sorted(set(rules), key=lambda rule: (EDGE_RULE_NAMES.index(rule[0]), rule[1]) if rule else (-1, 0))


def details(settings: Settings, weight: bool = True, edges: bool = True) -> list[str]:
    """λ and the document edges, where the model has them."""
    model, parts = settings.model, []
    if weight and model.has_gnn and model.uses_encoder:
        parts.append(f"λ = {model.gnn_weight:g}")
    if edges and model.has_gnn:
        parts.append(rule_name(edge_rule(settings)))
    return parts


def describe(settings: Settings, weight: bool = True, edges: bool = True) -> str:
    """For example, `roberta-base (joint) + GCN, λ = 0.7, threshold 0.97`."""
    return ", ".join([str(Family.of(settings)), *details(settings, weight, edges)])
