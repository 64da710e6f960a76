"""A support vector machine whose fitted state is a few arrays."""

from typing import Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted, validate_data

__all__ = ["SupportVectorMachine"]


class SupportVectorMachine(ClassifierMixin, BaseEstimator):
    """A binary RBF SVM on standardized columns, with balanced class weights.

    scikit-learn fits it. Only the solution is kept, so a saved model does not depend on that
    library's private attributes.

    Parameters
    ----------
    C : float
        The inverse regularization strength.
    """

    def __init__(self, C: float = 1.0) -> None:
        self.C = C

    def fit(self, X: np.ndarray, y: np.ndarray) -> Self:
        """Fit to ``X`` of shape (n, features) and binary labels ``y``."""
        from sklearn.svm import SVC  # slow to import, and scoring does not need it

        X, y = validate_data(self, X, y, dtype=np.float64)
        std = X.std(axis=0)
        # A column that varies only by rounding error keeps a scale of 1.
        self.mean_, self.scale_ = X.mean(axis=0), np.where(std > 1e-9, std, 1.0)
        svc = SVC(C=self.C, gamma=1 / X.shape[1], class_weight="balanced")
        svc.fit((X - self.mean_) / self.scale_, y)
        if len(svc.classes_) != 2:
            raise ValueError("Only binary classification is supported.")
        self.classes_, self.intercept_ = svc.classes_, svc.intercept_[0]
        self.support_vectors_, self.dual_coef_ = svc.support_vectors_, svc.dual_coef_[0]
        return self

    def decision_function(self, X: np.ndarray) -> np.ndarray:
        """Return the signed distance to the boundary, positive for the second class."""
        from sklearn.metrics import pairwise_distances_chunked

        check_is_fitted(self)
        X = (validate_data(self, X, dtype=np.float64, reset=False) - self.mean_) / self.scale_
        chunks = pairwise_distances_chunked(X, self.support_vectors_, working_memory=64)
        sums = [np.exp(-(distances**2) / X.shape[1]) @ self.dual_coef_ for distances in chunks]
        return np.concatenate(sums) + self.intercept_

    def predict(self, X: np.ndarray) -> np.ndarray:
        """Return the predicted class of each row."""
        accepted = self.decision_function(X) > 0
        return self.classes_[accepted.astype(int)]

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = False
        return tags
