"""The high-low frequency index (Zhu and Milanfar, 2009), as Galbally et al. (2014) compute it."""

import numpy as np
from scipy import fft

from fasbook.features.iqa.picture import Picture, compute_luma, once

VALUES = ["index"]


@once
def compute_luma_spectrum(picture: Picture) -> np.ndarray:
    """Return the real-input Fourier transform of the luma."""
    return fft.rfft2(compute_luma(picture))


@once
def measure(picture: Picture) -> np.ndarray:
    """Return the normalized difference between high- and low-frequency magnitudes."""
    width = picture.rgb.shape[1]
    # A real image's spectrum is symmetric, so the columns that rfft2 omits mirror the others.
    column = np.arange(width)
    energy = np.abs(compute_luma_spectrum(picture)).sum(axis=0)[np.minimum(column, width - column)]
    center, half_width = round(width / 2), round(round(0.15 * width) / 2)
    high = energy[center - half_width : center + half_width].sum()
    return np.array([abs(2 * high / energy.sum() - 1)])
