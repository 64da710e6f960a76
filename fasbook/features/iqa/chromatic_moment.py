"""Chromatic moments (Wen, Han and Jain, 2015): recapture shifts hue, saturation and value."""

import numpy as np

from fasbook.features.iqa.compiled import exact_kernel, kernel
from fasbook.features.iqa.picture import Picture

VALUES = [
    f"{channel}_{value}"
    for channel in ("hue", "saturation", "value")
    for value in ("mean", "std", "skewness", "low_fraction", "high_fraction")
]


@exact_kernel
def _convert_to_hsv(rgb: np.ndarray) -> np.ndarray:
    """Return (3, pixels) from 0 to 1. Hue is offset by 0.5, so that skin does not wrap at 0."""
    flat = rgb.ravel()
    hsv = np.empty((3, flat.size // 3))
    for i in range(hsv.shape[1]):
        red, green, blue = flat[3 * i] / 255, flat[3 * i + 1] / 255, flat[3 * i + 2] / 255
        value = max(red, green, blue)
        chroma = value - min(red, green, blue)
        if red == value:
            sector, difference = 0.0, green - blue
        elif green == value:
            sector, difference = 2.0, blue - red
        else:
            sector, difference = 4.0, red - green
        hue = (sector + difference / chroma) / 6 + 0.5 if chroma > 0 else 0.5
        hsv[0, i] = hue - 1 if hue > 1 else hue
        hsv[1, i] = chroma / value if chroma > 0 else 0.0
        hsv[2, i] = value
    return hsv


@kernel
def _compute_moments(x: np.ndarray) -> tuple[float, float, float, float, float]:
    n = len(x)
    total = square_sum = cube_sum = low_count = high_count = 0.0
    for i in range(n):
        total += x[i]
        low_count += 1.0 if (x[i] >= 0.075) & (x[i] < 0.175) else 0.0
        high_count += 1.0 if x[i] >= 0.925 else 0.0
    mean = total / n
    for i in range(n):
        square_sum += (x[i] - mean) ** 2
        cube_sum += (x[i] - mean) ** 3
    std = np.sqrt(square_sum / n)
    if std < 1e-9:  # a constant channel, whose skewness would be that of rounding noise
        return mean, 0.0, np.nan, low_count / n, high_count / n
    return mean, std, cube_sum / n / std**3, low_count / n, high_count / n


def measure(picture: Picture) -> np.ndarray:
    """Return three moments and two tail fractions of each HSV channel."""
    return np.ravel([_compute_moments(channel) for channel in _convert_to_hsv(picture.rgb)])
