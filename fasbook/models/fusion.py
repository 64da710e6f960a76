"""FASS's weighted sum of two calibrated scores."""

from collections.abc import Callable
from typing import Any, Literal, Self

import numpy as np
from scipy.special import logit

from fasbook._utils.validation import FasbookError
from fasbook.models.base import CropClassifier, DifferentiableScorer
from fasbook.models.calibration import fit_calibration
from fasbook.models.estimators import NULL_CACHE, LabeledImages, NullCache
from fasbook.models.thresholds import compute_eer

__all__ = ["ALPHAS", "PAPER_ALPHA", "Fusion", "select_alpha"]

ALPHAS = np.arange(21) / 20
PAPER_ALPHA = 0.75


def select_alpha(labels: np.ndarray, network: np.ndarray, quality: np.ndarray) -> float:
    """Select the network weight in `ALPHAS` with the lowest EER, then the lowest Brier score.

    Parameters
    ----------
    labels : int array of shape (n,)
        Development labels: 1 for bona fide, 0 for an attack.
    network, quality : float arrays of shape (n,)
        Each part's probability of bona fide.

    Returns
    -------
    float
    """

    def compute_cost(alpha: float) -> tuple[float, float]:
        fused = alpha * network + (1 - alpha) * quality
        eer = compute_eer(labels, fused)
        errors = (fused - labels) ** 2
        return round(eer, 9), errors[labels == 0].mean() + errors[labels == 1].mean()

    return float(min(ALPHAS, key=compute_cost))


class Fusion(CropClassifier):
    """α × the network's probability + (1 − α) × the quality classifier's.

    Parameters
    ----------
    network, quality : estimators of crops
        Unfitted. Each is calibrated on the development data.
    alpha : float from 0 to 1, or "sweep"
        The default is the paper's. ``"sweep"`` applies `select_alpha` to the development data.

    Attributes
    ----------
    parts_, calibrations_ : list
        The fitted network and quality classifier, and their calibrations.
    alpha_ : float
    """

    is_composite = True

    def __init__(
        self, network: Any, quality: Any, alpha: float | Literal["sweep"] = PAPER_ALPHA
    ) -> None:
        self.network = network
        self.quality = quality
        self.alpha = alpha

    def fit(
        self,
        images: np.ndarray,
        y: np.ndarray,
        groups: np.ndarray | None = None,
        dev: LabeledImages | None = None,
        cache: NullCache = NULL_CACHE,
    ) -> Self:
        """Fit both parts on ``images``, and calibrate them on ``dev``, which is required."""
        if dev is None:
            raise FasbookError("Fusion requires dev=LabeledImages(images, labels).")
        if self.alpha != "sweep" and (isinstance(self.alpha, str) or not 0 <= self.alpha <= 1):
            raise FasbookError(f"alpha must be from 0 to 1 or 'sweep', not {self.alpha!r}.")
        parts = (self.network, self.quality)
        self.parts_ = [cache.fit_part(part, images, y, groups, dev) for part in parts]
        values = [cache.score_part(part, dev.images) for part in self.parts_]
        self.calibrations_ = [fit_calibration(part_values, dev.labels) for part_values in values]
        if self.alpha == "sweep":
            self.alpha_ = select_alpha(dev.labels, *self._calibrate_parts(values))
        else:
            self.alpha_ = float(self.alpha)
        return self

    def decision_function(self, images: np.ndarray, cache: NullCache = NULL_CACHE) -> np.ndarray:
        """Return the log-odds of the fused probability, of shape (n,)."""
        network, quality = self._calibrate_parts([cache.score_part(p, images) for p in self.parts_])
        return logit(np.clip(self.alpha_ * network + (1 - self.alpha_) * quality, 1e-15, 1 - 1e-15))

    def get_differentiable_scorer(
        self, surrogate_factory: Callable[[Any], DifferentiableScorer]
    ) -> DifferentiableScorer:
        """Fuse each part's own differentiable scorer, or a surrogate where it has none."""
        import torch

        terms = []
        weights = (self.alpha_, 1 - self.alpha_)
        for part, calibration, weight in zip(self.parts_, self.calibrations_, weights, strict=True):
            get_scorer = getattr(part, "get_differentiable_scorer", None)
            if weight:
                scorer = get_scorer(surrogate_factory) if get_scorer else surrogate_factory(part)
                terms.append((scorer, calibration, float(np.log(weight))))

        def compute_log_odds(pixels: Any) -> Any:
            # In the log domain, saturated probabilities keep a nonzero gradient.
            logits = torch.stack([c.slope * scorer(pixels) + c.intercept for scorer, c, _ in terms])
            log_weights = logits.new_tensor([[log_weight] for *_, log_weight in terms])
            bona_fide, attack = (
                (torch.nn.functional.logsigmoid(sign * logits) + log_weights).logsumexp(0)
                for sign in (1, -1)
            )
            return bona_fide - attack

        return compute_log_odds

    def _calibrate_parts(self, values: list[np.ndarray]) -> list[np.ndarray]:
        return [calibrate(v) for calibrate, v in zip(self.calibrations_, values, strict=True)]
