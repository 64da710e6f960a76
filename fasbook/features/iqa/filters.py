"""Linear filters and resizing of float64 maps, with the borders that the originals use."""

from functools import lru_cache
from typing import Literal

import numpy as np

from fasbook.features.iqa.compiled import kernel

#: "valid" shrinks the result; the others keep its size, and mean what they do in ``np.pad``.
Border = Literal["constant", "edge", "symmetric", "valid"]

_SMOOTH, _DIFFERENCE = np.array([1.0, 2.0, 1.0]), np.array([-1.0, 0.0, 1.0])


@lru_cache
def make_gaussian_taps(size: int, sigma: float) -> np.ndarray:
    """Return the taps of a Gaussian, which sum to 1."""
    taps = np.exp(-0.5 * ((np.arange(size) - size // 2) / sigma) ** 2)
    return taps / taps.sum()


@lru_cache
def _compute_padded_indices(length: int, margin: int, border: Border) -> np.ndarray:
    """Return the source index of each position on a padded axis, or -1 for zero padding."""
    if border == "valid":
        return np.arange(length)
    return np.pad(np.arange(length) + 1, margin, border) - 1


@kernel
def _correlate(
    x: np.ndarray,
    vertical_taps: np.ndarray,
    horizontal_taps: np.ndarray,
    rows: np.ndarray,
    columns: np.ndarray,
) -> np.ndarray:
    width = x.shape[1]
    out = np.zeros((len(rows) - len(vertical_taps) + 1, len(columns) - len(horizontal_taps) + 1))
    margin = (len(columns) - width) // 2
    padded = np.empty(len(columns))
    line = padded[margin:]
    for i in range(out.shape[0]):
        padded[:] = 0.0
        for k in range(len(vertical_taps)):
            row, weight = rows[i + k], vertical_taps[k]
            if row >= 0:
                for j in range(width):
                    line[j] += weight * x[row, j]
        for k in range(margin):
            for j in (k, len(columns) - 1 - k):
                if columns[j] >= 0:
                    padded[j] = line[columns[j]]
        for k in range(len(horizontal_taps)):
            shifted, weight = padded[k:], horizontal_taps[k]
            for j in range(out.shape[1]):
                out[i, j] += weight * shifted[j]
    return out


def correlate(
    x: np.ndarray,
    vertical_taps: np.ndarray,
    horizontal_taps: np.ndarray,
    border: Border = "constant",
) -> np.ndarray:
    """Correlate a map with the outer product of two odd-length tap vectors."""
    rows = _compute_padded_indices(x.shape[0], len(vertical_taps) // 2, border)
    columns = _compute_padded_indices(x.shape[1], len(horizontal_taps) // 2, border)
    return _correlate(np.ascontiguousarray(x), vertical_taps, horizontal_taps, rows, columns)


def blur(x: np.ndarray, size: int, sigma: float, border: Border = "constant") -> np.ndarray:
    """Average a map over a Gaussian window of side ``size``."""
    taps = make_gaussian_taps(size, sigma)
    return correlate(x, taps, taps, border)


def compute_sobel(x: np.ndarray, axis: int) -> np.ndarray:
    """Return Sobel's derivative along an axis, unnormalized, repeating the edge pixels."""
    vertical_taps, horizontal_taps = (_DIFFERENCE, _SMOOTH) if axis == 0 else (_SMOOTH, _DIFFERENCE)
    return correlate(x, vertical_taps, horizontal_taps, "edge")


def compute_sobel_magnitude(x: np.ndarray) -> np.ndarray:
    """Return the magnitude of the Sobel gradient."""
    return np.sqrt(compute_sobel(x, 0) ** 2 + compute_sobel(x, 1) ** 2)


@lru_cache
def _compute_bicubic_weights(
    length: int, scale: float, resized: int
) -> tuple[np.ndarray, np.ndarray]:
    """Return, for each output pixel along one axis, its input pixels and their weights."""
    kernel_scale = min(scale, 1)  # shrinking widens the kernel, against aliasing
    centers = (np.arange(resized)[:, None] + 0.5) / scale - 0.5
    inputs = (
        np.floor(centers - 2 / kernel_scale).astype(int) + 1 + np.arange(np.ceil(4 / kernel_scale))
    )
    t = np.abs(kernel_scale * (centers - inputs))
    near, far = np.polyval([1.5, -2.5, 0, 1], t), np.polyval([-0.5, 2.5, -4, 2], t)
    weights = np.select([t <= 1, t < 2], [near, far])
    margin = inputs.shape[1]
    mirrored = _compute_padded_indices(length, margin, "symmetric")[inputs.astype(int) + margin]
    return mirrored, weights / weights.sum(axis=1, keepdims=True)


@kernel
def _resize_and_transpose(x: np.ndarray, inputs: np.ndarray, weights: np.ndarray) -> np.ndarray:
    out = np.empty((x.shape[1], len(inputs)))
    line = np.empty(x.shape[1])
    for i in range(len(inputs)):
        line[:] = 0.0
        for k in range(inputs.shape[1]):
            row, weight = inputs[i, k], weights[i, k]
            for j in range(len(line)):
                line[j] += weight * x[row, j]
        for j in range(len(line)):
            out[j, i] = line[j]
    return out


def resize(x: np.ndarray, scale_or_shape: float | tuple[int, ...]) -> np.ndarray:
    """Resize a map by a factor or to a shape, as MATLAB's antialiased bicubic ``imresize`` does."""
    x = np.ascontiguousarray(x)
    for axis, length in enumerate(x.shape):
        if isinstance(scale_or_shape, tuple):
            coefficients = _compute_bicubic_weights(
                length, scale_or_shape[axis] / length, scale_or_shape[axis]
            )
        else:
            coefficients = _compute_bicubic_weights(
                length, scale_or_shape, int(np.ceil(scale_or_shape * length))
            )
        x = _resize_and_transpose(x, *coefficients)
    return x


def make_two_scales(x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return a map at full and at half size."""
    return x, resize(x, 0.5)


@kernel
def _compute_local_covariance(
    a: np.ndarray, b: np.ndarray, mean_a: np.ndarray, mean_b: np.ndarray, taps: np.ndarray
) -> np.ndarray:
    moment = _correlate(a * b, taps, taps, np.arange(a.shape[0]), np.arange(a.shape[1]))
    for i in range(moment.shape[0]):
        for j in range(moment.shape[1]):
            moment[i, j] -= mean_a[i, j] * mean_b[i, j]
    return moment


class LocalMoments:
    """The mean and variance of a map in each Gaussian window that fits inside it."""

    def __init__(self, x: np.ndarray, size: int = 11, sigma: float = 1.5) -> None:
        self._x, self._taps = x, make_gaussian_taps(size, sigma)
        self.mean = blur(x, size, sigma, "valid")
        self.variance = self.compute_covariance(self)

    def compute_covariance(self, other: LocalMoments) -> np.ndarray:
        """Return the local covariance with another map."""
        return _compute_local_covariance(self._x, other._x, self.mean, other.mean, self._taps)
