# The models that need no encoder, on the five benchmarks.
data: [20ng, r8, r52, ohsumed, mr]
baselines: false
stages:
  - name: words
    axes:
      preset: [tfidf-lr, textgcn, egcn]
  - name: sgc
    settings:
      preset: sgc
      words.cleaning: textsgc  # behind its published figures
    axes:
      train.weight_decay: [1.0e-4, 3.0e-4, 1.0e-3, 3.0e-3, 1.0e-2]
