"""GM-LOG (Xue, Mou, Zhang, Bovik and Feng, 2014): gradients and Laplacians, counted jointly."""

import numpy as np

from fasbook.features.iqa.compiled import exact_kernel
from fasbook.features.iqa.filters import blur, correlate, make_gaussian_taps
from fasbook.features.iqa.picture import Picture, grey

_LEVELS = 10
VALUES = [
    f"{histogram}{level + 1}"
    for histogram in ("gradient", "laplacian", "gradient_dependence", "laplacian_dependence")
    for level in range(_LEVELS)
]


def _compute_squared_gradient(x: np.ndarray) -> np.ndarray:
    taps = make_gaussian_taps(7, 0.5)
    smooth, derivative = taps[1:6], taps[1:6] - taps[2:7]
    derivative /= 2.5 * smooth.sum() * np.abs(derivative).sum()
    return correlate(x, smooth, derivative) ** 2 + correlate(x, derivative, smooth) ** 2


def _compute_squared_laplacian(x: np.ndarray) -> np.ndarray:
    """Filter with a zero-mean Laplacian of Gaussian, which is a sum of three separable kernels."""
    smooth, box = make_gaussian_taps(5, 0.5), np.ones(5)
    second_derivative = smooth * (np.arange(-2, 3) ** 2 - 0.25)
    full_kernel = np.outer(smooth, second_derivative) + np.outer(second_derivative, smooth)
    norm = np.abs(full_kernel - full_kernel.mean()).sum()
    response = correlate(x, smooth, second_derivative / norm)
    response += correlate(x, second_derivative / norm, smooth)
    response -= correlate(x, box, box * full_kernel.mean() / norm)
    return np.square(response, out=response)


@exact_kernel
def _compute_joint_histogram(
    gradient: np.ndarray, laplacian: np.ndarray, energy: np.ndarray
) -> np.ndarray:
    """Count pairs of levels, given both squared responses and the local mean of their sum."""
    counts = np.zeros((_LEVELS, _LEVELS))
    bin_indices = np.empty(energy.shape[1], np.int32)
    for i in range(2, energy.shape[0] - 2):
        for j in range(len(bin_indices)):
            step = 0.2 * (np.sqrt(energy[i, j] / 2) + 0.2)
            g = min(max(np.ceil(np.sqrt(gradient[i, j]) / step), 1.0), _LEVELS) - 1
            h = min(max(np.ceil(np.sqrt(laplacian[i, j]) / step), 1.0), _LEVELS) - 1
            bin_indices[j] = g * _LEVELS + h
        for j in range(2, len(bin_indices) - 2):
            counts.flat[bin_indices[j]] += 1
    return counts


def measure(picture: Picture) -> np.ndarray:
    """Return the marginal and the dependence histograms of gradient and Laplacian levels."""
    gradient, laplacian = (
        _compute_squared_gradient(grey(picture)),
        _compute_squared_laplacian(grey(picture)),
    )
    joint = _compute_joint_histogram(gradient, laplacian, blur(gradient + laplacian, 7, 1.0))
    joint /= joint.sum()
    p_gradient, p_laplacian = joint.sum(axis=1), joint.sum(axis=0)
    dependences = joint @ (1 / (p_laplacian + 1e-4)), (1 / (p_gradient + 1e-4)) @ joint
    return np.concatenate([p_gradient, p_laplacian, *(q / q.sum() for q in dependences)])
