"""Uniform local binary patterns (LBP), equal to scikit-image's ``nri_uniform`` codes.

Ojala, Pietikäinen and Mäenpää, "Multiresolution gray-scale and rotation invariant texture
classification with local binary patterns", IEEE TPAMI 24(7), 2002.
"""

from numbers import Integral
from typing import Any

import numpy as np
from numba import njit

from fasbook._utils.parallel import parallel_map
from fasbook._utils.validation import FasbookError
from fasbook.features.color_spaces import check_images, convert_color_space

SCALES = ((8, 1), (16, 2), (24, 3))
"""The deep-forest paper's three scales, as (points, radius)."""

_CELL_SIZE = 16  # a window is 2 x 2 cells, and windows are one cell apart
_BATCH_SIZE = 8  # images per thread task

# Casts for the kernels, whose integers follow numba's rules and not those that mypy knows.
uint32: Any = np.uint32
uint64: Any = np.uint64


def lbp(
    images: np.ndarray, points: int, radius: float, color: str, *, n_jobs: int | None = -1
) -> np.ndarray:
    """Count uniform LBP codes in overlapping windows of each color channel.

    Each channel is coded once, as a whole. Its codes are then counted in windows of 32 x 32
    pixels, 16 pixels apart, so an image of 128 x 128 has 49 windows.

    Parameters
    ----------
    images : ndarray of shape (n, height, width, 3), uint8
        RGB images whose sides are multiples of 16, and at least 32.
    points : int
        Neighbors on the circle, from 2 to 32.
    radius : float
        The circle's radius in pixels.
    color : {"rgb", "hsv", "ycbcr"}
        See :func:`convert_color_space`.
    n_jobs : int, default=-1
        Threads; -1 is all cores.

    Returns
    -------
    ndarray of shape (n, 3 * windows * bins), uint16
        Counts from 0 to 1024, ordered by channel, window row, window column and bin. There are
        ``points * (points - 1) + 3`` bins, numbered as in :func:`compute_lbp_codes`.

    Examples
    --------
    >>> lbp(np.zeros((2, 128, 128, 3), np.uint8), 8, 1, "ycbcr").shape
    (2, 8673)
    """
    images = check_images(images)
    height, width = images.shape[1:3]
    if height % _CELL_SIZE or width % _CELL_SIZE or min(height, width) < 2 * _CELL_SIZE:
        raise FasbookError(
            f"LBP windows do not tile images of {height} x {width} pixels. Resize them to "
            "128 x 128, or to other multiples of 16 that are at least 32."
        )
    offsets = _compute_neighbor_offsets(points, radius)
    shape = (3, height // _CELL_SIZE - 1, width // _CELL_SIZE - 1, points * (points - 1) + 3)
    counts = np.empty((len(images), *shape), np.uint16)

    def count_batch(start: int) -> None:
        batch = slice(start, start + _BATCH_SIZE)
        planes = convert_color_space(images[batch], color).transpose(0, 3, 1, 2).copy()
        _count_windows(planes, offsets, counts[batch])

    parallel_map(count_batch, range(0, len(images), _BATCH_SIZE), n_jobs)
    return counts.reshape(len(images), np.prod(shape))


def compute_multiscale_lbp(images: np.ndarray, color: str) -> np.ndarray:
    """Concatenate the columns of :func:`lbp` at each of ``SCALES``."""
    return np.hstack([lbp(images, *scale, color) for scale in SCALES])


def compute_lbp_codes(channel: np.ndarray, points: int, radius: float) -> np.ndarray:
    """Compute each pixel's uniform LBP code.

    Neighbors run counterclockwise from the right. A neighbor's bit is 1 if its value is at least
    the center's. The image is zero-padded.

    Parameters
    ----------
    channel : ndarray of shape (height, width), uint8
    points, radius
        As in :func:`lbp`.

    Returns
    -------
    ndarray of shape (height, width), uint16
        With ``P = points``: 0 for all zeros, ``1 + (n - 1) * P + (P - s) % P`` for one run of
        ``n`` ones from neighbor ``s``, ``P * (P - 1) + 1`` for all ones, and
        ``P * (P - 1) + 2`` for every other pattern.
    """
    channel = np.array(channel, order="C")
    if channel.ndim != 2 or channel.dtype != np.uint8:
        raise FasbookError(
            f"A channel must be a 2-D uint8 array, not {channel.ndim}-D {channel.dtype}. "
            "Select one from an 8-bit image, such as image[..., 0]."
        )
    return _encode_channel(channel, _compute_neighbor_offsets(points, radius))


def _compute_neighbor_offsets(points: int, radius: float) -> np.ndarray:
    """Return each neighbor's (row, column) offset, rounded as scikit-image rounds it."""
    if not isinstance(points, Integral) or not 2 <= points <= 32:
        raise FasbookError(f"points must be an integer from 2 to 32, not {points!r}.")
    if not 0 < radius < np.inf:
        raise FasbookError(f"radius must be a positive number of pixels, not {radius!r}.")
    angles = 2 * np.pi * np.arange(points) / points
    return np.round(np.column_stack([-radius * np.sin(angles), radius * np.cos(angles)]), 5)


@njit(cache=True, nogil=True)
def _count_ones(bits: int) -> int:
    bits = uint32(bits - (bits >> 1 & 0x55555555))
    bits = uint32((bits & 0x33333333) + (bits >> 2 & 0x33333333))
    bits = uint32((bits + (bits >> 4)) & 0x0F0F0F0F)
    return uint32(bits * 0x01010101) >> 24


@njit(cache=True, nogil=True)
def _encode_uniform_pattern(bits: int, points: int) -> int:
    """Encode by population count: a lookup table for 24 points would exceed the CPU cache."""
    one_count = _count_ones(bits)
    run_starts = uint32(bits & ~(bits << 1 | bits >> (points - 1)))
    start = _count_ones(uint32(run_starts - 1))
    code = 1 + (one_count - 1) * points + (points - start if start else 0)
    if one_count == 0:
        code = 0
    if one_count == points:
        code = points * (points - 1) + 1
    if uint32(run_starts & (run_starts - 1)):
        code = points * (points - 1) + 2
    return code


@njit(cache=True, nogil=True)
def _encode_channel(channel: np.ndarray, offsets: np.ndarray) -> np.ndarray:
    """Encode one row and one neighbor at a time, so that the inner loops use SIMD.

    Rounding decides whether an interpolated neighbor ties with the center. The arithmetic is
    therefore scikit-image's, step for step, in float64 and without ``fastmath``.
    """
    height, width = channel.shape
    points = len(offsets)
    margin = 1
    # A fraction's last bits depend on the column that the offset is added to.
    fractions = np.empty((points, width))
    for point in range(points):
        margin = max(margin, int(max(abs(offsets[point, 0]), abs(offsets[point, 1]))) + 1)
        for column in range(width):
            position = column + offsets[point, 1]
            fractions[point, column] = position - np.floor(position)

    # Indices are unsigned because numba's check for negative ones would prevent SIMD.
    stride = width + 2 * margin
    padded = np.zeros((height + 2 * margin) * stride)
    for row in range(height):
        center = uint64((row + margin) * stride + margin)
        for column in range(uint64(width)):
            padded[center + column] = channel[row, column]

    codes = np.empty((height, width), np.uint16)
    patterns = np.empty(width, np.uint32)
    for row in range(height):
        origin = (row + margin) * stride + margin
        center = uint64(origin)
        patterns[:] = 0
        for point in range(points):
            position = row + offsets[point, 0]
            row_fraction = position - np.floor(position)
            corner = origin + int(
                np.floor(offsets[point, 0]) * stride + np.floor(offsets[point, 1])
            )
            nw, ne = uint64(corner), uint64(corner + 1)
            sw, se = uint64(corner + stride), uint64(corner + stride + 1)
            bit = uint32(1 << point)
            if row_fraction == 0 and offsets[point, 1] % 1 == 0:
                for x in range(uint64(width)):
                    patterns[x] |= bit if padded[nw + x] >= padded[center + x] else uint32(0)
                continue
            for x in range(uint64(width)):
                column_fraction = fractions[point, x]
                top = (1 - column_fraction) * padded[nw + x] + column_fraction * padded[ne + x]
                bottom = (1 - column_fraction) * padded[sw + x] + column_fraction * padded[se + x]
                sample = (1 - row_fraction) * top + row_fraction * bottom
                patterns[x] |= bit if sample >= padded[center + x] else uint32(0)
        for column in range(width):
            codes[row, column] = _encode_uniform_pattern(patterns[column], points)
    return codes


@njit(cache=True, nogil=True)
def _count_windows(planes: np.ndarray, offsets: np.ndarray, counts: np.ndarray) -> None:
    """Count each pixel once, in its cell, then add up the four cells of every window."""
    n_images, n_channels, rows, columns, bins = counts.shape
    for image in range(n_images):
        for channel in range(n_channels):
            codes = _encode_channel(planes[image, channel], offsets)
            cells = np.zeros((rows + 1, columns + 1, bins), np.uint16)
            for y in range(codes.shape[0]):
                for column in range(columns + 1):
                    for x in range(_CELL_SIZE):
                        cells[
                            y // _CELL_SIZE, column, codes[y, uint64(column * _CELL_SIZE + x)]
                        ] += 1
            for row in range(rows):
                for column in range(columns):
                    for code in range(bins):
                        counts[image, channel, row, column, code] = (
                            cells[row, column, code]
                            + cells[row, column + 1, code]
                            + cells[row + 1, column, code]
                            + cells[row + 1, column + 1, code]
                        )
