"""HIGRADE-1 (Kundu, Ghadiyaram, Bovik and Evans, 2017): log-derivatives of Lab and its gradient."""

import numpy as np

from fasbook.features.iqa.compiled import kernel
from fasbook.features.iqa.distributions import fit_centered_ggds
from fasbook.features.iqa.filters import compute_sobel_magnitude, make_two_scales
from fasbook.features.iqa.picture import Picture
from fasbook.features.iqa.scene_statistics import NEIGHBORS, SCALES, compute_mscn_and_contrast

_MAP_NAMES = ("mscn", *NEIGHBORS, "mixed", "plus", "cross")
_PER_MAP = [
    "contrast_mean",
    "contrast_steadiness",
    *(f"{map_name}_{value}" for map_name in _MAP_NAMES for value in ("std", "shape")),
]
VALUES = [
    f"{channel}{kind}_{scale}_{value}"
    for channel in ("l", "a", "b")
    for kind in ("", "_gradient")
    for scale in SCALES
    for value in _PER_MAP
]

#: Linear sRGB to XYZ, adapted to the D50 white by Bradford's method.
_XYZ = (
    (0.4360747, 0.3850649, 0.1430804),
    (0.2225045, 0.7168786, 0.0606169),
    (0.0139322, 0.0971045, 0.7141733),
)


def convert_to_lab(rgb: np.ndarray) -> np.ndarray:
    """Return 8-bit Lab as float64 of shape (3, height, width). scikit-image's does not adapt."""
    level = np.arange(256) / 255
    linear = np.where(level <= 0.04045, level / 12.92, ((level + 0.055) / 1.055) ** 2.4)
    r, g, b = linear.take(rgb.transpose(2, 0, 1))
    relative = (
        (red * r + green * g + blue * b) / (red + green + blue) for red, green, blue in _XYZ
    )
    x, y, z = (np.where(t > 216 / 24389, np.cbrt(t), t * (841 / 108) + 4 / 29) for t in relative)
    return np.rint([2.55 * (116 * y - 16), 500 * (x - y) + 128, 200 * (y - z) + 128])


@kernel
def _stack_log_derivatives(coefficients: np.ndarray, log: np.ndarray) -> np.ndarray:
    """Return the maps named in ``_MAP_NAMES``. Padding is circular, but zero for the last two."""
    height, width = log.shape
    wrapped, padded = np.empty((height + 2, width + 1)), np.zeros((height + 2, width + 2))
    for i in range(height + 2):
        row = log[(i - 1) % height]
        wrapped[i, 0] = row[-1]
        for j in range(width):
            wrapped[i, j + 1] = row[j]
    for i in range(height):
        for j in range(width):
            padded[i + 1, j + 1] = log[i, j]
    maps = np.empty((len(_MAP_NAMES), height, width))
    for i in range(height):
        above, current, below = wrapped[i], wrapped[i + 1], wrapped[i + 2]
        for j in range(width):
            maps[0, i, j] = coefficients[i, j]
        for k, neighbors in enumerate((current, above[1:], above, below)):
            for j in range(width):
                maps[k + 1, i, j] = log[i, j] - neighbors[j]
        for j in range(width):
            maps[5, i, j] = current[j + 1] + above[j] - current[j] - above[j + 1]
        above, current, below = padded[i], padded[i + 1], padded[i + 2]
        for j in range(width):
            maps[6, i, j] = above[j + 1] + below[j + 1] - current[j] - current[j + 2]
            maps[7, i, j] = above[j] + below[j + 2] - above[j + 2] - below[j]
    return maps.reshape(len(maps), -1)


def _compute_map_statistics(x: np.ndarray) -> np.ndarray:
    coefficients, contrast = compute_mscn_and_contrast(x)
    maps = _stack_log_derivatives(coefficients, np.log(np.abs(coefficients) + 0.1))
    shapes, variances = fit_centered_ggds(maps).T
    mean = contrast.mean() + np.finfo(float).eps
    squared_snr = mean**2 / contrast.var(ddof=1)
    return np.append([mean, squared_snr], np.column_stack([np.sqrt(variances), shapes]))


def measure(picture: Picture) -> np.ndarray:
    """Return 18 statistics for each Lab channel and its gradient magnitude, at two scales."""
    return np.ravel(
        [
            _compute_map_statistics(scaled)
            for channel in convert_to_lab(picture.rgb)
            for x in (channel, compute_sobel_magnitude(channel))
            for scaled in make_two_scales(x)
        ]
    )
