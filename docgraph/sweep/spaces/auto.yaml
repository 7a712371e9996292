description: An Optuna search for the best model on any data
data: [demo]
budget: 40
settings:
  recipe: frozen
  graph.similarity_encoder: null
  model.heads: 2
stages:
  - name: search
    search:
      document edges:
        - graph.threshold: null
        - graph.neighbours: 5
        - graph.neighbours: 10
        - graph.neighbours: 20
        - graph.edge_budget: 10
      model.gnn: [gcn, gat, egcn]
      model.features: [encoder, encoder_words]
      model.gnn_weight: [0.3, 0.5, 0.7, 0.9]
      model.hidden: [128, 256]
      model.dropout: [0.2, 0.5, 0.7]
      train.lr: {low: 0.003, high: 0.03, log: true}
