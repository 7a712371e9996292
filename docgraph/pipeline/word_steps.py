"""Steps made of words: the vocabulary, and the graph's word edges."""

from pathlib import Path

import numpy as np
from scipy.sparse import csr_array

from docgraph import progress
from docgraph.cache.files import read_array, read_sparse, write_arrays, write_json, write_sparse
from docgraph.corpus.words import Tokens, Vocabulary, stop_words
from docgraph.graph.assembly import Graph
from docgraph.graph.tfidf import inverse_document_frequency, tfidf_edges
from docgraph.models.lexicon import Lexicon
from docgraph.pipeline.cell import Cached, Cell


def raw_texts(cell: Cell, held_out: bool) -> list[str]:
    texts = cell.corpus.texts
    return [texts[row] for row in cell.rows(held_out)]


def words(cell: Cell) -> Cached:
    settings = cell.settings.words

    def build(folder: Path) -> None:
        vocabulary, tokens = Vocabulary.fit(raw_texts(cell, held_out=False), settings)
        outside = vocabulary.encode(raw_texts(cell, held_out=True))
        vocabulary.save(folder)
        write_arrays(folder, ids=tokens.ids, offsets=tokens.offsets, size=np.array([len(vocabulary.words)]))
        write_arrays(folder, held_out_ids=outside.ids, held_out_offsets=outside.offsets)

    rules = [
        settings.cleaning,
        sorted(stop_words(settings.stop_words)),
        settings.stemming,
        settings.least_count,
    ]
    return cell.cached("words", 1, build, texts=cell.graph_texts, rules=rules)


def load_tokens(cell: Cell, held_out: bool = False) -> Tokens:
    folder, prefix = words(cell).folder(), "held_out_" * held_out
    ids, offsets = (read_array(folder, prefix + name) for name in ("ids", "offsets"))
    return Tokens(ids, offsets, int(read_array(folder, "size")[0]))


def load_vocabulary(cell: Cell) -> Vocabulary:
    return Vocabulary.load(words(cell).folder())


def text_graph(cell: Cell) -> Cached:
    settings = cell.settings.graph

    def build(folder: Path) -> None:
        from docgraph.graph.pmi import Ppmi  # Numba takes a moment to import, and only a build needs it

        progress.say(f"{cell.corpus.name}: counting words", transient=True)
        tokens = load_tokens(cell)
        counts = tokens.counts()
        idf = inverse_document_frequency(counts, settings.tfidf) * settings.tfidf_edges
        degrees, neighbours = np.zeros(len(idf)), np.zeros(len(idf), np.int64)
        if settings.word_edges:
            degrees, neighbours = Ppmi(tokens, settings.window, settings.pmi).degrees()
        write_arrays(folder, idf=idf, word_degrees=degrees, word_neighbours=neighbours)
        write_sparse(folder, "tfidf", tfidf_edges(counts, idf, settings.tfidf))
        statistics = {
            "documents": len(tokens),
            "words": len(idf),
            "mean_words": len(tokens.ids) / len(tokens),
            "ppmi_edges": int(neighbours.sum()),
            # As the paper counts them: a word that is in every document has edges, of weight zero.
            "tfidf_edges": counts.nnz * settings.tfidf_edges,
        }
        write_json(folder / "statistics.json", statistics)

    ppmi = [settings.window, settings.pmi] if settings.word_edges else None
    return cell.cached(
        "text-graph", 1, build, words=words(cell), ppmi=ppmi, tfidf=settings.tfidf_edges and settings.tfidf
    )


def word_edges(cell: Cell) -> Cached:
    def build(folder: Path) -> None:
        from docgraph.graph.pmi import Ppmi

        ppmi = Ppmi(load_tokens(cell), cell.settings.graph.window, cell.settings.graph.pmi)
        write_sparse(folder, "ppmi", ppmi.edges(read_array(text_graph(cell).folder(), "word_neighbours")))

    return cell.cached("word-edges", 1, build, graph=text_graph(cell))


def load_graph(cell: Cell, document_edges: csr_array | np.ndarray) -> Graph:
    folder = text_graph(cell).folder()
    return Graph(
        read_sparse(folder, "tfidf"),
        document_edges,
        read_array(folder, "word_degrees"),
        read_array(folder, "word_neighbours"),
        lambda: read_sparse(word_edges(cell).folder(), "ppmi"),
    )


def load_idf(cell: Cell) -> np.ndarray:
    return read_array(text_graph(cell).folder(), "idf")


def lexical_features(cell: Cell) -> Cached:
    pairs = cell.settings.model.word_pairs

    def build(folder: Path) -> None:
        lexicon = Lexicon.fit(load_tokens(cell), pairs)
        write_arrays(folder, pairs=lexicon.pairs, idf=lexicon.idf)
        for held_out in (False, True):
            write_sparse(
                folder, "held_out" if held_out else "graph", lexicon.transform(load_tokens(cell, held_out))
            )

    return cell.cached("lexical-features", 1, build, words=words(cell), pairs=pairs)


def load_lexicon(cell: Cell) -> Lexicon:
    folder = lexical_features(cell).folder()
    return Lexicon(read_array(folder, "pairs"), read_array(folder, "idf"))


def load_lexical_features(cell: Cell, held_out: bool) -> csr_array:
    return read_sparse(lexical_features(cell).folder(), "held_out" if held_out else "graph")
