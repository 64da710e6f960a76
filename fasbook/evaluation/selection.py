"""Ranking features by minimum redundancy and maximum relevance (mRMR; Peng et al., 2005).

The steps are `compute_feature_scores`, `discretize`, `mrmr` and `select_feature_count`. Pass them
training and development data only. Labels are 1 and 0, or ``"bona_fide"`` and ``"attack"``.
"""

import importlib.util
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, clone
from sklearn.linear_model import RidgeClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import QuantileTransformer, StandardScaler

from fasbook._utils.validation import FasbookError
from fasbook.evaluation.metrics import binary_labels

RIDGE_PENALTY = 0.1  # per row, so that more frames of the same subjects do not weaken it
REDUNDANCY_OFFSET = 1e-4  # keeps the quotient finite; pymrmr adds the same

type Splits = Sequence[tuple[np.ndarray, np.ndarray]]


class PaperOrder(NamedTuple):
    """A published ranking, best first, and the number of features that the paper selected."""

    order: tuple[str, ...]
    feature_count: int


# Published in section 2.2 of the FASS paper (Solomon and Cios, 2023).
PAPER_ORDERS = {
    "replay-attack": PaperOrder(
        ("blurriness", "color", "gmlog", "brisque", "reflection", "hlfi", "biqi")
        + ("robust_brisque", "chromatic_moment", "diivine", "higrade1", "niqe"),
        feature_count=7,
    ),
    "casia-fasd": PaperOrder(
        ("blurriness", "color", "hlfi", "brisque", "gmlog", "reflection", "biqi")
        + ("chromatic_moment", "robust_brisque", "higrade1", "niqe", "diivine"),
        feature_count=5,
    ),
    "msu-mfsd": PaperOrder(
        ("blurriness", "color", "brisque", "gmlog", "biqi", "reflection", "hlfi")
        + ("chromatic_moment", "higrade1", "robust_brisque", "niqe", "diivine"),
        feature_count=6,
    ),
}


def predict_out_of_fold(
    classifier: BaseEstimator, tables: Sequence[ArrayLike], labels: np.ndarray, splits: Splits
) -> np.ndarray:
    """Return each row's decision value from the fold that holds it out.

    Unlike in ``cross_val_predict``, each of ``splits`` has its own table of all rows, so that a
    feature with a fitted model, such as NIQE, can be fitted without that fold's test rows.
    """
    values = np.full(len(labels), np.nan)
    for table, (train, test) in zip(map(np.asarray, tables), splits, strict=True):
        fitted = clone(classifier).fit(table[train], labels[train])
        values[test] = fitted.decision_function(table[test])
    return values


def compute_feature_scores(
    tables: Sequence[pd.DataFrame], labels: ArrayLike, splits: Splits
) -> pd.DataFrame:
    """Reduce each vector feature to one number per row, so that features can be ranked.

    The number is the out-of-fold decision value of a ridge classifier of that feature's columns.
    They are quantile-transformed and standardized first, because fitted distribution parameters
    have heavy tails.

    Parameters
    ----------
    tables : sequence of DataFrame of shape (n, values)
        One table per split, of finite numbers in columns named ``"<feature>.<value>"``.
    labels : array of shape (n,)
    splits : sequence of (train indices, test indices)
        As from ``make_subject_splits``. Every row must be in one test set.

    Returns
    -------
    DataFrame of shape (n, features)
        With the tables' index. Values are near 1 for bona fide, near -1 for attack, and near 0
        for an uninformative feature.
    """
    table = tables[0]
    labels = _validate_labels(table, labels)
    _validate_finite(pd.concat(tables))
    min_row_count = min(len(train) for train, _ in splits)
    classifier = make_pipeline(
        QuantileTransformer(n_quantiles=min(100, min_row_count), subsample=None),
        StandardScaler(),
        # Without class weights, a fold's intercept leaks the class ratio of its test rows.
        RidgeClassifier(alpha=RIDGE_PENALTY * len(table), class_weight="balanced"),
    )
    features = table.columns.str.split(".").str[0]
    scores = {}
    for feature in features.unique():
        values = [fold_table.loc[:, features == feature].astype(float) for fold_table in tables]
        scores[feature] = predict_out_of_fold(classifier, values, labels, splits)
    # A constant feature leaves only rounding error, which `discretize` would turn into states.
    return pd.DataFrame(scores, index=table.index).round(10)


def discretize(scores: pd.DataFrame, bins: int = 5) -> pd.DataFrame:
    """Cut each column at its quantiles into the states 0 to ``bins - 1``.

    Equal values share a state. Quantiles suit decision values: a good feature's have two peaks,
    and the usual cuts at the mean ± one standard deviation would go through the middle of both.

    Parameters
    ----------
    scores : DataFrame of shape (n, features)
    bins : int, default=5

    Returns
    -------
    DataFrame of int, of shape (n, features)
    """
    if bins < 2:
        raise FasbookError(f"bins is {bins}. A feature needs at least 2 states to be informative.")
    _validate_finite(scores)
    return ((scores.rank() - 0.5) * bins // len(scores)).astype(int)


def compute_mutual_information(first: ArrayLike, second: ArrayLike) -> float:
    """Return the plug-in mutual information of two discrete variables, in bits.

    Parameters
    ----------
    first, second : arrays of shape (n,)

    Returns
    -------
    float
        In bits.

    Examples
    --------
    >>> compute_mutual_information([0, 0, 1, 1], ["a", "a", "b", "b"])
    1.0
    """
    first, second = _encode_values(first), _encode_values(second)
    if len(first) != len(second) or not len(first):
        raise FasbookError(
            f"first and second need equal, nonzero lengths, not {len(first)} and {len(second)}."
        )
    return _compute_information(first, second)


def mrmr(states: pd.DataFrame, labels: ArrayLike, k: int | None = None) -> pd.DataFrame:
    """Order features by the quotient of their relevance and their redundancy.

    The most relevant feature comes first. Each later feature has the highest
    ``relevance / (redundancy + 0.0001)``. Ties go to the more relevant feature, then to the
    earlier column.

    Parameters
    ----------
    states : DataFrame of shape (n, features)
        Integers, as from `discretize`.
    labels : array of shape (n,)
    k : int, optional
        How many features to pick. By default, all.

    Returns
    -------
    DataFrame with the columns ``feature, relevance, redundancy, score``, in the order picked
        Relevance is the mutual information with the label, in bits, and redundancy the mean of
        that with each earlier pick. The first pick has no redundancy, and scores its relevance.
    """
    labels = _validate_labels(states, labels)
    columns = _encode_states(states)
    k = len(columns) if k is None else k
    if not 1 <= k <= len(columns):
        raise FasbookError(f"k must be from 1 to {len(columns)} features, not {k}.")
    selected = [
        (states.columns[index], *terms) for index, *terms in _select_greedily(columns, labels, k)
    ]
    return pd.DataFrame(selected, columns=["feature", "relevance", "redundancy", "score"])


def compute_pymrmr_order(states: pd.DataFrame, labels: ArrayLike) -> list[str] | None:
    """Return pymrmr's order for the arguments of `mrmr`, or ``None`` if it is not installed.

    Parameters
    ----------
    states : DataFrame of shape (n, features)
        Integer states, as `discretize` returns them.
    labels : array of shape (n,)
        ``"bona_fide"`` and ``"attack"``, or 1 and 0.

    Returns
    -------
    list of str or None
        The column names, best first.
    """
    table = np.column_stack([_validate_labels(states, labels), *_encode_states(states)])
    if importlib.util.find_spec("pymrmr") is None:
        return None
    # pymrmr's C code writes to file descriptor 1, which a notebook displays, so use a subprocess.
    script = (
        "import sys, numpy, pandas, pymrmr\n"
        "table = pandas.DataFrame(numpy.load(sys.argv[1])).rename(columns=str)\n"
        "numpy.save(sys.argv[1], pymrmr.mRMR(table, 'MIQ', table.shape[1] - 1))"
    )
    with tempfile.TemporaryDirectory() as directory:
        path = Path(directory, "table.npy")
        np.save(path, table)
        subprocess.run([sys.executable, "-c", script, path], stdout=subprocess.DEVNULL, check=True)
        return list(states.columns[np.load(path).astype(int) - 1])


def compute_rank_stability(
    states: pd.DataFrame, labels: ArrayLike, groups: ArrayLike, resamples: int = 100, seed: int = 0
) -> pd.DataFrame:
    """Repeat `mrmr` on subjects drawn with replacement.

    A resample with one class is redrawn. ``states`` is fixed, so the result excludes the variance
    of refitting `compute_feature_scores`.

    Parameters
    ----------
    states, labels
        As in `mrmr`.
    groups : array of shape (n,)
        Each row's subject.
    resamples, seed : int

    Returns
    -------
    DataFrame with the columns ``resample, feature, rank``
        Rank 1 is the first pick.
    """
    labels = _validate_labels(states, labels)
    columns, subjects = _encode_states(states), _encode_subjects(states, groups)
    subject_count = subjects.max() + 1
    if subject_count < 2:
        raise FasbookError("groups has one subject. Resampling needs at least two.")
    random = np.random.default_rng(seed)
    orders: list[list[int]] = []
    while len(orders) < resamples:
        multiplicities = np.bincount(
            random.integers(subject_count, size=subject_count), minlength=subject_count
        )
        rows = np.repeat(np.arange(len(subjects)), multiplicities[subjects])
        if np.ptp(labels[rows]):
            selected = _select_greedily(columns.take(rows, axis=1), labels[rows], len(columns))
            orders.append([index for index, *_ in selected])
    ranks = [
        (resample, states.columns[index], rank)
        for resample, order in enumerate(orders)
        for rank, index in enumerate(order, start=1)
    ]
    return pd.DataFrame(ranks, columns=["resample", "feature", "rank"])


def select_feature_count(errors: ArrayLike, tolerance: float) -> int:
    """Return the fewest features whose error is within ``tolerance`` of the curve's minimum.

    Parameters
    ----------
    errors : array of shape (features,)
        The error with the first feature, the first two, and so on.
    tolerance : float
        In the unit of ``errors``: percentage points, for an ACER.

    Returns
    -------
    int
        From 1 to ``len(errors)``.

    Examples
    --------
    >>> select_feature_count([20.0, 8.0, 5.4, 5.6, 5.0], tolerance=0.5)
    3
    """
    errors = np.asarray(errors, dtype=np.float64)
    if errors.ndim != 1 or not len(errors) or not np.isfinite(errors).all():
        raise FasbookError(f"errors must be a non-empty 1-D array of finite values, not {errors}.")
    if not tolerance >= 0:
        raise FasbookError(f"tolerance must be at least 0, not {tolerance}.")
    excess = (errors - errors.min()).round(10)  # so that 5.4 - 5.1 is within 0.3
    return int(np.argmax(excess <= tolerance)) + 1


def _select_greedily(
    columns: np.ndarray, labels: np.ndarray, k: int
) -> list[tuple[int, float, float, float]]:
    """Select ``k`` columns greedily. Return each one's index, relevance, redundancy and score."""
    relevance = np.array([_compute_information(column, labels) for column in columns])
    # Single precision lets equal relevances tie, whatever order their terms were summed in.
    first, *remaining = np.argsort(-relevance.astype(np.float32), kind="stable").tolist()
    selected = [(first, relevance[first], 0.0, relevance[first])]
    redundancy_sum = np.zeros(len(columns))
    while len(selected) < k:
        latest = columns[selected[-1][0]]
        redundancy_sum[remaining] += [
            _compute_information(columns[index], latest) for index in remaining
        ]
        redundancy = redundancy_sum / len(selected)
        score = relevance / (redundancy + REDUNDANCY_OFFSET)
        best = remaining.pop(score[remaining].argmax())
        selected.append((best, relevance[best], redundancy[best], score[best]))
    return selected


def _compute_information(first: np.ndarray, second: np.ndarray) -> float:
    width = second.max() + 1
    joint = np.bincount(first * width + second)
    cells = np.flatnonzero(joint)
    independent = np.bincount(first)[cells // width] * np.bincount(second)[cells % width]
    terms = joint[cells] * np.log2(joint[cells] * len(first) / independent)
    return float(terms.sum() / len(first))


def _encode_values(values: ArrayLike) -> np.ndarray:
    return pd.factorize(np.asarray(values), sort=True, use_na_sentinel=False)[0]


def _encode_states(states: pd.DataFrame) -> np.ndarray:
    if states.empty or not all(dtype.kind in "iub" for dtype in states.dtypes):
        raise FasbookError("mRMR needs columns of integer states. Make them with discretize().")
    return np.array([_encode_values(column) for _, column in states.items()])


def _encode_subjects(table: pd.DataFrame, groups: ArrayLike) -> np.ndarray:
    groups = np.asarray(groups)
    if len(groups) != len(table) or pd.isna(groups).any():
        raise FasbookError(f"groups must have a subject for each of {len(table)} rows.")
    return _encode_values(groups)


def _validate_labels(table: pd.DataFrame, labels: ArrayLike) -> np.ndarray:
    labels = binary_labels(labels)
    if len(labels) != len(table):
        raise FasbookError(f"Expected {len(table)} labels, one per row, but got {len(labels)}.")
    if labels.all() or not labels.any():
        raise FasbookError("labels has only one class. It must have bona fide and attack rows.")
    return labels


def _validate_finite(table: pd.DataFrame) -> None:
    finite = np.isfinite(table.to_numpy(dtype=np.float64)).all(axis=0)
    if not finite.all():
        raise FasbookError(
            f"Column {table.columns[finite.argmin()]!r} has missing or infinite values. "
            "Remove the rows that have no face."
        )
