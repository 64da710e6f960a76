"""The base class of an ensemble's members, and the LBP forest."""

from copy import copy
from typing import Any, ClassVar, Self

import numpy as np

from fasbook.features.texture import lbp
from fasbook.models.base import CropClassifier
from fasbook.models.forests import RandomForest


class Member(CropClassifier):
    """A fixed feature extractor and a classifier, so that all folds share one feature table.

    A subclass defines `name`, `extract_features`, `fit_features` and `score_features`. An
    attribute named ``_network`` is not copied or pickled, and must be rebuilt on demand.

    Attributes
    ----------
    name : str
        Unique within an ensemble.
    uses_simulated_attacks : bool
        Whether an ensemble trains it on simulated attacks as well as real ones.
    """

    name: ClassVar[str]
    uses_simulated_attacks: ClassVar[bool] = True

    def extract_features(self, images: np.ndarray) -> np.ndarray:
        """Return one row of features for each crop."""
        raise NotImplementedError

    def fit_features(self, features: np.ndarray, y: np.ndarray) -> Self:
        """Fit to rows of `extract_features`."""
        raise NotImplementedError

    def score_features(self, features: np.ndarray) -> np.ndarray:
        """Return the decision value of each row of `extract_features`."""
        raise NotImplementedError

    def fit_subsets(
        self, features: np.ndarray, y: np.ndarray, masks: list[np.ndarray]
    ) -> list[Self]:
        """Return a copy fitted to each boolean mask of the rows of ``features``."""
        return [copy(self).fit_features(features[mask], y[mask]) for mask in masks]

    def fit(self, images: np.ndarray, y: np.ndarray) -> Self:
        """Fit to crops, without augmentation."""
        return self.fit_features(self.extract_features(images), np.asarray(y))

    def decision_function(self, images: np.ndarray) -> np.ndarray:
        """Return the decision value of each crop."""
        return self.score_features(self.extract_features(images))

    def __getstate__(self) -> dict[str, Any]:
        return {key: value for key, value in super().__getstate__().items() if key != "_network"}


class ForestMember(Member):
    """A random forest of ``trees`` trees on LBP(8,1) in YCbCr."""

    name = "forest"
    uses_simulated_attacks = False  # it would learn the simulator's texture

    def __init__(self, *, trees: int = 128, random_state: int = 0) -> None:
        self.trees = trees
        self.random_state = random_state

    def select_view(self, images: Any) -> Any:
        """Return square crops as they are, and otherwise their first view at half resolution."""
        height, width = images.shape[1:3]
        return images if height == width else images[:, ::2, :height:2]

    def extract_features(self, images: np.ndarray) -> np.ndarray:
        """Return the LBP histograms of `select_view`."""
        return lbp(np.ascontiguousarray(self.select_view(images)), 8, 1, "ycbcr")

    def fit_features(self, features: np.ndarray, y: np.ndarray) -> Self:
        """Fit the forest."""
        self.forest_ = RandomForest(self.trees, random_state=self.random_state).fit(features, y)
        return self

    def score_features(self, features: np.ndarray) -> np.ndarray:
        """Return the probability of bona fide minus 0.5."""
        return self.forest_.predict_proba(features)[:, 1] - 0.5
