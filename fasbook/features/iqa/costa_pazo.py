"""The 18 measures of Costa-Pazo et al. (2016), as the Bob toolbox computes them.

All but HLFI compare the luma with a slightly blurred copy: a recaptured image has less detail to
lose. Bob applies constants meant for 0-255 pixels to a luma from 0 to 1, and so does this.
"""

import numpy as np
from scipy import fft, ndimage

from fasbook.features.iqa import hlfi
from fasbook.features.iqa.filters import LocalMoments, blur
from fasbook.features.iqa.picture import Picture, compute_luma, once

VALUES = [
    *("mse", "psnr", "ad", "sc", "nxc", "md", "lmse", "nae", "snr", "ramd"),
    *("mas", "mams", "sme", "gme", "gpe", "ssim", "vif", "hlfi"),
]


@once
def compute_smoothed_luma(picture: Picture) -> np.ndarray:
    """Return the luma after a 3 × 3 Gaussian filter."""
    return blur(compute_luma(picture), 3, 0.5, "symmetric")


@once
def compute_smoothed_spectrum(picture: Picture) -> np.ndarray:
    """Return the real-input Fourier transform of the smoothed luma."""
    return fft.rfft2(compute_smoothed_luma(picture))


def _zero_rounding_noise(differences: np.ndarray) -> np.ndarray:
    """Clear the rounding noise of flat regions, whose sign varies between processors."""
    return np.where(np.abs(differences) < 1e-14, 0, differences)


def _compute_pixel_measures(x: np.ndarray, blurred: np.ndarray) -> list[float]:
    """Return MSE to RAMD."""
    error = _zero_rounding_noise(x - blurred)
    mse, power = np.mean(error**2), np.mean(x**2)
    return [
        mse,
        10 * np.log10(255**2 / mse),
        # AD is 0 up to rounding error, which a scaler would amplify to unit variance.
        np.round(error.mean(), 12),
        power / np.mean(blurred**2),
        np.mean(x * blurred) / power,
        np.abs(error).max(),
        np.sum(ndimage.laplace(error) ** 2) / np.sum(ndimage.laplace(x) ** 2),
        np.abs(error).sum() / x.sum(),
        10 * np.log10(power / mse),
        np.sqrt(np.partition(error, -10, axis=None)[-10:].mean()),
    ]


def _compute_angle_measures(x: np.ndarray, blurred: np.ndarray) -> list[float]:
    """Return MAS and MAMS, from the angles between matching rows."""
    norm, blurred_norm, distance = (np.linalg.norm(m, axis=1) for m in (x, blurred, x - blurred))
    cosine = np.sum(x * blurred, axis=1) / (norm * blurred_norm)
    angle = 2 / np.pi * np.arccos(np.minimum(cosine, 1))
    return [1 - angle.sum() / x.size, np.sum(1 - (1 - angle) * (1 - distance / 255)) / x.size]


def _compute_gradient_measures(x: np.ndarray, blurred: np.ndarray) -> list[float]:
    """Return GME and GPE."""
    dy, dx = map(_zero_rounding_noise, np.gradient(x, 5))
    blurred_dy, blurred_dx = map(_zero_rounding_noise, np.gradient(blurred, 5))
    magnitude = np.sqrt(dy**2 + dx**2) - np.sqrt(blurred_dy**2 + blurred_dx**2)
    phase = np.arctan2(dx, dy) - np.arctan2(blurred_dx, blurred_dy)
    return [np.abs(magnitude).mean(), np.abs(phase).mean()]


def _compute_ssim(x: np.ndarray, blurred: np.ndarray) -> float:
    a, b = LocalMoments(x), LocalMoments(blurred)
    blurred_variance = b.variance + b.mean**2 - a.mean**2  # Bob subtracts the wrong mean
    luminance = (2 * a.mean * b.mean + 6.5025) / (a.mean**2 + b.mean**2 + 6.5025)
    structure = (2 * a.compute_covariance(b) + 58.5225) / (a.variance + blurred_variance + 58.5225)
    return np.mean(luminance * structure)


def _compute_vif(x: np.ndarray, blurred: np.ndarray) -> float:
    """Return VIF: the fraction of information that ``blurred`` retains."""
    distorted_information = reference_information = 0.0
    for size in (17, 9, 5, 3):
        if size != 17:
            x, blurred = (blur(m, size, size / 5, "valid")[::2, ::2].copy() for m in (x, blurred))
        a, b = LocalMoments(x, size, size / 5), LocalMoments(blurred, size, size / 5)
        variance, covariance = _zero_rounding_noise(a.variance), a.compute_covariance(b)
        gain = np.maximum(covariance / (variance + 1e-10), 0)
        noise = np.maximum(b.variance - gain * covariance, 1e-10)
        distorted_information += np.log1p(gain**2 * variance / (noise + 2)).sum()
        reference_information += np.log1p(variance / 2).sum()
    return distorted_information / reference_information


@once
def measure(picture: Picture) -> np.ndarray:
    """Return the 17 full-reference measures, then HLFI."""
    x, blurred = compute_luma(picture), compute_smoothed_luma(picture)
    spectral = np.abs(hlfi.compute_luma_spectrum(picture)) - np.abs(
        compute_smoothed_spectrum(picture)
    )
    return np.array(
        [
            *_compute_pixel_measures(x, blurred),
            *_compute_angle_measures(x, blurred),
            np.sum(spectral**2) / x.size,
            *_compute_gradient_measures(x, blurred),
            _compute_ssim(x, blurred),
            _compute_vif(x, blurred),
            *hlfi.measure(picture),
        ]
    )
