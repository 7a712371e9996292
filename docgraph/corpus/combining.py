"""One data set from separate training, validation and test data."""

from collections.abc import Sequence

from docgraph.corpus.documents import MAX_DOCUMENTS, Documents, Part, too_many_documents


def combine(name: str, pieces: Sequence[tuple[Documents, Part | None]]) -> Documents:
    """Join pieces in order. Training data keeps a split of its own, and other pieces are one part each."""
    ids: list[str] = []
    parts: list[Part | None] = []
    for piece, part in pieces:
        ids += _apart_from(set(ids), piece.ids, f"{part}/")
        parts += [own or part for own in piece.parts] if part in (None, "train") else [part] * len(piece.ids)
    if len(ids) > MAX_DOCUMENTS:
        raise too_many_documents(name)
    return Documents(
        name,
        ids=ids,
        texts=[text for piece, _ in pieces for text in piece.texts],
        labels=[labels for piece, _ in pieces for labels in piece.labels],
        parts=parts,
        multi_label=any(piece.multi_label for piece, _ in pieces),
        text_columns=pieces[0][0].text_columns,
        notes=[note for piece, _ in pieces for note in piece.notes],
    )


def _apart_from(taken: set[str], ids: list[str], prefix: str) -> list[str]:
    while not taken.isdisjoint(ids):
        ids = [prefix + own for own in ids]
    return ids
