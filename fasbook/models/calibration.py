"""Platt scaling of decision values to probabilities."""

from dataclasses import dataclass

import numpy as np

__all__ = ["Calibration", "fit_calibration"]


@dataclass(frozen=True)
class Calibration:
    """Maps decision values to the probability of bona fide at equal class priors.

    Attributes
    ----------
    slope, intercept : float
        The log-odds are ``slope * decision_values + intercept``.
    """

    slope: float = 1.0
    intercept: float = 0.0

    def __post_init__(self) -> None:
        if not (0 < self.slope < np.inf and np.isfinite(self.intercept)):
            raise ValueError(f"{self} must have a positive, finite slope and a finite intercept")

    def __call__(self, decision_values: np.ndarray) -> np.ndarray:
        """Return probabilities with the shape of ``decision_values``."""
        log_odds = self.slope * np.asarray(decision_values, dtype=float) + self.intercept
        return np.exp(-np.logaddexp(0, -log_odds))  # SciPy's expit is slow to import


def fit_calibration(decision_values: np.ndarray, labels: np.ndarray) -> Calibration:
    """Fit Platt scaling with balanced class weights.

    Platt's smoothed targets keep the slope finite for separable classes. The slope is positive, so
    the ranking is preserved.

    Parameters
    ----------
    decision_values : float array of shape (n,)
        From crops that the classifier was not trained on.
    labels : int array of shape (n,)
        1 for bona fide, 0 for an attack.

    Returns
    -------
    Calibration
    """
    from scipy.optimize import minimize  # slow to import, and scoring does not need it
    from scipy.special import expit, log_expit

    counts = np.bincount(labels, minlength=2)
    targets = np.array([1 / (counts[0] + 2), (counts[1] + 1) / (counts[1] + 2)])[labels]
    weights = 1 / counts[labels]
    mean, std = float(np.mean(decision_values)), float(np.std(decision_values)) or 1.0
    standardized = (np.asarray(decision_values, dtype=float) - mean) / std

    def compute_loss_and_gradient(coefficients: np.ndarray) -> tuple[float, np.ndarray]:
        logits = coefficients[0] * standardized + coefficients[1]
        loss = -weights @ (targets * log_expit(logits) + (1 - targets) * log_expit(-logits))
        residuals = weights * (expit(logits) - targets)
        return loss, np.array([residuals @ standardized, residuals.sum()])

    bounds = [(1e-3, None), (None, None)]
    slope, intercept = minimize(compute_loss_and_gradient, [1.0, 0.0], jac=True, bounds=bounds).x
    return Calibration(float(slope / std), float(intercept - slope * mean / std))
