"""The deep forest: a cascade of forests that cycles through its input representations.

Zhou and Feng, "Deep forest: towards an alternative to deep neural networks", IJCAI 2017.
"""

from collections.abc import Iterator
from itertools import islice
from numbers import Integral, Real
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils import check_array, check_random_state
from sklearn.utils.validation import check_is_fitted, validate_data

from fasbook._utils.parallel import get_thread_count, parallel_map
from fasbook._utils.validation import FasbookError
from fasbook.data.folds import make_subject_splits
from fasbook.models.forests.binning import (
    BATCH_ROWS,
    Binning,
    apply_binning,
    check_binning,
    fit_binning,
)
from fasbook.models.forests.checks import check_count, encode_labels, is_list, validate_state
from fasbook.models.forests.trees import (
    TreeParameters,
    Trees,
    build_trees,
    check_trees,
    concatenate_trees,
    predict_tree_probabilities,
)


class DeepForest(ClassifierMixin, BaseEstimator):
    """A cascade of random and completely-random forests that chooses its own depth.

    Layer ``l``, from 0, reads the class probabilities of every forest of the layer before, and
    representation ``l % len(X)``. Each forest is grown once per fold. Training rows get the
    probabilities of the fold that left them out, and new rows get the mean over the folds.

    Parameters
    ----------
    n_estimators : int, default=500
        Trees in each forest, per fold.
    n_forests : int, default=4
        Forests of each of the two kinds in a layer.
    n_folds : int, default=3
        Folds. Fewer are used if there are too few groups.
    patience : int, default=4
        The best layer is the first with the highest out-of-fold accuracy. Growth stops this many
        layers after it, and they are dropped.
    max_layers : int, default=20
        A cascade that reaches this depth before its patience ends keeps every layer, as in
        gcForest.
    min_samples_leaf : int, default=1
        Minimum rows in a leaf. 1 builds full trees, as the papers do; their size is proportional
        to the training set, and a larger value reduces it.
    class_vector_fraction : float, optional
        A variant that is in neither paper: the probability, between 0 and 1, that a split
        candidate is one of the previous layer's outputs. By default all columns are equally
        likely, so beside thousands of LBP columns those outputs are almost never used.
    keep_dropped : bool, default=False
        Store the dropped layers too, for :meth:`staged_predict_proba` alone.
    random_state : int, RandomState or None, default=None
        One seed gives one cascade on any number of threads.
    n_jobs : int, default=-1
        Threads; -1 is all cores.

    Attributes
    ----------
    classes_ : ndarray of shape (classes,)
    n_features_in_ : int
        Columns of the first representation.
    n_layers_ : int
        The layers that predictions pass through.
    class_vector_usage_ : ndarray of shape (layers grown,)
        Fraction of each layer's splits that test an output of the previous layer.
    layer_accuracy_ : ndarray of shape (layers grown,)
        Out-of-fold accuracy, from 0 to 1, of the dropped layers too.
    oof_proba_ : ndarray of shape (n, classes)
        Out-of-fold probabilities from the last kept layer. They chose the depth, and deeper
        layers see other folds' labels through their inputs, so they are somewhat optimistic.
    binnings_, layers_ : list
        The arrays of a ``Binning`` per representation, and of a ``Trees`` per layer and forest.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> X, y = load_iris(return_X_y=True)
    >>> cascade = DeepForest(10, max_layers=2, random_state=0).fit([X[:, :2], X[:, 2:]], y)
    >>> [stage.shape for stage in cascade.staged_predict_proba([X[:5, :2], X[:5, 2:]])]
    [(5, 3), (5, 3)]
    """

    cross_validates = True  # so that `fit_estimator` passes both columns of groups

    def __init__(
        self,
        n_estimators: int = 500,
        *,
        n_forests: int = 4,
        n_folds: int = 3,
        patience: int = 4,
        max_layers: int = 20,
        min_samples_leaf: int = 1,
        class_vector_fraction: float | None = None,
        keep_dropped: bool = False,
        random_state: Any = None,
        n_jobs: int | None = -1,
    ) -> None:
        self.n_estimators = n_estimators
        self.n_forests = n_forests
        self.n_folds = n_folds
        self.patience = patience
        self.max_layers = max_layers
        self.min_samples_leaf = min_samples_leaf
        self.class_vector_fraction = class_vector_fraction
        self.keep_dropped = keep_dropped
        self.random_state = random_state
        self.n_jobs = n_jobs

    def fit(self, X: Any, y: Any, groups: Any = None) -> Self:
        """Grow layers until their out-of-fold accuracy stops rising.

        Parameters
        ----------
        X : array of shape (n, features), or a list of them
            One representation, or one for each scale. They may be memory-mapped.
        y : array of shape (n,)
        groups : array of shape (n,) or (n, 2), optional
            Each row's subject, and optionally its camera or recording. Without it, frames of one
            subject occur in several folds and out-of-fold accuracy is overestimated.
        """
        first, *others = _split_representations(X)
        first, y = validate_data(self, first, y)
        tables = _validate_representations(first, others)
        self.classes_, labels = encode_labels(y)
        forest_parameters = self._make_tree_parameters()
        n_folds = check_count("n_folds", self.n_folds, 2)
        patience = check_count("patience", self.patience)
        random = check_random_state(self.random_state)

        n_class_columns = len(forest_parameters) * len(self.classes_)
        inputs = _LayerInputs(tables, n_class_columns)
        # Bin the widest table first, while most memory is free for the page cache.
        widest_first = sorted(range(len(tables)), key=lambda scale: -tables[scale].shape[1])
        binnings = {
            s: fit_binning(tables[s], inputs.get_feature_bins(s), self.n_jobs) for s in widest_first
        }
        layers, probabilities, accuracy, usage = [], [], [], []
        class_vectors = None
        for depth in range(check_count("max_layers", self.max_layers)):
            seeds = random.randint(2**31 - 1, size=len(forest_parameters))
            splits = [make_subject_splits(labels, groups, seed, n_folds) for seed in seeds]
            bins = inputs.get_layer_bins(depth, class_vectors)
            n_previous = n_class_columns if depth else 0
            pool = self._make_candidate_pool(len(bins), n_previous)
            forests, class_vectors = _fit_layer(
                forest_parameters, bins, labels, pool, splits, seeds, self.n_jobs
            )
            columns = np.concatenate([forest.nodes[:, 0] >> 8 for forest in forests])
            usage.append(np.sum(columns < n_previous) / max(len(columns), 1))
            layers.append([list(forest) for forest in forests])
            probabilities.append(class_vectors.mean(axis=0))
            accuracy.append(np.mean(probabilities[-1].argmax(axis=1) == labels))
            n_layers = int(np.argmax(accuracy)) + 1
            if len(layers) - n_layers == patience:
                break
        else:
            n_layers = len(layers)

        self.n_layers_ = n_layers
        self.layer_accuracy_ = np.array(accuracy)
        self.class_vector_usage_ = np.array(usage)
        self.oof_proba_ = probabilities[n_layers - 1]
        self.binnings_ = [list(binnings[scale]) for scale in range(len(tables))]
        self.layers_ = layers if self.keep_dropped else layers[:n_layers]
        return self

    def predict_proba(self, X: Any) -> np.ndarray:
        """Return the mean of the last kept layer's forests, of shape (n, classes)."""
        check_is_fitted(self, "layers_")
        return self._predict_stages(X, self.n_layers_)[-1]

    def staged_predict_proba(self, X: Any) -> Iterator[np.ndarray]:
        """Yield (n, classes) probabilities after each kept layer, then each stored dropped one."""
        check_is_fitted(self, "layers_")
        return iter(self._predict_stages(X, len(self.layers_)))

    def predict(self, X: Any) -> np.ndarray:
        """Return the most probable class of each row."""
        class_indices = self.predict_proba(X).argmax(axis=1)
        return self.classes_[class_indices]

    def check_state(self) -> None:
        """Raise ``FasbookError`` unless the fitted state, as read from a file, is safe to run."""
        state: Any = vars(self)
        classes, binnings, layers, n_layers = (
            state.get(name) for name in ("classes_", "binnings_", "layers_", "n_layers_")
        )
        validate_state(is_list(binnings), "bins")
        widths = [check_binning(binning) for binning in binnings]
        validate_state(np.array_equal(state.get("n_features_in_"), widths[0]), "features")
        validate_state(is_list(layers) and isinstance(n_layers, Integral), "layers")
        validate_state(n_layers in range(1, len(layers) + 1), "layers")
        for depth, forests in enumerate(layers):
            validate_state(is_list(forests) and len(forests) == len(layers[0]), "layers")
            n_class_columns = len(forests) * len(classes) if depth else 0
            for forest in forests:
                check_trees(forest, n_class_columns + widths[depth % len(widths)], classes)

    def _make_tree_parameters(self) -> list[TreeParameters]:
        random_forest = TreeParameters(
            check_count("n_estimators", self.n_estimators),
            min_leaf=check_count("min_samples_leaf", self.min_samples_leaf),
        )
        completely_random = random_forest._replace(
            bootstrap=False, random_thresholds=True, n_candidates=1
        )
        n_forests = check_count("n_forests", self.n_forests)
        return [random_forest] * n_forests + [completely_random] * n_forests

    def _make_candidate_pool(self, n_columns: int, n_class_columns: int) -> np.ndarray:
        """Return column indices, with class vectors repeated to ``class_vector_fraction``."""
        fraction, pool = self.class_vector_fraction, np.arange(n_columns)
        if fraction is None:
            return pool
        if not isinstance(fraction, Real) or not 0 < fraction < 1:
            raise FasbookError(
                f"class_vector_fraction must be in (0, 1) or None, not {fraction!r}."
            )
        repeats = fraction / (1 - fraction) * (n_columns - n_class_columns) / (n_class_columns or 1)
        return np.repeat(pool, np.where(pool < n_class_columns, max(1, round(repeats)), 1))

    def _predict_stages(self, X: Any, n_layers: int) -> np.ndarray:
        """Return the probabilities after the first layers, of shape (layers, n, classes)."""
        first, *others = _split_representations(X)
        tables = _validate_representations(validate_data(self, first, reset=False), others)
        binnings = [Binning(*binning) for binning in self.binnings_]
        actual = [table.shape[1] for table in tables]
        expected = [len(binning.offsets) for binning in binnings]
        if actual != expected:
            raise FasbookError(
                f"The cascade was trained on representations of {expected} columns, but got "
                f"{actual}. Give the same representations in the same order."
            )

        stages = np.empty((n_layers, len(tables[0]), len(self.classes_)))
        for start in range(0, len(tables[0]), BATCH_ROWS):
            batch = slice(start, start + BATCH_ROWS)
            parts = [table[batch] for table in tables[:n_layers]]
            inputs = _LayerInputs(parts, len(self.layers_[0]) * len(self.classes_))
            for scale, part in enumerate(parts):
                apply_binning(binnings[scale], part, inputs.get_feature_bins(scale), self.n_jobs)
            class_vectors = None
            for depth, forests in enumerate(self.layers_[:n_layers]):
                bins = inputs.get_layer_bins(depth, class_vectors)
                class_vectors = _predict_layer(forests, bins, self.n_jobs)
                stages[depth, batch] = class_vectors.mean(axis=0)
        return stages


class _LayerInputs:
    """Every representation's bins, with leading rows reserved for the previous layer's output.

    All layers, forests and folds read these arrays, so a representation is held only once.
    """

    def __init__(self, tables: list[np.ndarray], n_class_columns: int) -> None:
        self._n_class_columns = n_class_columns
        self._bins = [np.empty((n_class_columns + t.shape[1], len(t)), np.uint8) for t in tables]

    def get_feature_bins(self, scale: int) -> np.ndarray:
        return self._bins[scale][self._n_class_columns :]

    def get_layer_bins(self, depth: int, class_vectors: np.ndarray | None) -> np.ndarray:
        """Return a layer's input, given the previous layer's (forests, n, classes) output."""
        if class_vectors is None:
            return self.get_feature_bins(0)
        bins = self._bins[depth % len(self._bins)]
        bins[: self._n_class_columns] = np.rint(255 * np.hstack(list(class_vectors)).T)
        return bins


def _split_representations(X: Any) -> list[Any]:
    """Return ``X`` as a list of tables. A single table may itself be a list of rows."""
    is_table_list = isinstance(X, list | tuple) and len(X) > 0 and np.ndim(X[0]) == 2
    return list(X) if is_table_list else [X]


def _validate_representations(first: np.ndarray, others: list[Any]) -> list[np.ndarray]:
    tables = [first, *(check_array(table) for table in others)]
    if any(len(table) != len(first) for table in tables):
        raise FasbookError(
            f"The representations have {[len(table) for table in tables]} rows. "
            "Compute each of them from the same images."
        )
    return tables


def _fit_layer(
    forest_parameters: list[TreeParameters],
    bins: np.ndarray,
    labels: np.ndarray,
    candidate_pool: np.ndarray,
    splits: list[list[tuple[np.ndarray, np.ndarray]]],
    seeds: np.ndarray,
    n_jobs: int | None,
) -> tuple[list[Trees], np.ndarray]:
    """Return each forest, its folds joined, and the (forests, n, classes) out-of-fold output."""
    class_vectors = np.empty((len(forest_parameters), len(labels), labels.max() + 1))
    tasks = [(forest, fold) for forest, folds in enumerate(splits) for fold in range(len(folds))]
    threads_per_task = max(1, get_thread_count(n_jobs) // len(tasks))

    def fit_fold(task: tuple[int, int]) -> Trees:
        forest, fold = task
        training, held_out = splits[forest][fold]
        seed = int(seeds[forest]) + fold
        trees = build_trees(
            forest_parameters[forest],
            bins,
            labels,
            training,
            seed,
            threads_per_task,
            candidate_pool,
        )
        class_vectors[forest, held_out] = predict_tree_probabilities(trees, bins, held_out)
        return trees

    fitted = iter(parallel_map(fit_fold, tasks, n_jobs))
    return [concatenate_trees(list(islice(fitted, len(folds)))) for folds in splits], class_vectors


def _predict_layer(forests: list[Any], bins: np.ndarray, n_jobs: int | None) -> np.ndarray:
    return np.array(
        parallel_map(
            lambda forest: predict_tree_probabilities(Trees(*forest), bins), forests, n_jobs
        )
    )
