"""Mean-subtracted, contrast-normalized (MSCN) coefficients and the products of neighbors."""

import numpy as np

from fasbook._utils.validation import FasbookError
from fasbook.features.iqa.compiled import kernel
from fasbook.features.iqa.filters import Border, blur, make_two_scales
from fasbook.features.iqa.picture import Picture, grey, once

SCALES = ("full", "half")

#: A coefficient's four neighbors, as circular shifts by (rows, columns).
NEIGHBORS = ("horizontal", "vertical", "diagonal", "antidiagonal")
SHIFTS = ((0, 1), (1, 0), (1, 1), (-1, 1))


@kernel
def _normalize_in_place(x: np.ndarray, mean: np.ndarray, mean_square: np.ndarray) -> None:
    """Overwrite ``mean`` with the coefficients, and ``mean_square`` with the contrast."""
    for i in range(x.shape[0]):
        for j in range(x.shape[1]):
            contrast = np.sqrt(abs(mean_square[i, j] - mean[i, j] ** 2))
            deviation = x[i, j] - mean[i, j]
            # In a flat region the deviation is rounding noise, whose sign would bias the fits.
            mean[i, j] = (deviation if abs(deviation) >= 1e-9 else 0.0) / (contrast + 1)
            mean_square[i, j] = contrast


def compute_mscn_and_contrast(
    x: np.ndarray, border: Border = "constant"
) -> tuple[np.ndarray, np.ndarray]:
    """Return the MSCN coefficients of a map, and the local contrast that scaled them."""
    maps = blur(x, 7, 7 / 6, border), blur(x * x, 7, 7 / 6, border)
    _normalize_in_place(x, *maps)
    return maps


def mscn(grey: np.ndarray) -> np.ndarray:
    """Return the mean-subtracted, contrast-normalized coefficients of a grayscale image.

    Each is ``(pixel - mean) / (standard deviation + 1)`` over a 7 × 7 Gaussian window, with
    zeros outside the image. In an undistorted photograph they are close to Gaussian.

    Parameters
    ----------
    grey : array of shape (height, width), from 0 to 255

    Returns
    -------
    float64 array of the same shape
    """
    grey = np.array(grey, dtype=np.float64, order="C")
    if grey.ndim != 2:
        raise FasbookError(
            f"mscn takes a grayscale image of shape (height, width), not {grey.shape}. "
            "Convert an RGB image with to_grey."
        )
    return compute_mscn_and_contrast(grey)[0]


@kernel
def stack_neighbor_products(blocks: np.ndarray) -> np.ndarray:
    """Stack (n, height, width) coefficients and their four neighbor products as (n, 5, pixels)."""
    n, height, width = blocks.shape
    out = np.empty((n, 5, height * width))
    for b in range(n):
        for i in range(height):
            row = blocks[b, i]
            target = out[b, 0, i * width :]
            for j in range(width):
                target[j] = row[j]
            for k in range(4):
                row_shift, column_shift = SHIFTS[k]
                neighbors = blocks[b, (i - row_shift) % height]
                out[b, k + 1, i * width] = row[0] * neighbors[-column_shift]
                target, remainder = out[b, k + 1, i * width + column_shift :], row[column_shift:]
                for j in range(len(remainder)):
                    target[j] = remainder[j] * neighbors[j]
    return out


@once
def compute_gray_products(picture: Picture) -> list[np.ndarray]:
    """Return the MSCN coefficients and their products, as (5, pixels), at each of two scales."""
    return [
        stack_neighbor_products(compute_mscn_and_contrast(x)[0][None])[0]
        for x in make_two_scales(grey(picture))
    ]
