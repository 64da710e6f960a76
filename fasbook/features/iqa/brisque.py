"""BRISQUE (Mittal, Moorthy and Bovik, 2012): how MSCN coefficients are distributed."""

import numpy as np

from fasbook.features.iqa.distributions import fit_aggd, fit_ggd
from fasbook.features.iqa.picture import Picture
from fasbook.features.iqa.scene_statistics import NEIGHBORS, SCALES, compute_gray_products

_FIT = ("shape", "mean", "left_variance", "right_variance")
_PER_SCALE = ["mscn_shape", "mscn_variance", *(f"{n}_{v}" for n in NEIGHBORS for v in _FIT)]
VALUES = [f"{scale}_{value}" for scale in SCALES for value in _PER_SCALE]


def measure(picture: Picture) -> np.ndarray:
    """Return a GGD fit of the MSCN map and AGGD fits of its four products, at two scales."""
    values: list[float] = []
    for maps in compute_gray_products(picture):
        values += [*fit_ggd(maps[0]), *fit_aggd(maps[1:])[:, : len(_FIT)].flat]
    return np.array(values)
