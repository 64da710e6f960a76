"""Robust BRISQUE (Mittal, Moorthy and Bovik, 2012): BRISQUE's maps, summarized by L-moments."""

import numpy as np

from fasbook.features.iqa.compiled import kernel
from fasbook.features.iqa.picture import Picture
from fasbook.features.iqa.scene_statistics import NEIGHBORS, SCALES, compute_gray_products

_PER_SCALE = ["mscn_l2", "mscn_l4", *(f"{n}_l{r}" for n in NEIGHBORS for r in (1, 2, 3, 4))]
VALUES = [f"{scale}_{value}" for scale in SCALES for value in _PER_SCALE]


@kernel
def _compute_l_moments(ascending: np.ndarray) -> tuple[float, float, float, float]:
    """Return the first four L-moments, by way of the probability-weighted moments."""
    b0 = b1 = b2 = b3 = 0.0
    for i in range(len(ascending)):
        x = ascending[i]
        b0 += x
        b1 += x * i
        b2 += x * i * (i - 1)
        b3 += x * i * (i - 1) * (i - 2)
    n = float(len(ascending))
    b0 /= n
    b1 /= n * (n - 1)
    b2 /= n * (n - 1) * (n - 2)
    b3 /= n * (n - 1) * (n - 2) * (n - 3)
    return b0, 2 * b1 - b0, 6 * b2 - 6 * b1 + b0, 20 * b3 - 30 * b2 + 12 * b1 - b0


def measure(picture: Picture) -> np.ndarray:
    """Return L-moments of the MSCN map and of its four products, at two scales."""
    values: list[float] = []
    for maps in compute_gray_products(picture):
        coefficients, *products = (_compute_l_moments(np.sort(samples)) for samples in maps)
        values += [*coefficients[1::2], *np.ravel(products)]
    return np.array(values)
