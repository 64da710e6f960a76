from itertools import product

import numpy as np
import pytest

from fasbook._utils.validation import FasbookError
from fasbook.data.folds import assign_folds, make_subject_splits


@pytest.mark.parametrize("seed", range(30))
def test_folds_preserve_groups_and_train_on_every_class(seed):
    random = np.random.default_rng(seed)
    n_groups = random.integers(2, 7)
    sizes = np.zeros((n_groups, 2), int)  # uneven, and some subjects lack a class
    for label in range(2):
        members = random.choice(n_groups, random.integers(2, n_groups + 1), replace=False)
        sizes[members, label] = random.choice([1, 3, 20, 200], len(members))
    groups, labels = np.divmod(np.repeat(np.arange(sizes.size), sizes.ravel()), 2)

    folds = assign_folds(labels, [f"subject {group}" for group in groups], 3, seed)

    assert set(folds) in ({0, 1}, {0, 1, 2})
    assert len(set(zip(groups, folds, strict=True))) == len(set(groups))
    assert all(set(labels[folds != fold]) == {0, 1} for fold in set(folds))


def test_rows_are_stratified_without_groups():
    labels = np.repeat([0, 1], [30, 6])
    folds = assign_folds(labels, None, 3, 0)
    assert np.bincount(2 * folds + labels).tolist() == [10, 2] * 3


@pytest.mark.parametrize(
    ("groups", "message"),
    [([0, 0, 1, 2], "at least two groups"), ([0] * 4, "at least two groups"), ([0, 1], "each of")],
)
def test_invalid_groups_are_rejected(groups, message):
    with pytest.raises(FasbookError, match=message):
        assign_folds(np.array([0, 0, 1, 1]), groups, 3, 0)


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize("is_nested", [False, True])
def test_splits_separate_subjects_and_domains(seed, is_nested):
    subjects, domains, labels = np.array(list(product(range(12), range(3), range(2)))).T
    domains = subjects // 2 if is_nested else domains
    splits = make_subject_splits(labels, np.column_stack([subjects, domains]), seed)
    assert len(splits) == (3 if is_nested else 6)
    assert sorted(np.concatenate([test for _, test in splits])) == list(range(len(labels)))
    for (train, test), keys in product(splits, (subjects, domains)):
        assert set(keys[train]).isdisjoint(keys[test])


def test_domains_that_determine_the_class_are_not_separated():
    subjects, labels = np.array(list(product(range(6), range(2)))).T
    splits = make_subject_splits(labels, np.column_stack([subjects, labels]), 0)
    assert [(len(train), len(test)) for train, test in splits] == [(8, 4)] * 3
