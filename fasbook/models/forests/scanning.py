"""Multi-grained scanning: gcForest's way to learn representations from raw pixels."""

from typing import Any, Self

import cv2
import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils import check_random_state
from sklearn.utils.validation import check_is_fitted, column_or_1d

from fasbook._utils.parallel import parallel_map
from fasbook._utils.validation import FasbookError
from fasbook.data.folds import make_subject_splits
from fasbook.features.color_spaces import check_images
from fasbook.models.forests.checks import (
    check_count,
    encode_labels,
    is_array,
    is_list,
    validate_state,
)
from fasbook.models.forests.trees import (
    TreeParameters,
    Trees,
    build_trees,
    check_trees,
    concatenate_trees,
    predict_tree_probabilities,
)

_BATCH_PIXELS = 16 * 128 * 128  # pixels that a thread scans at a time
_MAX_DEPTH = 100


class MultiGrainedScanner(TransformerMixin, BaseEstimator, auto_wrap_output_keys=None):  # type: ignore[call-arg]
    """Transform images into the class probabilities that forests predict for their windows.

    For each window size, a random forest and a forest of extremely randomized trees are trained to
    predict an image's class from the pixels of one window. Windows are half their size apart. The
    output, one table per size, is the input of a :class:`DeepForest`.

    Parameters
    ----------
    windows : sequence of int, default=(16, 32, 64)
        The windows' sides in pixels.
    n_estimators : int, default=100
        Trees in each forest, per fold.
    max_windows : int, default=20_000
        Training windows of each size, which bounds time and memory. Every image gives an equal
        number at random positions, and at least one.
    n_folds : int, default=3
        Folds. Fewer are used if there are too few groups.
    min_samples_leaf : int, default=10
        The fewest windows in a leaf.
    random_state : int, RandomState or None, default=None
        One seed gives one result on any number of threads.
    n_jobs : int, default=-1
        Threads; -1 is all cores.

    Attributes
    ----------
    classes_ : ndarray of shape (classes,)
    image_size_ : ndarray of shape (2,)
        The height and width of the images.
    windows_ : ndarray of shape (sizes,)
    forests_ : list
        The arrays of a ``Trees`` for each window size and kind of forest.
    """

    def __init__(
        self,
        windows: tuple[int, ...] = (16, 32, 64),
        n_estimators: int = 100,
        *,
        max_windows: int = 20_000,
        n_folds: int = 3,
        min_samples_leaf: int = 10,
        random_state: Any = None,
        n_jobs: int | None = -1,
    ) -> None:
        self.windows = windows
        self.n_estimators = n_estimators
        self.max_windows = max_windows
        self.n_folds = n_folds
        self.min_samples_leaf = min_samples_leaf
        self.random_state = random_state
        self.n_jobs = n_jobs

    def fit(self, images: np.ndarray, y: Any, groups: Any = None) -> Self:
        """Grow the forests. To train a cascade on these images, use :meth:`fit_transform`."""
        self.fit_transform(images, y, groups)
        return self

    def fit_transform(self, images: np.ndarray, y: Any, groups: Any = None) -> list[np.ndarray]:
        """Fit the forests, and return each image's out-of-fold class vectors.

        Parameters
        ----------
        images : ndarray of shape (n, height, width, 3), uint8
        y : array of shape (n,)
        groups : array of shape (n,) or (n, 2), optional
            As in :meth:`DeepForest.fit`. An image's windows are always in one fold.

        Returns
        -------
        list of ndarray
            As from :meth:`transform`, but out of fold.
        """
        images, y = check_images(images), column_or_1d(y)
        if len(y) != len(images) or not len(y):
            raise FasbookError(f"Got {len(images)} images and {len(y)} labels. Give one for each.")
        windows = [check_count("windows", side, 2) for side in self.windows]
        if not windows or max(windows) > min(images.shape[1:3]):
            raise FasbookError(
                f"Windows of {windows} pixels do not fit images of shape {images.shape[1:]}. "
                "Give smaller windows or larger images."
            )
        random_forest = TreeParameters(
            check_count("n_estimators", self.n_estimators),
            min_leaf=check_count("min_samples_leaf", self.min_samples_leaf),
            max_depth=_MAX_DEPTH,
        )
        forest_parameters = [
            random_forest,
            random_forest._replace(bootstrap=False, random_thresholds=True),
        ]
        per_image = max(1, check_count("max_windows", self.max_windows) // len(images))
        self.classes_, labels = encode_labels(y)
        seed = check_random_state(self.random_state).randint(2**31 - 1)
        splits = make_subject_splits(labels, groups, seed, check_count("n_folds", self.n_folds, 2))
        random = np.random.default_rng(seed)

        tables, stored = [], []
        for side in windows:
            bins, image_indices = _sample_windows(images, side, per_image, random)
            table = self._allocate_table(images, side)
            by_fold = []
            for training, held_out in splits:
                rows = np.flatnonzero(np.isin(image_indices, training))
                seeds = random.integers(2**31, size=len(forest_parameters)).tolist()
                forests = [
                    build_trees(parameters, bins, labels[image_indices], rows, seed, self.n_jobs)
                    for parameters, seed in zip(forest_parameters, seeds, strict=True)
                ]
                self._scan_images(forests, side, images, held_out, table)
                by_fold.append(forests)
            tables.append(table)
            stored.append([list(concatenate_trees(parts)) for parts in zip(*by_fold, strict=True)])

        self.image_size_ = np.array(images.shape[1:3])
        self.windows_ = np.array(windows)
        self.forests_ = stored
        return tables

    def transform(self, images: np.ndarray) -> list[np.ndarray]:
        """Return class vectors, averaged over the folds, for images of the training size.

        Returns
        -------
        list of ndarray of shape (n, 2 * positions * classes), float32
            A table per window size, ordered by forest, window row, window column and class. Two
            classes and images of 128 x 128 give 900, 196 and 36 columns by default.
        """
        check_is_fitted(self, "forests_")
        images = check_images(images)
        height, width = self.image_size_
        if images.shape[1:3] != (height, width):
            raise FasbookError(
                f"The scanner was trained on images of {height} x {width} pixels, but got shape "
                f"{images.shape[1:]}. Resize them."
            )
        tables = [self._allocate_table(images, side) for side in self.windows_]
        for side, stored, table in zip(self.windows_, self.forests_, tables, strict=True):
            forests = [Trees(*forest) for forest in stored]
            self._scan_images(forests, side, images, np.arange(len(images)), table)
        return tables

    def check_state(self) -> None:
        """Raise ``FasbookError`` unless the fitted state, as read from a file, is safe to run."""
        state: Any = vars(self)
        size, windows = state.get("image_size_"), state.get("windows_")
        validate_state(is_array(size, np.int64, 2) and is_array(windows, np.int64, None), "sizes")
        validate_state(((windows >= 2) & (windows <= size.min())).all(), "windows")
        validate_state(is_list(state.get("forests_"), len(windows)), "forests")
        for side, forests in zip(windows.tolist(), self.forests_, strict=True):
            validate_state(is_list(forests, 2), "forests")
            for forest in forests:
                check_trees(forest, 3 * side**2, state.get("classes_"))

    def _allocate_table(self, images: np.ndarray, side: int) -> np.ndarray:
        rows, columns = _make_window_view(images, side).shape[1:3]
        return np.empty((len(images), 2 * rows * columns * len(self.classes_)), np.float32)

    def _scan_images(
        self,
        forests: list[Trees],
        side: int,
        images: np.ndarray,
        image_indices: np.ndarray,
        table: np.ndarray,
    ) -> None:
        """Fill the rows ``image_indices`` of ``table``."""

        def scan_batch(batch: np.ndarray) -> None:
            bins = _convert_to_bins(_make_window_view(images[batch], side))
            table[batch] = np.hstack(
                [predict_tree_probabilities(f, bins).reshape(len(batch), -1) for f in forests]
            )

        size = max(1, _BATCH_PIXELS // (images.shape[1] * images.shape[2]))
        batches = (
            image_indices[start : start + size] for start in range(0, len(image_indices), size)
        )
        parallel_map(scan_batch, batches, self.n_jobs)


def _make_window_view(images: np.ndarray, side: int) -> np.ndarray:
    """Return a view of shape (n, rows, columns, side, side, 3)."""
    stride = side // 2
    return sliding_window_view(images, (side, side, 3), axis=(1, 2, 3))[:, ::stride, ::stride, 0]


def _convert_to_bins(windows: np.ndarray) -> np.ndarray:
    """Return (pixels, windows) bins. uint8 pixels need no quantization."""
    return cv2.transpose(windows.reshape(-1, 3 * windows.shape[-2] ** 2))


def _sample_windows(
    images: np.ndarray, side: int, per_image: int, random: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Draw up to ``per_image`` windows from each image. Return their bins and their images."""
    windows = _make_window_view(images, side)
    n_images, rows, columns = windows.shape[:3]
    count = min(per_image, rows * columns)
    positions = np.concatenate(
        [random.choice(rows * columns, count, replace=False) for _ in images]
    )
    image_indices = np.repeat(np.arange(n_images), count)
    return _convert_to_bins(
        windows[image_indices, positions // columns, positions % columns]
    ), image_indices
