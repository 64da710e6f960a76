"""The base class of the built-in classifiers."""

from collections.abc import Callable
from typing import Any, ClassVar

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin

from fasbook.models.estimators import LabeledImages, apply_in_batches

__all__ = ["CropClassifier", "DifferentiableScorer", "LabeledImages", "apply_in_batches"]

#: Maps a torch tensor of shape (n, 3, height, width), in [0, 1], to decision values of shape (n,).
type DifferentiableScorer = Callable[[Any], Any]


class CropClassifier(ClassifierMixin, BaseEstimator):
    """An optional base class for classifiers of uint8 RGB crops of shape (n, height, width, 3).

    A subclass defines ``fit(images, y)`` and `decision_function`.

    Attributes
    ----------
    cross_validates : bool
        Whether ``fit`` sets ``oof_decision_values_``, the out-of-fold decision value of each
        training crop. The threshold is then set without holding out subjects.
    """

    classes_ = np.array([0, 1])
    cross_validates: ClassVar[bool] = False
    oof_decision_values_: np.ndarray

    def decision_function(self, images: np.ndarray) -> np.ndarray:
        """Return uncalibrated decision values of shape (n,), positive for bona fide."""
        raise NotImplementedError

    def predict(self, images: np.ndarray) -> np.ndarray:
        """Return 1 (bona fide) where the decision value is at least 0, and 0 elsewhere."""
        return (self.decision_function(images) >= 0).astype(int)

    def get_differentiable_scorer(
        self, surrogate_factory: Callable[[Any], DifferentiableScorer]
    ) -> DifferentiableScorer:
        """Return a differentiable `decision_function`, for white-box attacks.

        ``surrogate_factory`` builds an approximation of any part that has no gradient.
        """
        return surrogate_factory(self)
