"""BIQI (Moorthy and Bovik, 2010): how wavelet coefficients are distributed."""

import numpy as np
import pywt

from fasbook.features.iqa.distributions import fit_ggd
from fasbook.features.iqa.picture import Picture, grey, once

_LEVELS = (1, 2, 3)  # 1 is the finest
VALUES = [
    f"{direction}{level}_{value}"
    for value in ("variance", "shape")
    for direction in ("horizontal", "vertical", "diagonal")
    for level in _LEVELS
]


@once
def measure(picture: Picture) -> np.ndarray:
    """Return the variances, then the GGD shapes, of nine db9 detail bands."""
    approximation, fits = grey(picture), []
    for _ in _LEVELS:
        approximation, details = pywt.dwt2(approximation, "db9", "symmetric")
        fits.append([fit_ggd(band, centered=True) for band in details])
    shapes, variances = np.transpose(fits)
    return np.append(variances, shapes)
