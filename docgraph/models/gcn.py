"""Graph convolution (Kipf & Welling 2017): `D^-1/2 A D^-1/2 X W + b`."""

from torch import Tensor

from docgraph.models.edges import Edges
from docgraph.models.layer import Layer, LayerSpec, bias, projection


class GCN(Layer):
    ignores_zero_sources = True
    reads_destinations = False
    accepts_projected = True
    accepts_dense = True

    def __init__(self, spec: LayerSpec) -> None:
        super().__init__(spec)
        self.project = projection(spec)
        self.bias = bias(spec)

    def forward(self, source: Tensor, destination: Tensor, edges: Edges) -> Tensor:
        # Over listed edges, projecting the documents alone costs less than projecting every propagated row.
        if self.spec.constant_inputs and edges.is_dense:
            return self.project(edges.propagate_constant(source)) + self.bias
        return edges.propagate(self.project(source)).add_(self.bias)
