# The glossary of the report and the manual. After a change, run `make docs`.
# A term with `in_name` is also explained beside a winner whose name matches that pattern.
The sweep:
  - term: corpus, document
    meaning: A corpus is the set of texts that docgraph is given, and a document is one of them.
  - term: sweep
    meaning: One run of docgraph, which trains many models and keeps the best, the winner.
  - term: trial
    meaning: The training of one model, with one set of settings and one seed.
  - term: space
    meaning: The list of settings that a sweep tries. It has one or more stages, and a stage may build on the one before.
  - term: preset
    meaning: The settings of a well-known model, such as TextGCN, under one name.
  - term: baseline
    meaning: A simple model that a sweep tries too, so that the others have something to beat.
  - term: step, cache
    meaning: >-
      A step is a piece of work, such as encoding the texts, whose result is kept in a folder called the cache. Trials
      share steps, and a sweep that is run again skips those that it finds there.
  - term: seed
    meaning: The number that fixes a training's random choices. Another seed gives a slightly different model.
  - term: epoch
    meaning: One pass of training over the documents.
  - term: champion
    meaning: The version of a model that is meant to be used, in MLflow's store of models, the registry.
Scores:
  - term: training, validation, test
    meaning: >-
      Three separate sets of documents. Models learn from the first, the winner is chosen on the second, and the
      third only measures it. With few labels, five parts of the training set take turns at being the validation set,
      which is called cross-validation.
  - term: accuracy
    meaning: The share of documents that get exactly the right label or labels.
  - term: precision, recall, F1
    meaning: >-
      Precision is how often a predicted class is right, recall is how much of a class is found, and F1 combines
      them. Macro-F1 counts every class the same, and micro-F1 counts every label the same.
  - term: loss
    meaning: How little probability a model gives to the right labels. Lower is better, and training lowers it.
  - term: calibrated, temperature
    meaning: >-
      Scaled on validation, so that answers with a confidence of 0.8 are right about eight times in ten. The number
      that does the scaling is the temperature.
  - term: standard error
    meaning: How far a score typically lies from the true figure, because only so many documents were scored.
  - term: 95% interval
    meaning: >-
      The range in which the true figure probably lies, given that only so many documents were scored. If the
      interval of a difference includes zero, the difference may be chance.
  - term: verdict
    meaning: The report's answer to whether the graph, the GNN or document edges helped.
  - term: inductive, transductive
    meaning: >-
      Inductive scoring treats test documents as new text. Transductive scoring puts them in the graph, without
      their labels, as published results do.
What a model reads:
  - term: encoder
    meaning: A pretrained language model, which turns a text into a list of numbers, its vector.
  - term: token, pooling
    meaning: >-
      An encoder reads a text as tokens, which are words or parts of words. Each gets a vector. Pooling
      either averages those vectors or takes the first token's, which is called [CLS].
  - term: fine-tuning
    meaning: Training an encoder further, on your labels.
  - term: recipe
    meaning: "How the encoder is trained: frozen, cached or joint."
  - term: frozen
    in_name: \(frozen\)
    meaning: The encoder, a pretrained language model that turns each text into numbers, is used as it comes.
  - term: cached
    in_name: \(cached\)
    meaning: The encoder, a pretrained language model that turns each text into numbers, is first trained on your labels.
  - term: joint
    in_name: \(joint\)
    meaning: The encoder, a pretrained language model that turns each text into numbers, trains along with the GNN.
  - term: TF-IDF
    in_name: TF-IDF
    meaning: Counts of a text's words, in which rare words weigh more.
  - term: word topics
    in_name: word topics
    meaning: A text's word counts, condensed into groups of words that occur together.
  - term: graph
    meaning: Links between documents and their words, between words that occur together, and between similar documents.
  - term: document edges
    in_name: document edges
    meaning: Links in the graph between similar documents. Neighbours, a threshold or an edge budget chooses them.
  - term: neighbours
    in_name: \d neighbours
    meaning: Each document is linked to this many of the documents that are most like it.
  - term: threshold
    in_name: threshold \d
    meaning: Two documents are linked if their similarity, a cosine of at most 1, is above this.
  - term: edge budget
    in_name: edge budget
    meaning: The most similar pairs of documents are linked, until a document has this many links on average.
How a model decides:
  - term: LR, SVM
    in_name: \+ (LR|SVM)\b
    meaning: Logistic regression and the support vector machine, which are two linear classifiers.
  - term: penalty
    meaning: How strongly a linear model is kept from fitting its training documents too closely.
  - term: head
    meaning: A simple classifier that reads only the encoder's vector.
  - term: GNN
    in_name: GCN|GAT|SGC|λ
    meaning: >-
      A graph neural network, such as a graph convolutional network (GCN) or a graph attention network (GAT). It labels
      a document from the words and documents linked to it.
  - term: λ
    in_name: λ
    meaning: The GNN's share of the prediction, from 0 to 1. The rest comes straight from the encoder.
  - term: LSTM, fastText, SWEM, LEAM
    in_name: LSTM|fastText|SWEM|LEAM
    meaning: Small neural networks that read a text's words, and use no graph.
  - term: smoothing
    in_name: smoothing
    meaning: Part of each prediction comes from the most similar documents and their labels. This uses the graph.
  - term: label spreading
    in_name: label spreading
    meaning: Labels are passed along the graph to the unlabelled rows, and the model learns from those rows too.
  - term: self-training
    in_name: self-training
    meaning: The model labels the unlabelled rows itself, and learns again from those that it is surest of.
  - term: refitted
    in_name: refitted
    meaning: Once it had its validation score, the model was trained again, with the validation documents too.
  - term: average
    in_name: ^average of
    meaning: The mean of the predictions of several models.
