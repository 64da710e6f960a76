"""A weighted sum of member log-odds, capped by the ``veto`` member where that one objects."""

from collections.abc import Callable, Sequence
from copy import copy
from typing import Any, Self

import numpy as np
from scipy.special import expit, log_expit
from sklearn.base import clone

from fasbook._utils.validation import FasbookError
from fasbook.models.base import CropClassifier, DifferentiableScorer
from fasbook.models.calibration import fit_calibration
from fasbook.models.probe.sampling import SamplePlan

_VETO_BPCER = 25  # percent of the out-of-fold bona fide crops
_MAX_VETO_THRESHOLD = -0.5


class Ensemble(CropClassifier):
    """Members that train on augmented crops, and are weighted by their out-of-fold scores.

    Parameters
    ----------
    members : sequence of Member or LinearProbe
        Unfitted, with distinct names.
    veto : str, optional
        The name of a member that must accept a crop, whatever the vote.
    examples : int
        The number of augmented and simulated samples to train on, beside the crops themselves.
    augment : bool
        Whether to vary the pose, light, camera and background.
    simulate : bool
        Whether to add attacks simulated from bona fide crops.
    random_state : int

    Attributes
    ----------
    members_, calibrations_ : list
        The fitted members, and the map from each one's decision values to log-odds.
    weights_, bias_
        The vote is ``weights_ @ log_odds + bias_``. No weight is negative.
    veto_threshold_ : float
        Where the veto's log-odds are lower, their difference from it caps the vote. It is -0.5,
        or lower if that would reject over 25% of the out-of-fold bona fide crops.
    oof_decision_values_ : float array of shape (n,)
        The value of each training crop from members that saw neither its subject nor its camera.
    """

    cross_validates = True

    def __init__(
        self,
        members: Sequence[Any],
        *,
        veto: str | None = None,
        examples: int = 1500,
        augment: bool = True,
        simulate: bool = True,
        random_state: int = 0,
    ) -> None:
        self.members = members
        self.veto = veto
        self.examples = examples
        self.augment = augment
        self.simulate = simulate
        self.random_state = random_state

    @property
    def bpcer_budget(self) -> float:
        """The BPCER in percent that raising the threshold to decision value 0 may cost.

        Clean attacks score so low that the EER threshold would never let the veto act.
        """
        return _VETO_BPCER + 5 if self.veto else 0

    def fit(self, images: np.ndarray, y: np.ndarray, groups: np.ndarray | None = None) -> Self:
        """Fit to crops. ``groups`` has each subject, and optionally a camera or recording."""
        names = [member.name for member in self.members]
        if not names or len(set(names)) < len(names) or self.veto not in (None, *names):
            raise FasbookError(
                "members must have distinct names, and veto must be one of them or None, but the "
                f"names are {names} and veto={self.veto!r}."
            )
        y, members = np.asarray(y, dtype=int), clone(list(self.members), safe=False)
        options = {"augment": self.augment, "simulate": self.simulate}
        plan = SamplePlan.draw(y, groups, self.examples, seed=self.random_state, **options)
        tables = plan.extract_features(images, [member.extract_features for member in members])

        self.members_, self.calibrations_, member_values = [], [], []
        for member, features in zip(members, tables, strict=True):
            is_used = ~plan.is_simulated | member.uses_simulated_attacks
            masks = [is_used & mask for mask in plan.train_masks]
            final, *fold_models = member.fit_subsets(features, plan.labels, masks)
            values = plan.score_out_of_fold(features, [m.score_features for m in fold_models])
            self.members_.append(final)
            self.calibrations_.append(fit_calibration(values[is_used], plan.labels[is_used]))
            member_values.append(values)

        log_odds = self._convert_to_log_odds(member_values)
        self.weights_, self.bias_ = _fit_member_weights(np.array([*log_odds.values()]), plan.labels)
        bona_fide = log_odds[self.veto][: len(y)][y == 1] if self.veto else [0]
        self.veto_threshold_ = min(
            _MAX_VETO_THRESHOLD, float(np.percentile(bona_fide, _VETO_BPCER))
        )
        self.oof_decision_values_ = _apply_veto(*self._compute_vote(member_values))[: len(y)]
        return self

    def member_margins(self, images: np.ndarray) -> dict[str, np.ndarray]:
        """Return each member's calibrated log-odds of bona fide for each crop, by its name."""
        return self._convert_to_log_odds([m.decision_function(images) for m in self.members_])

    def decision_function(self, images: np.ndarray) -> np.ndarray:
        """Return the vote for each crop, capped by the veto."""
        values = [member.decision_function(images) for member in self.members_]
        return _apply_veto(*self._compute_vote(values))

    def refit_head(self, images: np.ndarray, y: np.ndarray) -> Self:
        """Return a copy in which each member that has ``refit_head`` also fits these crops."""
        ensemble = copy(self)
        ensemble.members_ = [
            member.refit_head(images, y) if hasattr(member, "refit_head") else member
            for member in self.members_
        ]
        return ensemble

    def get_differentiable_scorer(
        self, surrogate_factory: Callable[[Any], DifferentiableScorer]
    ) -> DifferentiableScorer:
        """Return `decision_function` in torch, with the gradient of a soft minimum.

        With the exact gradient, each step would attack the vote or the veto, and undo the other.
        """
        scorers = [member.get_differentiable_scorer(surrogate_factory) for member in self.members_]

        def score_pixels(pixels: Any) -> Any:
            vote, veto = self._compute_vote([scorer(pixels) for scorer in scorers])
            soft_minimum = -(-vote).logaddexp(-veto)
            exact = vote.where(veto >= 0, vote.minimum(veto))
            return soft_minimum + (exact - soft_minimum).detach()

        return score_pixels

    def _convert_to_log_odds(self, values: list[Any]) -> dict[str, Any]:
        parts = zip(self.members_, self.calibrations_, values, strict=True)
        return {member.name: line.slope * value + line.intercept for member, line, value in parts}

    def _compute_vote(self, values: list[Any]) -> tuple[Any, Any]:
        """Return the vote and the veto's margin, for arrays or tensors of member values."""
        log_odds = self._convert_to_log_odds(values)
        terms = zip(self.weights_.tolist(), log_odds.values(), strict=True)
        vote = sum(weight * value for weight, value in terms) + self.bias_
        return vote, log_odds[self.veto] - self.veto_threshold_ if self.veto else vote


def _apply_veto(vote: np.ndarray, veto: np.ndarray) -> np.ndarray:
    """Cap the vote only where the veto is negative: elsewhere the vote ranks crops better."""
    return np.where(veto >= 0, vote, np.minimum(vote, veto))


def _fit_member_weights(log_odds: np.ndarray, labels: np.ndarray) -> tuple[np.ndarray, float]:
    """Fit a class-balanced, non-negative logistic regression to log-odds of shape (members, n).

    The penalty shrinks towards equal weights, which decide when the classes are separable.
    """
    from scipy.optimize import minimize  # slow to import, and scoring does not need it

    signed = np.vstack([log_odds, np.ones(len(labels))]) * (2 * labels - 1)
    sample_weights = len(labels) / (2 * np.bincount(labels)[labels])
    prior = np.r_[np.full(len(log_odds), 1 / len(log_odds)), 0]

    def compute_loss_and_gradient(coefficients: np.ndarray) -> tuple[float, np.ndarray]:
        margins, offsets = (coefficients[:, None] * signed).sum(axis=0), coefficients - prior
        loss = 5 * (offsets**2).sum() - (sample_weights * log_expit(margins)).sum()
        return loss, 10 * offsets - (signed * sample_weights * expit(-margins)).sum(axis=1)

    bounds = [(0, None)] * len(log_odds) + [(None, None)]
    coefficients = minimize(compute_loss_and_gradient, prior, jac=True, bounds=bounds).x
    return coefficients[:-1], float(coefficients[-1])
