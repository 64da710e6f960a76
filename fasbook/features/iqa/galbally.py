"""The 25 measures of Galbally et al. (2014): Costa-Pazo's 18, BIQI, NIQE and five more.

BIQI contributes its 18 statistics, and not the opinion score regressed from them.
"""

import math

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy import ndimage

from fasbook.features.iqa import biqi, costa_pazo, hlfi, niqe
from fasbook.features.iqa.covariance import compute_covariance, compute_squared_mahalanobis
from fasbook.features.iqa.filters import blur, compute_sobel, compute_sobel_magnitude
from fasbook.features.iqa.picture import Picture, compute_luma, grey
from fasbook.features.iqa.pyramid import SteerablePyramid

VALUES = [
    *costa_pazo.VALUES,
    *(f"biqi_{value}" for value in biqi.VALUES),
    *("niqe", "spe", "ted", "tcd", "rred", "jqi"),
]


def _compute_phase(spectrum: np.ndarray) -> np.ndarray:
    """Return the phase, after zeroing rounding noise, whose phase is arbitrary."""
    return np.angle(np.round(spectrum, 9) + 0j)  # the sum turns -0 into 0, and so -π into π


def detect_edges(x: np.ndarray) -> np.ndarray:
    """Mark the pixels whose Sobel gradient is more than twice its root mean square."""
    energy = compute_sobel_magnitude(x) ** 2
    return energy > 4 * energy.mean()


def count_corners(x: np.ndarray) -> int:
    """Count the local maxima of Harris's response that exceed 1% of the largest."""
    dy, dx = compute_sobel(x, 0), compute_sobel(x, 1)
    yy, xx, xy = (blur(m, 5, 1.5, "edge") for m in (dy**2, dx**2, dy * dx))
    response = xx * yy - xy**2 - 0.04 * (xx + yy) ** 2
    peaks = response == ndimage.maximum_filter(response, 3)
    return int(np.count_nonzero(peaks & (response > 0.01 * max(response.max(), 0))))


def compute_scaled_entropies(band: np.ndarray) -> np.ndarray:
    """Return RRED's weighted entropy, in bits, of each 3 × 3 block of a pyramid band.

    A block is modeled as a Gaussian with the band's covariance and a scale of its own.
    """
    windows = sliding_window_view(band, (3, 3))
    covariance = compute_covariance(windows.reshape(-1, 9), ddof=0)
    scale = compute_squared_mahalanobis(windows[::3, ::3].reshape(-1, 9), covariance) / 9
    variances = scale[:, None] * np.maximum(np.linalg.eigvalsh(covariance), 0) + 0.1
    return np.log2(1 + scale) * np.log2(2 * math.pi * math.e * variances).sum(axis=1) / 2


def compute_jpeg_statistics(x: np.ndarray) -> np.ndarray:
    """Return the blockiness, activity and zero-crossing rate of Wang, Sheikh and Bovik (2002)."""
    per_axis = []
    for rows in (x, x.T):
        differences = np.diff(rows)
        blockiness = np.abs(differences[:, 7 : rows.shape[1] // 8 * 8 - 8 : 8]).mean()
        activity = (8 * np.abs(differences).mean() - blockiness) / 7
        per_axis.append(
            [blockiness, activity, np.mean(differences[:, 1:] * differences[:, :-1] < 0)]
        )
    return np.mean(per_axis, axis=0)


def measure(picture: Picture) -> np.ndarray:
    """Return the 42 values named in ``VALUES``."""
    x, blurred = 255 * compute_luma(picture), 255 * costa_pazo.compute_smoothed_luma(picture)
    phase = _compute_phase(hlfi.compute_luma_spectrum(picture)) - _compute_phase(
        costa_pazo.compute_smoothed_spectrum(picture)
    )
    corners = np.array([count_corners(x), count_corners(blurred)])
    entropies = [
        compute_scaled_entropies(SteerablePyramid(m).compute_coarse_bands()[0])
        for m in (x, blurred)
    ]
    jpeg = compute_jpeg_statistics(grey(picture)) ** [-0.02398886, 0.01601664, 0.00642859]
    return np.array(
        [
            *costa_pazo.measure(picture),
            *biqi.measure(picture),
            *niqe.measure(picture),
            np.sum(phase**2) / x.size,
            np.mean(detect_edges(x) != detect_edges(blurred)),
            np.ptp(corners) / corners.max(),
            np.abs(entropies[0] - entropies[1]).mean(),
            -245.8909 + 261.9373 * jpeg.prod(),
        ]
    )
