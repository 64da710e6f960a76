"""The steerable pyramid of Simoncelli and Freeman (1995), built in the frequency domain."""

from functools import lru_cache

import numpy as np
from scipy import fft

ORIENTATIONS = 6


def _evaluate_high_pass(octave: np.ndarray) -> np.ndarray:
    return np.cos(np.pi / 2 * np.clip(octave, -1, 0))


def _evaluate_low_pass(octave: np.ndarray) -> np.ndarray:
    return np.sqrt(1 - _evaluate_high_pass(octave) ** 2)


def _crop_spectrum(spectrum: np.ndarray, shape: tuple[int, int]) -> np.ndarray:
    """Keep the frequencies of a real-input spectrum that an image of a smaller shape has."""
    rows = fft.ifftshift(np.arange(shape[0]) - shape[0] // 2)
    return spectrum[..., rows, : shape[1] // 2 + 1]


@lru_cache(maxsize=4)
def _make_filters(height: int, width: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the responses of the high-pass filter and of both scales' oriented filters."""
    vertical, horizontal = 2 * fft.fftfreq(height)[:, None], 2 * fft.rfftfreq(width)
    octave = np.log2(np.maximum(np.hypot(vertical, horizontal), 1e-12))
    directions = np.pi * np.arange(ORIENTATIONS)[:, None, None] / ORIENTATIONS
    oriented = -1j * np.sqrt(128 / 189) * np.cos(np.arctan2(vertical, horizontal) - directions) ** 5
    oriented *= _evaluate_low_pass(octave)
    fine = oriented * _evaluate_high_pass(octave + 1)
    coarse = oriented * _evaluate_low_pass(octave + 1) * _evaluate_high_pass(octave + 2)
    return _evaluate_high_pass(octave), fine, coarse


class SteerablePyramid:
    """The two finest scales of a map. Bands are computed on demand.

    Parameters
    ----------
    x : float array of shape (height, width)
    """

    def __init__(self, x: np.ndarray) -> None:
        self._shape = x.shape
        self._high_pass, self._fine, self._coarse = _make_filters(*x.shape)
        # No filter passes DC; subtracting an offset makes a constant map give exact zeros.
        self._spectrum = fft.rfft2(x - x[0, 0])

    def compute_high_pass(self) -> np.ndarray:
        """Return the high-pass residual."""
        return fft.irfft2(self._spectrum * self._high_pass, self._shape)

    def compute_fine_bands(self) -> np.ndarray:
        """Return the six oriented bands at full size."""
        return np.stack([fft.irfft2(self._spectrum * band, self._shape) for band in self._fine])

    def compute_coarse_bands(self) -> np.ndarray:
        """Return the six oriented bands at half size."""
        half = (self._shape[0] + 1) // 2, (self._shape[1] + 1) // 2
        return fft.irfft2(
            _crop_spectrum(self._spectrum, half) * _crop_spectrum(self._coarse, half), half
        )
