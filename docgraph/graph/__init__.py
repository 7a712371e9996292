"""PPMI, TF-IDF and similarity edges, and the graph that they make."""
