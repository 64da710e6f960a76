"""Color diversity (Wen, Han and Jain, 2015): printers and screens show fewer colors."""

import numpy as np

from fasbook.features.iqa.compiled import kernel
from fasbook.features.iqa.picture import Picture

_TOP_COLOR_COUNT = 100
VALUES = [*(f"frequency{rank + 1}" for rank in range(_TOP_COLOR_COUNT)), "count"]


@kernel
def _compute_histogram(rgb: np.ndarray) -> np.ndarray:
    counts = np.zeros(32**3, np.int32)
    for i in range(rgb.shape[0]):
        for j in range(rgb.shape[1]):
            counts[(rgb[i, j, 0] >> 3) << 10 | (rgb[i, j, 1] >> 3) << 5 | rgb[i, j, 2] >> 3] += 1
    return counts


def measure(picture: Picture) -> np.ndarray:
    """Return the 100 largest frequencies of 32³ colors, and the 99% color count over 2,000."""
    counts = _compute_histogram(picture.rgb)
    frequencies = np.sort(counts[counts > 0])[::-1] / (picture.rgb.size // 3)
    values = np.zeros(len(VALUES))
    top_frequencies = frequencies[:_TOP_COLOR_COUNT]
    values[: len(top_frequencies)] = top_frequencies
    values[-1] = np.argmax(np.cumsum(frequencies) > 0.99) / 2000
    return values
