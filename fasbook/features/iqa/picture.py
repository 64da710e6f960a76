"""The input of a feature: one image, its cached intermediate results, and the NIQE model."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import wraps
from typing import Any, NamedTuple

import numpy as np

from fasbook._utils.arrays import make_read_only_view
from fasbook._utils.validation import FasbookError
from fasbook.features.iqa.compiled import exact_kernel


class NiqeModel(NamedTuple):
    """A multivariate Gaussian over the statistics of pristine blocks; see `QualityFeatures`.

    Attributes
    ----------
    mean : array of shape (36,)
    covariance : array of shape (36, 36)
    block : int
        The side in pixels of the blocks that it was fitted on, an even number.
    """

    mean: np.ndarray
    covariance: np.ndarray
    block: int = 32


@dataclass
class Picture:
    """A contiguous uint8 RGB image, with the results of the `once` functions called on it."""

    rgb: np.ndarray
    niqe_model: NiqeModel | None = None
    cached_results: dict[Callable, Any] = field(default_factory=dict)


def once[Result](function: Callable[[Picture], Result]) -> Callable[[Picture], Result]:
    """Cache the result of ``function`` per `Picture`. Callers must not modify the result."""

    @wraps(function)
    def get_or_compute(picture: Picture) -> Result:
        if function not in picture.cached_results:
            picture.cached_results[function] = function(picture)
        return picture.cached_results[function]

    return get_or_compute


@exact_kernel
def mix_channels(rgb: np.ndarray, red: float, green: float, blue: float) -> np.ndarray:
    """Return the weighted sum of the three channels, each taken from 0 to 1."""
    mixed = np.empty(rgb.shape[:2])
    source, target = rgb.ravel(), mixed.ravel()
    for i in range(target.size):
        r, g, b = source[3 * i] / 255, source[3 * i + 1] / 255, source[3 * i + 2] / 255
        target[i] = red * r + green * g + blue * b
    return mixed


def to_grey(image: np.ndarray) -> np.ndarray:
    """Convert an image to grayscale as MATLAB's ``rgb2gray`` does.

    Parameters
    ----------
    image : uint8 RGB array of shape (height, width, 3)

    Returns
    -------
    float64 array of shape (height, width), holding integers from 0 to 255
    """
    image = np.asarray(image)
    if image.dtype != np.uint8 or image.ndim != 3 or image.shape[2] != 3:
        raise FasbookError(
            "to_grey takes one uint8 RGB image of shape (height, width, 3), "
            f"not {image.dtype} of shape {image.shape}."
        )
    return np.rint(255 * mix_channels(make_read_only_view(image), 0.298936, 0.587043, 0.114021))


@once
def grey(picture: Picture) -> np.ndarray:
    """Return the grayscale image, from 0 to 255."""
    return to_grey(picture.rgb)


@once
def compute_luma(picture: Picture) -> np.ndarray:
    """Return the studio-range luma of BT.601, unrounded, from 16/255 to 235/255."""
    return (16 + mix_channels(picture.rgb, 65.481, 128.553, 24.966)) / 255
