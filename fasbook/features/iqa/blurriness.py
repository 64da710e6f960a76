"""Blurriness by Crete et al. (2007) and Marziliano et al. (2002), as Wen et al. (2015) use them."""

import numpy as np

from fasbook.features.iqa.compiled import exact_kernel, kernel
from fasbook.features.iqa.filters import compute_sobel, correlate
from fasbook.features.iqa.picture import Picture, mix_channels

VALUES = ["crete", "marziliano"]


@kernel
def _compute_retained_contrast(
    x: np.ndarray, blurred: np.ndarray, row_offset: int, column_offset: int
) -> float:
    """Return the fraction of the positive differences along one axis that ``blurred`` retains."""
    total_increase = lost_contrast = 0.0
    for i in range(x.shape[0] - row_offset):
        shifted, blurred_shifted = (
            x[i + row_offset, column_offset:],
            blurred[i + row_offset, column_offset:],
        )
        for j in range(len(shifted)):
            increase = max(shifted[j] - x[i, j], 0.0)
            total_increase += increase
            lost_contrast += max(increase - abs(blurred_shifted[j] - blurred[i, j]), 0.0)
    return 1 - lost_contrast / total_increase


def _compute_crete_blur(x: np.ndarray) -> float:
    """Return the larger fraction of contrast that a 9-tap mean filter retains, over both axes."""
    mean, identity = np.full(9, 1 / 9), np.ones(1)
    vertical = _compute_retained_contrast(x, correlate(x, identity, mean), 1, 0)
    horizontal = _compute_retained_contrast(x, correlate(x, mean, identity), 0, 1)
    return np.fmax(vertical, horizontal)


@exact_kernel
def _count_monotonic_steps(row: np.ndarray, start: int, step: int) -> int:
    """Count the steps from ``start`` to the next local extremum or the end of ``row``."""
    end = start + step
    if not 0 <= end < len(row):
        return 0
    sign = -1.0 if row[end] < row[start] else 1.0
    while 0 <= end + step < len(row) and sign * (row[end + step] - row[end]) >= 0:
        end += step
    return abs(end - start)


@exact_kernel
def _compute_mean_edge_width(x: np.ndarray, gradient: np.ndarray, threshold: float) -> float:
    height, width = x.shape
    edge_count = total_width = 0
    for i in range(height):
        for j in range(width):
            magnitude = gradient[i, j]
            if magnitude <= threshold:
                continue
            left = j == 0 or magnitude > gradient[i, j - 1]
            right = j == width - 1 or magnitude > gradient[i, j + 1]
            above = i == 0 or magnitude > gradient[i - 1, j]
            # The original skips the comparison with the next row in column 0.
            below = i == height - 1 or j == 0 or magnitude > gradient[i + 1, j]
            if (left and right) or (above and below):
                edge_count += 1
                for step in (-1, 1):
                    total_width += _count_monotonic_steps(x[i], j, step)
    return total_width / edge_count if edge_count else 0.0


def measure(picture: Picture) -> np.ndarray:
    """Return Crete's blur index, from 0 to 1, and the mean edge width in units of 30 pixels."""
    # These weights round a few pixels differently from ``to_grey``.
    x = np.rint(255 * mix_channels(picture.rgb, 0.299, 0.587, 0.114))
    gradient = np.abs(compute_sobel(x, axis=1))
    return np.array(
        [_compute_crete_blur(x), _compute_mean_edge_width(x, gradient, 4 * gradient.mean()) / 30]
    )
