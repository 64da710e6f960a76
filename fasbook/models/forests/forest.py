"""The random forest, as a scikit-learn classifier."""

from numbers import Integral, Real
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils import check_random_state
from sklearn.utils.validation import check_is_fitted, validate_data

from fasbook._utils.parallel import get_thread_count, parallel_map
from fasbook._utils.validation import FasbookError, validate_choice
from fasbook.models.forests.binning import (
    BATCH_ROWS,
    Binning,
    apply_binning,
    check_binning,
    fit_binning,
)
from fasbook.models.forests.checks import check_count, encode_labels, validate_state
from fasbook.models.forests.trees import (
    TreeParameters,
    Trees,
    build_trees,
    check_trees,
    predict_tree_probabilities,
)

_MIN_ROWS_PER_THREAD = 64  # fewer are scored in less time than it takes to start a thread


class RandomForest(ClassifierMixin, BaseEstimator):
    """A random forest, or a completely-random one, grown on features of 256 bins.

    Columns of integers that span at most 255 are used exactly. Other columns are cut at
    their quantiles, so they need no scaling. Splits minimize Gini impurity.

    Parameters
    ----------
    n_estimators : int, default=100
        The number of trees.
    splitter : {"best", "random"}, default="best"
        ``"random"`` grows completely-random trees: a node draws one feature, and one threshold
        between its rows' lowest and highest bins.
    max_features : "sqrt", int, float or None, default="sqrt"
        Features that the ``"best"`` splitter compares at a node: the square root of their
        number, a count, a fraction, or all. More are drawn if none of them can split it.
    min_samples_leaf : int, default=1
        The fewest rows in a leaf. A row counts as often as the bootstrap drew it.
    max_depth : int, optional
        By default trees grow until their leaves are pure.
    bootstrap : bool, optional
        Whether each tree draws its rows with replacement. By default it does with the ``"best"``
        splitter, and takes all rows with the ``"random"`` one.
    random_state : int, RandomState or None, default=None
        One seed gives one forest on any number of threads.
    n_jobs : int, default=-1
        Threads; -1 is all cores.

    Attributes
    ----------
    classes_ : ndarray of shape (classes,)
    n_features_in_ : int
    binning_, trees_ : list of ndarray
        The arrays of a ``Binning`` and of a ``Trees``.

    Examples
    --------
    >>> RandomForest(random_state=0).fit([[0], [1], [8], [9]], [0, 0, 1, 1]).predict([[2], [7]])
    array([0, 1])
    """

    def __init__(
        self,
        n_estimators: int = 100,
        *,
        splitter: str = "best",
        max_features: str | float | None = "sqrt",
        min_samples_leaf: int = 1,
        max_depth: int | None = None,
        bootstrap: bool | None = None,
        random_state: Any = None,
        n_jobs: int | None = -1,
    ) -> None:
        self.n_estimators = n_estimators
        self.splitter = splitter
        self.max_features = max_features
        self.min_samples_leaf = min_samples_leaf
        self.max_depth = max_depth
        self.bootstrap = bootstrap
        self.random_state = random_state
        self.n_jobs = n_jobs

    def fit(self, X: Any, y: Any) -> Self:
        """Grow the trees on ``X`` of shape (n, features), finite, and ``y`` of shape (n,)."""
        X, y = validate_data(self, X, y)
        parameters = self._make_tree_parameters(X.shape[1])
        self.classes_, labels = encode_labels(y)
        seed = check_random_state(self.random_state).randint(2**31 - 1)
        bins = np.empty(X.shape[::-1], np.uint8)
        self.binning_ = list(fit_binning(X, bins, self.n_jobs))
        self.trees_ = list(
            build_trees(parameters, bins, labels, np.arange(len(X)), seed, self.n_jobs)
        )
        return self

    def predict_proba(self, X: Any) -> np.ndarray:
        """Return the trees' mean class probabilities, of shape (n, classes)."""
        check_is_fitted(self, "trees_")
        X = validate_data(self, X, reset=False)
        rows_per_thread = -(-len(X) // get_thread_count(self.n_jobs))
        size = min(max(rows_per_thread, _MIN_ROWS_PER_THREAD), BATCH_ROWS)

        def score_batch(start: int) -> np.ndarray:
            batch = X[start : start + size]
            bins = np.empty(batch.shape[::-1], np.uint8)
            apply_binning(Binning(*self.binning_), batch, bins, n_jobs=1)
            return predict_tree_probabilities(Trees(*self.trees_), bins)

        return np.concatenate(parallel_map(score_batch, range(0, len(X), size), self.n_jobs))

    def predict(self, X: Any) -> np.ndarray:
        """Return the most probable class of each row."""
        class_indices = self.predict_proba(X).argmax(axis=1)
        return self.classes_[class_indices]

    def check_state(self) -> None:
        """Raise ``FasbookError`` unless the fitted state, as read from a file, is safe to run."""
        state = vars(self)
        n_features = check_binning(state.get("binning_"))
        validate_state(np.array_equal(state.get("n_features_in_", -1), n_features), "features")
        check_trees(state.get("trees_"), n_features, state.get("classes_"))

    def _make_tree_parameters(self, n_features: int) -> TreeParameters:
        validate_choice("splitter", self.splitter, ["best", "random"])
        random_thresholds = self.splitter == "random"
        return TreeParameters(
            n_trees=check_count("n_estimators", self.n_estimators),
            bootstrap=not random_thresholds if self.bootstrap is None else bool(self.bootstrap),
            random_thresholds=random_thresholds,
            n_candidates=1 if random_thresholds else self._resolve_max_features(n_features),
            min_leaf=check_count("min_samples_leaf", self.min_samples_leaf),
            max_depth=None if self.max_depth is None else check_count("max_depth", self.max_depth),
        )

    def _resolve_max_features(self, n_features: int) -> int | None:
        max_features: Any = self.max_features
        if max_features == "sqrt":
            return None
        if max_features is None:
            return n_features
        if isinstance(max_features, Integral):
            return min(check_count("max_features", max_features), n_features)
        if isinstance(max_features, Real) and 0 < float(max_features) <= 1:
            return max(1, int(float(max_features) * n_features))
        raise FasbookError(
            f"max_features={max_features!r} must be 'sqrt', a count, a fraction up to 1 or None."
        )
