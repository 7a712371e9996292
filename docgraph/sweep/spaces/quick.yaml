# A small grid of document edges × λ × GNN, and linear models with smoothing, on a small frozen encoder.
data: [demo]
settings:
  recipe: frozen
  graph.similarity_encoder: null
  # Narrow attention: the paper's 8 heads × 200 would take most of the sweep's time.
  model.heads: 2
  model.hidden: 128
stages:
  - name: grid
    axes:
      document edges:
        - graph.threshold: null
        - graph.neighbours: 10
        - graph.edge_budget: 10
      model.gnn_weight: [0.3, 0.7]
      model.gnn: [gcn, gat]
  - name: linear
    settings:
      model.gnn: none
      labels.refit: true
    axes:
      head:
        - model.features: encoder
        - {model.features: encoder_tfidf, model.linear: svm, model.word_pairs: true, words.stop_words: none}
      labels.smoothing: [0, 0.3]
    exclude:
      - {model.features: encoder_tfidf, words_above: 1000000}  # the SVM would take most of the sweep's time
