"""NIQE (Mittal, Soundararajan and Bovik, 2013): the distance from a model of pristine images."""

from collections.abc import Iterable

import numpy as np

from fasbook._utils.validation import FasbookError
from fasbook.features.iqa.covariance import compute_covariance, compute_squared_mahalanobis
from fasbook.features.iqa.distributions import fit_aggd
from fasbook.features.iqa.filters import make_two_scales
from fasbook.features.iqa.picture import NiqeModel, Picture, grey, once
from fasbook.features.iqa.scene_statistics import compute_mscn_and_contrast, stack_neighbor_products

VALUES = ["distance"]

#: The original's 96 px would leave a 224 px face four blocks for a 36 × 36 covariance.
BLOCK_SIZE = 32


def _split_blocks(x: np.ndarray, side: int) -> np.ndarray:
    blocks = x.reshape(-1, side, x.shape[1] // side, side).swapaxes(1, 2)
    return np.ascontiguousarray(blocks).reshape(-1, side, side)


def compute_block_statistics(image: np.ndarray, block: int) -> tuple[np.ndarray, np.ndarray]:
    """Return 36 statistics and the sharpness of each whole block of a grayscale image."""
    height, width = (length - length % block for length in image.shape)
    image = np.ascontiguousarray(image[:height, :width])
    statistics, sharpness = [], []
    for x, side in zip(make_two_scales(image), (block, block // 2), strict=True):
        coefficients, contrast = compute_mscn_and_contrast(x, "edge")
        maps = stack_neighbor_products(_split_blocks(coefficients, side))
        fits = fit_aggd(maps.reshape(-1, side * side)).reshape(len(maps), 5, -1)
        shape, scale = fits[:, 0, :1], fits[:, 0, 4:].mean(axis=1, keepdims=True)
        statistics += [shape, scale, fits[:, 1:, [0, 1, 4, 5]].reshape(len(maps), -1)]
        sharpness.append(_split_blocks(contrast, side).mean(axis=(1, 2)))
    return np.hstack(statistics), sharpness[0]


def _fit_gaussian(rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the mean and covariance of blocks' statistics, leaving out the undefined ones."""
    defined = ~np.isnan(rows)
    complete = rows[defined.all(axis=1)]
    mean = np.nansum(rows, axis=0) / defined.sum(axis=0)
    return mean, compute_covariance(complete, 1) if len(complete) > 1 else np.zeros(
        (len(mean), len(mean))
    )


def select_sharp_blocks(picture: Picture) -> np.ndarray:
    """Return the statistics of the blocks whose sharpness exceeds 75% of the image's maximum."""
    statistics, sharpness = compute_block_statistics(grey(picture), BLOCK_SIZE)
    return statistics[sharpness > 0.75 * sharpness.max()]


def fit_model(blocks: Iterable[np.ndarray]) -> NiqeModel:
    """Fit the pristine model to the pooled blocks of several images."""
    rows = np.vstack(list(blocks))
    if np.isnan(rows).any(axis=1).all():
        raise FasbookError(
            f"Cannot fit the NIQE model: all {len(rows)} selected blocks of the images with y == 1 "
            "have undefined statistics (zero variance)."
        )
    return NiqeModel(*_fit_gaussian(rows), BLOCK_SIZE)


@once
def measure(picture: Picture) -> np.ndarray:
    """Return the Mahalanobis distance between the image's Gaussian and the pristine model."""
    pristine = picture.niqe_model
    assert pristine is not None
    mean, covariance = _fit_gaussian(compute_block_statistics(grey(picture), pristine.block)[0])
    offset = np.atleast_2d(pristine.mean - mean)
    return np.sqrt(compute_squared_mahalanobis(offset, (pristine.covariance + covariance) / 2))
