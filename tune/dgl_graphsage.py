"""The same model on DGL's layer, with the `dgl` extra: `--set model.gnn=tune/dgl_graphsage.py`."""

from dgl.nn import SAGEConv
from torch import Tensor

from docgraph.models import Edges, Layer, LayerSpec


class DglGraphSAGE(Layer):
    def __init__(self, spec: LayerSpec) -> None:
        super().__init__(spec)
        self.convolution = SAGEConv(spec.inputs, spec.outputs, "mean")

    def forward(self, source: Tensor, destination: Tensor, edges: Edges) -> Tensor:
        return self.convolution(edges.dgl, (source, destination))
