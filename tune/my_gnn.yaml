# A plug-in against GCN, with and without document edges.
data: [demo]
stages:
  - name: compare
    settings:
      graph.neighbours: 10
    axes:
      model.gnn: [gcn, "tune/graphsage.py:GraphSAGE"]
    control: true
  - name: lambda
    from_winner: true
    axes:
      model.gnn_weight: [0.3, 0.5, 0.7, 0.9]
