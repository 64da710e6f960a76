"""Moment-matching fits of the generalized Gaussian (GGD) and its asymmetric form (AGGD).

The shape is 2 for a Gaussian and 1 for a Laplacian. As in the originals it lies on a grid from
0.2 to 10 in steps of 0.001, and is 0.2 where the samples do not define it.
"""

from math import exp, lgamma, sqrt

import numpy as np

from fasbook.features.iqa.compiled import exact_kernel, kernel

_MIN_SHAPE, _MAX_SHAPE = 200, 10_000  # shapes, in thousandths
_MIN_VARIANCE = 1e-12


@exact_kernel
def _compute_moment_ratio(shape: float) -> float:
    """Return E[x²] / E[|x|]² of a GGD, which falls as the shape grows."""
    return exp(lgamma(1 / shape) + lgamma(3 / shape) - 2 * lgamma(2 / shape))


@exact_kernel
def _search_shape(ratio: float, variance: float, power: float) -> float:
    """Return the shape whose moment ratio is nearest to ``ratio``, both raised to ``power``."""
    if variance < _MIN_VARIANCE or not np.isfinite(ratio):
        return _MIN_SHAPE / 1000
    low, high = _MIN_SHAPE, _MAX_SHAPE
    while high - low > 1:
        middle = (low + high) // 2
        if _compute_moment_ratio(middle / 1000) > ratio:
            low = middle
        else:
            high = middle
    low_error = abs(_compute_moment_ratio(low / 1000) ** power - ratio**power)
    high_error = abs(_compute_moment_ratio(high / 1000) ** power - ratio**power)
    return (low if low_error <= high_error else high) / 1000


@kernel
def _fit_ggd(samples: np.ndarray, centered: bool) -> tuple[float, float]:
    n = len(samples)
    mean = absolute_sum = square_sum = 0.0
    if centered:
        for i in range(n):
            mean += samples[i]
        mean /= n
    for i in range(n):
        absolute_sum += abs(samples[i] - mean)
        square_sum += (samples[i] - mean) ** 2
    return _search_shape(n * square_sum / absolute_sum**2, square_sum / n, 1.0), square_sum / n


def fit_ggd(samples: np.ndarray, *, centered: bool = False) -> tuple[float, float]:
    """Return the shape and variance of float64 samples: about 0, or their mean if ``centered``."""
    return _fit_ggd(samples.ravel(), centered)


@kernel
def fit_centered_ggds(rows: np.ndarray) -> np.ndarray:
    """Fit each row of samples about its mean. The two columns are the shape and the variance."""
    fits = np.empty((len(rows), 2))
    for r in range(len(rows)):
        fits[r, 0], fits[r, 1] = _fit_ggd(rows[r], True)
    return fits


@kernel
def fit_aggd(rows: np.ndarray) -> np.ndarray:
    """Fit each row of samples. Values that depend on a side without samples are NaN.

    The six columns are the shape, the mean, the left and right variances, and the left and
    right scales.
    """
    fits = np.empty((len(rows), 6))
    n = rows.shape[1]
    for r in range(len(rows)):
        absolute_sum = left = right = n_left = n_right = 0.0
        for i in range(n):
            x = rows[r, i]
            absolute_sum += abs(x)
            left += x * x if x < 0 else 0.0
            right += x * x if x > 0 else 0.0
            n_left += 1.0 if x < 0 else 0.0
            n_right += 1.0 if x > 0 else 0.0
        variance = (left + right) / n
        left, right = left / n_left, right / n_right
        skew = sqrt(left / right)
        ratio = (
            variance / (absolute_sum / n) ** 2 * (skew**2 + 1) ** 2 / ((skew**3 + 1) * (skew + 1))
        )
        shape = _search_shape(ratio, variance, -1.0)
        gamma_ratio = exp(lgamma(1 / shape) - lgamma(3 / shape))
        left_scale, right_scale = sqrt(left * gamma_ratio), sqrt(right * gamma_ratio)
        mean = (right_scale - left_scale) * exp(lgamma(2 / shape) - lgamma(1 / shape))
        for k, value in enumerate((shape, mean, left, right, left_scale, right_scale)):
            fits[r, k] = value
    return fits
