"""docgraph's pruned propagation against DGL's stock layers on the whole graph."""

import numpy as np
import pytest
import torch
from torch.nn.functional import elu

from docgraph.graph.dgl_bridge import import_dgl
from tests.models.graphs import (
    ADJACENCY,
    DOCUMENTS,
    NORMALISED,
    VECTORS,
    make_classifier,
    make_graph,
    with_zero_words,
)

dgl = import_dgl()
DESTINATIONS, SOURCES = ADJACENCY.nonzero().T
WHOLE = dgl.graph((SOURCES, DESTINATIONS))


def dgl_gcn(hop):
    layer = dgl.nn.GraphConv(hop.spec.inputs, hop.spec.outputs, norm="none")
    pairs = [(hop.project.weight, layer.weight, torch.t), (hop.bias, layer.bias, torch.clone)]
    return lambda states: layer(WHOLE, states, edge_weight=NORMALISED[DESTINATIONS, SOURCES]), pairs


def dgl_gat(hop):
    heads, width, inputs = hop.weight.shape
    layer = dgl.nn.GATConv(inputs, width, heads)
    pairs = [
        (hop.weight, layer.fc.weight, lambda weight: weight.flatten(0, 1)),
        (hop.source_attention, layer.attn_l, lambda attention: attention[None]),
        (hop.destination_attention, layer.attn_r, lambda attention: attention[None]),
        (hop.bias, layer.bias, torch.clone),
    ]
    return lambda states: layer(WHOLE, states).flatten(1), pairs


@pytest.mark.parametrize("layers", [1, 2, 3])
@pytest.mark.parametrize(
    ("gnn", "twin", "dense"), [("gcn", dgl_gcn, False), ("gcn", dgl_gcn, True), ("gat", dgl_gat, False)]
)
def test_outputs_and_gradients_equal_dgls(gnn, twin, dense, layers):
    stack = make_classifier(gnn=gnn, layers=layers).gnn.stack
    our_inputs, their_inputs = (VECTORS.clone().requires_grad_() for _ in range(2))
    ours, theirs, parameters = (
        stack(our_inputs, stack.edges(make_graph(dense), "cpu")),
        with_zero_words(their_inputs),
        [],
    )
    for depth, hop in enumerate(stack.hops):
        layer, pairs = twin(hop)
        for own, other, convert in pairs:
            other.data.copy_(convert(own.detach()))
        theirs = layer(elu(theirs) if depth else theirs)
        parameters += pairs
    torch.testing.assert_close(ours, theirs[:DOCUMENTS], atol=1e-4, rtol=1e-4)
    direction = torch.randn_like(ours)
    ours.backward(direction)
    theirs[:DOCUMENTS].backward(direction)
    for own, other, convert in [*parameters, (our_inputs, their_inputs, torch.clone)]:
        torch.testing.assert_close(convert(own.grad), other.grad, atol=1e-4, rtol=1e-3)


@pytest.mark.parametrize("gnn", ["gcn", "gat"])
def test_two_layers_never_load_the_word_edges(gnn):
    stack = make_classifier(gnn=gnn).gnn.stack
    first, last = stack.edges(make_graph(load_word_edges=pytest.fail), "cpu")
    assert (first.sources, last.destinations) == (DOCUMENTS, DOCUMENTS)


@pytest.mark.parametrize("dense", [False, True])
def test_exports(dense):
    graph = make_graph(dense)
    np.testing.assert_allclose(graph.to_scipy().toarray(), ADJACENCY)
    exported = graph.to_dgl()
    sources, destinations = exported.edges()
    assert exported.num_edges() == len(SOURCES)
    torch.testing.assert_close(exported.edata["normalised"], NORMALISED[destinations, sources])
    assert exported.ndata["is_document"].sum() == DOCUMENTS
