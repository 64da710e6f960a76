"""The forest paper's classifiers: its cascade over color LBP, and its two baselines."""

from copy import copy
from typing import Any, Self

import numpy as np

from fasbook.data.folds import make_subject_splits
from fasbook.features.texture import SCALES, compute_multiscale_lbp, lbp
from fasbook.models.base import CropClassifier
from fasbook.models.estimators import NULL_CACHE, NullCache
from fasbook.models.forests import DeepForest, MultiGrainedScanner, RandomForest

__all__ = ["Cascade", "LbpCascade", "LbpForest", "ScanningCascade"]


class Cascade(CropClassifier):
    """The base class of deep forests over several representations of a crop."""

    cross_validates = True
    trees: int
    layers: int
    random_state: int

    def extract_representations(self, images: np.ndarray) -> list[np.ndarray]:
        """Return the cascade's input: a table of shape (n, features) for each scale."""
        raise NotImplementedError

    def _fit_cascade(
        self, tables: Any, y: np.ndarray, groups: np.ndarray | None, cache: NullCache = NULL_CACHE
    ) -> Self:
        cascade = DeepForest(
            self.trees, max_layers=self.layers, keep_dropped=True, random_state=self.random_state
        )
        self.cascade_ = cache.fit_part(cascade, tables, y, groups)
        self.oof_decision_values_ = self.cascade_.oof_proba_[:, 1] - 0.5
        return self

    def decision_function(self, images: np.ndarray) -> np.ndarray:
        """Return the probability of bona fide minus 0.5, of shape (n,)."""
        return self.cascade_.predict_proba(self.extract_representations(images))[:, 1] - 0.5

    def drop_unused_layers(self) -> Self:
        """Return a copy without the layers after the selected depth, for saving."""
        result = copy(self)
        result.cascade_ = copy(self.cascade_)
        result.cascade_.layers_ = self.cascade_.layers_[: self.cascade_.n_layers_]
        return result


class LbpCascade(Cascade):
    """The paper's method: a deep forest whose layers cycle through three scales of color LBP.

    Parameters
    ----------
    color : {"rgb", "hsv", "ycbcr"}
    trees, layers : int
        The trees per forest, and the maximum number of layers.
    random_state : int
    """

    is_composite = True  # its cascade is cached by its tables, so other estimators can share it

    def __init__(
        self,
        color: str = "ycbcr",
        *,
        trees: int = 500,
        layers: int = 100,
        random_state: int = 0,
    ) -> None:
        self.color = color
        self.trees = trees
        self.layers = layers
        self.random_state = random_state

    def extract_representations(
        self, images: np.ndarray, cache: NullCache = NULL_CACHE
    ) -> list[np.ndarray]:
        """Return the LBP histograms of each scale."""
        return [cache.compute_rows(lbp, images, *scale, self.color) for scale in SCALES]

    def fit(
        self,
        images: np.ndarray,
        y: np.ndarray,
        groups: np.ndarray | None = None,
        *,
        cache: NullCache = NULL_CACHE,
    ) -> Self:
        """Fit the cascade, with folds that keep ``groups`` together."""
        return self._fit_cascade(self.extract_representations(images, cache), y, groups, cache)


class ScanningCascade(Cascade):
    """The original deep forest, whose layers read multi-grained scans of the RGB pixels.

    Parameters
    ----------
    windows : int
        The maximum number of training windows per window size.
    trees, layers, random_state
        As in `LbpCascade`.
    """

    def __init__(
        self,
        windows: int = 200_000,
        *,
        trees: int = 500,
        layers: int = 100,
        random_state: int = 0,
    ) -> None:
        self.windows = windows
        self.trees = trees
        self.layers = layers
        self.random_state = random_state

    def extract_representations(self, images: np.ndarray) -> list[np.ndarray]:
        """Return the scanner's class vectors for each window size."""
        return self.scanner_.transform(images)

    def fit(self, images: np.ndarray, y: np.ndarray, groups: np.ndarray | None = None) -> Self:
        """Fit the scanner and the cascade, with folds that keep ``groups`` together."""
        self.scanner_ = MultiGrainedScanner(
            n_estimators=self.trees, max_windows=self.windows, random_state=self.random_state
        )
        return self._fit_cascade(self.scanner_.fit_transform(images, y, groups), y, groups)


class LbpForest(CropClassifier):
    """One random forest on three concatenated scales of color LBP.

    Parameters
    ----------
    color, trees, random_state
        As in `LbpCascade`.
    """

    cross_validates = True

    def __init__(self, color: str = "ycbcr", *, trees: int = 500, random_state: int = 0) -> None:
        self.color = color
        self.trees = trees
        self.random_state = random_state

    def fit(
        self,
        images: np.ndarray,
        y: np.ndarray,
        groups: np.ndarray | None = None,
        *,
        cache: NullCache = NULL_CACHE,
    ) -> Self:
        """Cross-validate with folds that keep ``groups`` together, then fit on all images."""
        from sklearn.model_selection import cross_val_predict  # scoring does not need it

        table, y = cache.compute_rows(compute_multiscale_lbp, images, self.color), np.asarray(y)
        self.forest_ = RandomForest(self.trees, random_state=self.random_state)
        splits = make_subject_splits(y, groups, self.random_state)
        probabilities = cross_val_predict(self.forest_, table, y, cv=splits, method="predict_proba")
        self.oof_decision_values_ = probabilities[:, 1] - 0.5
        self.forest_.fit(table, y)
        return self

    def decision_function(self, images: np.ndarray) -> np.ndarray:
        """Return the probability of bona fide minus 0.5, of shape (n,)."""
        return self.forest_.predict_proba(compute_multiscale_lbp(images, self.color))[:, 1] - 0.5
