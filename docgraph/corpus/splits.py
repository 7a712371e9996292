"""Seeded, stratified training, validation and test sets."""

from collections import Counter, defaultdict
from enum import IntEnum
from hashlib import blake2b
from typing import NamedTuple

import numpy as np

from docgraph.corpus.documents import Documents, some_of
from docgraph.errors import UserError


class Role(IntEnum):
    TRAIN = 0
    VALIDATION = 1
    TEST = 2
    UNLABELLED = 3


_GIVEN_ROLES = {None: Role.TRAIN, "train": Role.TRAIN, "validation": Role.VALIDATION, "test": Role.TEST}


class _Group(NamedTuple):
    """Rows with the same text, which stay together."""

    rows: list[int]
    stratum: str
    """The rarest of their labels: the one that a split could most easily miss."""


def assign_roles(
    documents: Documents, validation_fraction: float, test_fraction: float, seed: int
) -> tuple[np.ndarray, list[str]]:
    """Give each row a `Role` (int8), and say what the user should know about the split.

    A test set is carved only if the source gives no split at all. The validation set, if none is given,
    is `validation_fraction` of the training rows that then remain.
    """
    given = zip(documents.parts, documents.labels, strict=True)
    roles = np.array([_GIVEN_ROLES[part] if labels else Role.UNLABELLED for part, labels in given], np.int8)
    training_rows = np.flatnonzero(roles == Role.TRAIN).tolist()
    class_sizes = Counter(label for row in training_rows for label in documents.labels[row])
    _check_classes(documents, training_rows, class_sizes)
    notes = _describe_rare_classes(documents, class_sizes)

    kept, spare = _group_rows(documents, training_rows, class_sizes, seed)
    needs_validation = Role.VALIDATION not in roles
    if needs_validation and not spare:
        raise UserError(
            f"{documents.name} has no row to spare for validation; "
            "add labelled rows, so that classes have two or more different texts"
        )
    if not any(documents.parts) and test_fraction > 0:
        reserved = [min(spare, key=lambda group: len(group.rows))]
        test_rows = _carve(
            [group for group in spare if group is not reserved[0]], kept + reserved, test_fraction
        )
        roles[test_rows] = Role.TEST
        taken = set(test_rows)
        spare = [group for group in spare if group.rows[0] not in taken]
    if needs_validation:
        roles[_carve(spare, kept, validation_fraction)] = Role.VALIDATION
    if Role.TEST not in roles:
        notes.append("There are no labelled test rows, so only validation scores are reported.")
    return roles, notes


def _check_classes(documents: Documents, rows: list[int], class_sizes: Counter[str]) -> None:
    if len(class_sizes) < 2:
        found = f"only the class {some_of(list(class_sizes))}" if class_sizes else "no labels"
        raise UserError(
            f"the training rows of {documents.name} have {found}, and two classes or more are needed; "
            "check --label-column and --split-column"
        )
    alone = sum(all(class_sizes[label] == 1 for label in documents.labels[row]) for row in rows)
    if len(rows) >= 10 and alone > 0.8 * len(rows):
        raise UserError(
            f"the labels of {documents.name} look like ids or free text: {len(class_sizes):,} classes in "
            f"{len(rows):,} training rows ({some_of(list(class_sizes), 3)}); "
            "choose the column of classes with --label-column, or split lists with --label-separator"
        )


def _describe_rare_classes(documents: Documents, class_sizes: Counter[str]) -> list[str]:
    notes = []
    if single := sorted(label for label, size in class_sizes.items() if size == 1):
        notes.append(f"Classes with one example keep it for training: {some_of(single)}.")
    if unseen := sorted({label for labels in documents.labels for label in labels} - class_sizes.keys()):
        notes.append(f"Classes with no training row can't be predicted: {some_of(unseen)}.")
    return notes


def _group_rows(
    documents: Documents, rows: list[int], class_sizes: Counter[str], seed: int
) -> tuple[list[_Group], list[_Group]]:
    """Shuffle groups of duplicates into those that keep each class in training, and the spare ones."""
    duplicates = defaultdict(list)
    for row in rows:
        folded = " ".join(documents.texts[row].casefold().split())
        duplicates[blake2b(folded.encode(errors="replace"), digest_size=16).digest()].append(row)
    members = list(duplicates.values())
    rarity = {label: (size, label) for label, size in class_sizes.items()}
    kept: list[_Group] = []
    spare: list[_Group] = []
    covered: set[str] = set()
    for position in np.random.default_rng(seed).permutation(len(members)).tolist():
        labels = {label for row in members[position] for label in documents.labels[row]}
        group = _Group(members[position], min(labels, key=rarity.__getitem__))
        (spare if labels <= covered else kept).append(group)
        covered |= labels
    return kept, spare


def _carve(spare: list[_Group], kept: list[_Group], fraction: float) -> list[int]:
    """Rows of `spare` groups that make up `fraction` of each stratum; at least one group, if there is any."""
    sizes: Counter[str] = Counter()
    for group in kept + spare:
        sizes[group.stratum] += len(group.rows)
    strata = defaultdict(list)
    for group in spare:
        strata[group.stratum].append(group.rows)
    carved: list[int] = []
    owed = 0.0
    for stratum, groups in strata.items():
        # Rounding carries over, so that many small classes still add up to the fraction.
        owed = min(owed, 0.5) + fraction * sizes[stratum]
        for rows in groups:
            if len(rows) <= owed + 0.5:
                carved += rows
                owed -= len(rows)
    return carved or min((group.rows for group in spare), key=len, default=[])
