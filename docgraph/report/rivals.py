"""The pairs of models that say whether a graph helped. Both sides choose among the same features and labels."""

from collections.abc import Iterator
from typing import NamedTuple

from docgraph.pipeline.selection import Candidate
from docgraph.report.study import Study, grouped


class Rivals(NamedTuple):
    subject: str
    feature: str
    """What the first has and the second lacks."""
    ours: Candidate
    theirs: Candidate
    is_unused: bool = False
    """Whether the first has the feature in name only, so that a difference has another cause."""


def _uses_no_graph(model: Candidate) -> bool:
    only_spreads = set(model.trial.chain.without_graph) == {"labels.spreading"}
    return only_spreads and all(result.spread_nothing for result in model.results)


def _features(model: Candidate) -> set[object]:
    """What it reads of a text, other than through a graph."""
    chain = model.trial.chain
    used, features = chain.parameters, (chain.parameters | chain.without_graph).get("model.features", "")
    reads_words = features != "encoder" or "labels.spreading" in used
    read = {
        chain.learner.encoder,
        used.get("model.learner"),  # a small network brings a pretrained table
        reads_words and "words",
        reads_words and used.get("model.word_pairs") and "pairs",
    }
    return set(filter(None, read))


def _rival(ours: Candidate, others: list[Candidate]) -> Candidate | None:
    """The best that has its labels and no other features, provided that one with all its features was tried."""
    has_refit, features = "labels.refit" in ours.trial.parameters, _features(ours)
    allowed = [each for each in others if _features(each) <= features]
    allowed = [each for each in allowed if ("labels.refit" in each.trial.parameters) == has_refit]
    return allowed[0] if any(_features(each) == features for each in allowed) else None


def rivals(study: Study) -> Iterator[Rivals]:
    """Each side is the best of its kind on validation."""
    single = [model for model in study.ranking if not model.trial.partners]
    with_graph = [model for model in single if model.trial.chain.without_graph]
    by_use_of_graph = grouped(single, lambda model: frozenset(model.trial.chain.without_graph))
    gnns = [model for model in study.graph_models if not (model.trial.partners or model.trial.chain.refiners)]
    # A GNN that label spreading taught meets a model that it taught too, or the GNN would get the credit for that.
    questions = (
        ("the graph", "a graph", with_graph, set[str]()),
        ("the GNN", "a GNN", gnns, {"labels.spreading"}),
    )
    for subject, feature, models, kept in questions:
        pairs = (
            (ours, _rival(ours, by_use_of_graph.get(frozenset(ours.trial.chain.without_graph) & kept, [])))
            for ours in models
        )
        if pair := next(((ours, theirs) for ours, theirs in pairs if theirs), None):
            yield Rivals(subject, feature, *pair, _uses_no_graph(pair[0]))
    for family in grouped(gnns, lambda model: model.trial.family).values():
        sides = [[model for model in family if model.is_control == wanted] for wanted in (False, True)]
        # Only the values of λ that both sides were tried at, or one would have had more to choose from.
        shared = set.intersection(*({model.settings.model.gnn_weight for model in side} for side in sides))
        if shared:
            ours, theirs = (
                next(model for model in side if model.settings.model.gnn_weight in shared) for side in sides
            )
            yield Rivals("document edges", "document edges", ours, theirs)
            return
