"""The words that set each class apart."""

from contextlib import suppress

import numpy as np
from scipy.sparse import csr_array, vstack

from docgraph.corpus.splits import Role
from docgraph.corpus.words import Tokens
from docgraph.inference.calibration import predicted
from docgraph.pipeline.cell import Cell
from docgraph.pipeline.record import Trial
from docgraph.pipeline.word_steps import load_tokens, load_vocabulary
from docgraph.report.outcomes import indicators
from docgraph.report.sampling import sample
from docgraph.report.stored import NotStored, read_only, stored_probabilities
from docgraph.report.table import Entry, Table

TOP_WORDS = 10
_MOST_DOCUMENTS_OF_A_ROLE = 30_000


def log_odds(inside: np.ndarray, everywhere: np.ndarray) -> np.ndarray:
    """Each word's weighted log-odds in a class against the other classes, as a z-score.

    The prior is the counts of the whole corpus, which keeps both rare and ubiquitous words from the top.
    """
    first, second = inside + everywhere, 2 * everywhere - inside
    odds = [np.log(counts / (counts.sum() - counts).clip(min=1)) for counts in (first, second)]
    return (odds[0] - odds[1]) / np.sqrt(1 / first + 1 / second)


def top_words(winner: Trial, trials: list[Trial]) -> Table:
    cell = _cell_with_words(winner, trials)
    counts, words = _counts_by_class(winner, cell), np.array(load_vocabulary(cell).words, dtype=object)
    seen = np.flatnonzero(counts.sum(axis=0))
    counts, words = counts[:, seen], words[seen]
    everywhere = counts.sum(axis=0)
    rows: list[list[Entry | str]] = []
    for number, name in enumerate(cell.corpus.classes):
        inside = counts[[number]].toarray()[0]
        scores, own = log_odds(inside, everywhere), np.flatnonzero(inside)
        best = own[np.argsort(-scores[own], kind="stable")[:TOP_WORDS]]
        rows.append([name, ", ".join(words[best[scores[best] > 0]])])
    return Table(
        f"{winner.data}-top-words",
        "Top words",
        "By weighted log-odds against the other classes, with training documents under their label and the "
        "rest under the winner's prediction. They describe the classes, not the model's weights.",
        ["Class", "Words"],
        rows,
    )


def _cell_with_words(winner: Trial, trials: list[Trial]) -> Cell:
    """An encoder alone stores no words, and a linear model may keep stop words, so another cell's will do."""
    cells = {
        (trial.settings.words, trial.settings.data.scoring): trial.cell
        for trial in (winner, *trials)
        if trial.cell.corpus_step == winner.cell.corpus_step
    }
    for cell in sorted(cells.values(), key=lambda cell: cell.settings.words.stop_words == "none"):
        with suppress(NotStored):
            load_tokens(read_only(cell))
            return read_only(cell)
    raise NotStored("words")


def _counts_by_class(winner: Trial, cell: Cell) -> csr_array:
    corpus, memberships, counts = cell.corpus, [], []
    for role in Role:
        held_out, positions = cell.positions(role)
        if not len(positions):
            continue
        chosen = sample(len(positions), _MOST_DOCUMENTS_OF_A_ROLE)
        if role == Role.TRAIN:
            labels = corpus.targets(role)[chosen]
        else:
            labels = predicted(stored_probabilities(winner, role)[chosen], corpus.multi_label)
        memberships.append(indicators(labels, len(corpus.classes)))
        counts.append(_some(load_tokens(cell, held_out), positions[chosen]).counts())
    return (vstack(memberships).T @ vstack(counts)).tocsr()


def _some(tokens: Tokens, documents: np.ndarray) -> Tokens:
    texts = [tokens.ids[tokens.offsets[document] : tokens.offsets[document + 1]] for document in documents]
    return Tokens(np.concatenate(texts), np.cumsum([0, *map(len, texts)]), tokens.vocabulary_size)
