# The whole threshold × λ × GNN product, on one fine-tuned encoder for each data set.
data: [20ng, r8, r52, ohsumed, mr]
settings:
  preset: roberta-gcn
  recipe: cached
  data.scoring: transductive
  train.loss: branches  # so that the nine values of λ share one training
stages:
  - name: grid
    axes:
      graph.threshold: [null, 0.5, 0.95, 0.955, 0.96, 0.965, 0.97, 0.975, 0.98, 0.985, 0.99, 0.995]
      model.gnn_weight: [0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9]
      model.gnn: [gcn, gat]
    # Attention over a nearly complete graph is past the memory budget.
    exclude:
      - {model.gnn: gat, graph.threshold: 0.5}
