"""Cross-validation folds that separate subjects and, where possible, cameras or recordings."""

from typing import Any

import numpy as np

from fasbook._utils.validation import FasbookError

_MAX_RANDOM_ATTEMPTS = 50
_MIN_TRAINING_FRACTION = 0.1


def make_subject_splits(
    labels: Any, groups: Any, seed: int, n_folds: int = 3
) -> list[tuple[np.ndarray, np.ndarray]]:
    """Return cross-validation splits whose training and test rows share no subject.

    Parameters
    ----------
    labels : array-like of shape (n,)
        Class indices from 0.
    groups : array-like of shape (n,) or (n, 2), or None
        Each row's subject, and optionally its domain (camera or recording). Domains are separated
        too, unless that leaves under a tenth of a class to train on. ``None`` stratifies rows.
    seed : int
    n_folds : int
        The number of subject folds, reduced if there are too few subjects. Where subjects span
        domains, each fold is divided in two by domain.

    Returns
    -------
    list of (ndarray, ndarray)
        Training and test indices, for scikit-learn's ``cv``. Each row is tested exactly once, and
        every training set has every class. A test set may lack one, so pool the test scores.

    Examples
    --------
    >>> splits = make_subject_splits([0, 1, 0, 1], ["ann", "ann", "bob", "bob"], seed=0)
    >>> sorted(test.tolist() for _, test in splits)
    [[0, 1], [2, 3]]
    """
    labels = np.asarray(labels)
    folds = assign_folds(labels, groups, n_folds, seed)
    domains = np.zeros(len(labels), int)
    if np.ndim(groups) == 2:
        domains = np.unique(np.asarray(groups)[:, 1], return_inverse=True)[1]
    min_counts = _MIN_TRAINING_FRACTION * np.bincount(labels)

    splits = []
    for fold in range(folds.max() + 1):
        train, remaining = folds != fold, folds == fold
        for parity in (0, 1) if np.isin(domains[remaining], domains[train]).any() else ():
            test = remaining & (domains % 2 == parity)
            disjoint = train & ~np.isin(domains, domains[test])
            counts = np.bincount(labels[disjoint], minlength=len(min_counts))
            if test.any() and (counts >= min_counts).all():
                splits.append((disjoint, test))
                remaining = remaining & ~test
        if remaining.any():
            splits.append((train, remaining))
    return [(np.flatnonzero(train), np.flatnonzero(test)) for train, test in splits]


def assign_folds(labels: np.ndarray, groups: Any, n_folds: int, seed: int) -> np.ndarray:
    """Return each row's subject fold from 0. The parameters are those of `make_subject_splits`.

    A domain stays in one fold if that is possible without dividing a subject. The rows outside any
    one fold have every class.
    """
    # Slow to import, and scoring does not need it.
    from sklearn.model_selection import GroupKFold, StratifiedGroupKFold, StratifiedKFold

    n_folds = min(n_folds, int(np.bincount(labels).min()))
    splitters = [StratifiedKFold]
    if groups is not None:
        if np.shape(groups) not in (labels.shape, (len(labels), 2)):
            raise FasbookError(
                f"groups has shape {np.shape(groups)}. Give one for each of {len(labels)} rows."
            )
        if np.ndim(groups) == 2:
            subjects, domains = np.transpose(groups)
            components = label_components(subjects, domains)
            counts = [len(set(components[labels == label])) for label in set(labels)]
            groups = components if min(counts) >= max(n_folds, 2) else subjects
        groups = np.unique(groups, return_inverse=True)[1]
        n_folds = min(n_folds, groups.max() + 1)
        # Stratification is greedy, and can put all of a class into one fold.
        splitters = [StratifiedGroupKFold] + [GroupKFold] * _MAX_RANDOM_ATTEMPTS

    random = np.random.RandomState(seed)
    for splitter in splitters if n_folds > 1 else []:
        splits = splitter(n_folds, shuffle=True, random_state=random).split(labels, labels, groups)
        folds = np.empty(len(labels), np.int64)
        for fold, held_out in enumerate(rows for _, rows in splits if len(rows)):
            folds[held_out] = fold
        if all(np.ptp(folds[labels == label]) for label in range(labels.max() + 1)):
            return folds
    unit = "samples" if groups is None else "groups (subjects)"
    raise FasbookError(
        "One fold would hold all of a class, and leave none of it to train on. "
        f"Every class needs to occur in at least two {unit}: add data."
    )


def label_components(first_keys: Any, second_keys: Any) -> np.ndarray:
    """Label the connected components of rows that share either key, in order of ``first_keys``."""
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    first, second = (np.unique(keys, return_inverse=True)[1] for keys in (first_keys, second_keys))
    size = len(first)
    graph = coo_array((np.ones(size), (first, second + size)), shape=(2 * size, 2 * size))
    return connected_components(graph, directed=False)[1][first]
