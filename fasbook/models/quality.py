"""Classifiers of image-quality features: the quality branch of FASS, and its baselines."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Self

import numpy as np

from fasbook._utils.parallel import compute_cached_rows
from fasbook._utils.validation import validate_choice
from fasbook.features.iqa import FASS_FEATURES, QualityFeatures, quality
from fasbook.features.iqa.table import FEATURES
from fasbook.models.base import CropClassifier
from fasbook.models.estimators import NULL_CACHE, NullCache
from fasbook.models.forests import RandomForest
from fasbook.models.svm import SupportVectorMachine

__all__ = ["QualityClassifier", "compute_cached_quality"]


def compute_cached_quality(
    features: QualityFeatures, images: np.ndarray, compute_rows: Callable = compute_cached_rows
) -> np.ndarray:
    """Return ``features.transform(images)``, cached per feature so that feature sets share work."""
    tables = []
    for name in features.names:
        model = features.niqe_model if FEATURES[name].needs_niqe_model else None
        tables.append(compute_rows(partial(quality, niqe_model=model), images, name))
    return np.hstack(tables)


class QualityClassifier(CropClassifier):
    """Quality features followed by a random forest or an RBF SVM.

    Parameters
    ----------
    names : sequence of str, default: FASS's seven features
    learner : {"rf", "svm"}
    trees : int
        The size of the random forest.
    random_state : int
    """

    def __init__(
        self,
        names: Sequence[str] = FASS_FEATURES,
        learner: str = "rf",
        *,
        trees: int = 500,
        random_state: int = 0,
    ) -> None:
        self.names = names
        self.learner = learner
        self.trees = trees
        self.random_state = random_state

    def fit(self, images: np.ndarray, y: np.ndarray, *, cache: NullCache = NULL_CACHE) -> Self:
        """Fit the NIQE model, if a feature needs it, and then the learner."""
        validate_choice("learner", self.learner, ["rf", "svm"])
        self.features_ = QualityFeatures(self.names).fit(images, y)
        self.learner_ = (
            RandomForest(self.trees, random_state=self.random_state)
            if self.learner == "rf"
            else SupportVectorMachine()
        ).fit(self._extract_features(images, cache), y)
        return self

    def decision_function(self, images: np.ndarray, cache: NullCache = NULL_CACHE) -> np.ndarray:
        """Return the forest's probability minus 0.5, or the SVM's decision value; shape (n,)."""
        table = self._extract_features(images, cache)
        if isinstance(self.learner_, RandomForest):
            return self.learner_.predict_proba(table)[:, 1] - 0.5
        return self.learner_.decision_function(table)

    def _extract_features(self, images: np.ndarray, cache: NullCache) -> np.ndarray:
        if cache is NULL_CACHE:  # one pass shares intermediate maps between the features
            return np.asarray(self.features_.transform(images))
        return compute_cached_quality(self.features_, images, cache.compute_rows)
