from collections import Counter, defaultdict

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from docgraph.corpus.documents import Documents
from docgraph.corpus.splits import Role, assign_roles
from docgraph.errors import UserError


def documents_of(labels, parts=None, texts=None):
    """Each letter of a string in `labels` is one label of that row."""
    ids = [str(row) for row in range(len(labels))]
    return Documents("toy", ids, texts or ids, [tuple(row) for row in labels], parts or [None] * len(ids))


def split(documents, test_fraction=0.1, seed=0):
    return assign_roles(documents, 0.1, test_fraction, seed)


def test_the_split_is_stratified_and_seeded():
    labels = "a" * 900 + "b" * 100
    roles, notes = split(documents_of(labels))
    assert (roles.dtype, notes) == (np.int8, [])
    assert np.bincount(roles[:900]).tolist() == [729, 81, 90]
    assert np.bincount(roles[900:]).tolist() == [81, 9, 10]
    assert np.array_equal(roles, split(documents_of(labels))[0])
    assert not np.array_equal(roles, split(documents_of(labels), seed=1)[0])


def test_the_test_set_does_not_move_with_the_validation_fraction():
    documents = documents_of("ab" * 50)
    small, large = (assign_roles(documents, fraction, 0.2, 0)[0] == Role.TEST for fraction in (0.1, 0.3))
    assert np.array_equal(small, large)


def test_150_small_classes_add_up_to_the_fractions():
    roles, _ = split(documents_of([[str(row % 150)] for row in range(600)]))
    assert np.bincount(roles).tolist() == pytest.approx([486, 54, 60], abs=2)


def test_given_parts_are_respected():
    parts = ["train", None, "validation", "test", "test", "train"]
    roles, notes = split(documents_of(["a", "b", "a", "c", "", ""], parts))
    assert roles.tolist() == [0, 0, Role.VALIDATION, Role.TEST, Role.UNLABELLED, Role.UNLABELLED]
    assert "can't be predicted: 'c'" in notes[-1]


@pytest.mark.parametrize(("parts", "test_fraction"), [(["train"] * 40, 0.1), (None, 0.0)])
def test_no_test_set_is_explained(parts, test_fraction):
    roles, notes = split(documents_of("ab" * 20, parts), test_fraction)
    assert np.bincount(roles).tolist() == [36, 4]
    assert "no labelled test rows" in notes[0]


def test_a_class_with_one_example_stays_in_training():
    roles, notes = split(documents_of("c" + "ab" * 20))
    assert roles[0] == Role.TRAIN
    assert "'c'" in notes[0]


def test_a_common_duplicate_does_not_flood_the_held_out_sets():
    texts = ["thanks"] * 100 + [str(row) for row in range(100)]
    roles, _ = split(documents_of("ab" * 100, texts=texts))
    assert set(roles[:100]) == {Role.TRAIN}


@pytest.mark.parametrize(
    ("labels", "message"),
    [
        ("aaaa", "only the class 'a'"),
        (["", ""], "no labels"),
        ("ab", "no row to spare"),
        ("abcdefghijklmnopqrstuvwxyzz", "look like ids.*--label-column"),
    ],
)
def test_labels_that_cannot_be_learnt(labels, message):
    with pytest.raises(UserError, match=message):
        split(documents_of(labels))


ROWS = st.lists(
    st.tuples(st.text("xX y", max_size=4), st.text("abcd", max_size=2).map(set).map(sorted)), max_size=60
)
SPLITTABLE = [("one", "a"), ("two", "a"), ("three", "b")]


@settings(derandomize=True, database=None, deadline=None)
@given(rows=ROWS, fractions=st.tuples(st.floats(0.01, 0.9), st.floats(0, 0.9)), seed=st.integers(0, 99))
def test_what_every_carved_split_guarantees(rows, fractions, seed):
    texts, labels = zip(*SPLITTABLE, *rows, strict=True)
    roles, _ = assign_roles(documents_of(labels, texts=list(texts)), *fractions, seed)
    assert Role.VALIDATION in roles
    assert (roles == Role.UNLABELLED).tolist() == [not row for row in labels]
    roles_of_text = defaultdict(set)
    trained = Counter()
    for text, row, role in zip(texts, labels, roles, strict=True):
        if row:
            roles_of_text[" ".join(text.lower().split())].add(role)
        if role == Role.TRAIN:
            trained.update(row)
    assert all(len(found) == 1 for found in roles_of_text.values())
    assert trained.keys() == {label for row in labels for label in row}


@settings(derandomize=True, database=None, deadline=None, max_examples=30)
@given(first=st.text("abz", min_size=8, max_size=8), second=st.text("abz", min_size=8, max_size=8))
def test_roles_never_depend_on_given_test_labels(first, second):
    parts = ["test"] * 8 + ["train"] * 30
    one, other = (split(documents_of(labels + "aab" * 10, parts))[0] for labels in (first, second))
    assert np.array_equal(one, other)
