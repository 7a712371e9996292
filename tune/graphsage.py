"""GraphSAGE (Hamilton et al. 2017) as a plug-in: `--set model.gnn=tune/graphsage.py:GraphSAGE`."""

from torch import Tensor, nn

from docgraph.models import Edges, Layer, LayerSpec


class GraphSAGE(Layer):
    def __init__(self, spec: LayerSpec) -> None:
        super().__init__(spec)
        self.own = nn.Linear(spec.inputs, spec.outputs)
        self.neighbours = nn.Linear(spec.inputs, spec.outputs, bias=False)

    def forward(self, source: Tensor, destination: Tensor, edges: Edges) -> Tensor:
        return self.own(destination) + edges.mean(self.neighbours(source))
