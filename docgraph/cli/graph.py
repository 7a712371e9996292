"""`docgraph graph`"""

from argparse import Namespace

from docgraph import progress
from docgraph.cli.common import Outcome, aligned, overrides, source
from docgraph.settings import build_settings
from docgraph.settings.presets import preset


def run(arguments: Namespace) -> Outcome:
    given = overrides(arguments)
    layers = [preset(arguments.preset) if arguments.preset else {}, given]
    has_rule = build_settings(*layers).graph.edge_rule is not None
    if not has_rule and given.get("graph.similarity_encoder"):
        layers.append({"graph.threshold": 1})  # no pair passes it, and the cosines are still measured
    elif not has_rule:
        progress.say(
            "No document edges were asked for. For those, --set graph.threshold, neighbours or edge_budget."
        )
    from docgraph.pipeline.single import make_cell
    from docgraph.pipeline.statistics import graph_statistics

    # The graph is the same for every model, and this one needs no encoder of its own.
    one_hot = {"model.features": "one_hot", "model.gnn": "gcn", "model.gnn_weight": 1}
    statistics = graph_statistics(make_cell(source(arguments, arguments.data), *layers, one_hot))
    rows = [
        [name, f"{value:,}" if isinstance(value, int) else f"{value:.4g}"]
        for name, value in statistics.items()
        if value is not None
    ]
    return statistics, aligned(rows)
