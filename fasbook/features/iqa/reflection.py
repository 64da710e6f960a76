"""Specular reflection (Wen, Han and Jain, 2015), separated by Tan and Ikeuchi's method (2005).

Where the log-intensity gradient differs from that of the specular-free image, the specular
component is subtracted from the neighbor with the lower maximum chromaticity until both match.
The updates are sequential and sensitive to rounding, so the arithmetic is float32, in the
original's order.
"""

import numpy as np

from fasbook.features.iqa.compiled import exact_kernel
from fasbook.features.iqa.picture import Picture

VALUES = ["fraction", "mean", "std"]

f32 = np.float32
Index = int | np.uint32  # unsigned indices skip numba's negative-index check

# Pixel label flags: the neighbor to compare with, undecided, or excluded from updates.
CLEAR, RIGHT, BELOW, AMBIGUOUS, FROZEN, DARK = 0, 1, 2, 4, 8, 16

# Columns of the pixel array: the channels, their chromaticities, and the maximum of each.
RED, GREEN, BLUE, MAX_CHANNEL, RED_RATIO, GREEN_RATIO, CHROMA = range(7)


@exact_kernel
def _store_pixel(
    pixels: np.ndarray, totals: np.ndarray, p: Index, red: f32, green: f32, blue: f32
) -> None:
    totals[p] = total = red + green + blue
    divisor = total if total != 0 else f32(1)
    pixels[p, RED], pixels[p, GREEN], pixels[p, BLUE] = red, green, blue
    pixels[p, MAX_CHANNEL] = max_channel = max(red, green, blue)
    pixels[p, RED_RATIO], pixels[p, GREEN_RATIO] = red / divisor, green / divisor
    pixels[p, CHROMA] = max_channel / divisor


@exact_kernel
def _subtract_specular(
    pixels: np.ndarray, totals: np.ndarray, p: Index, target: f32
) -> tuple[f32, f32, f32]:
    """Return pixel ``p`` minus the offset that brings its maximum chromaticity to ``target``."""
    chroma, one, three = pixels[p, CHROMA], f32(1), f32(3)
    diffuse = pixels[p, MAX_CHANNEL] * (three * chroma - one) / (chroma * (three * target - one))
    specular = (totals[p] - diffuse) / three
    return pixels[p, RED] - specular, pixels[p, GREEN] - specular, pixels[p, BLUE] - specular


@exact_kernel
def _initialize_state(rgb: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """Return the pixels, their totals, the totals without highlights, and the labels."""
    n = len(rgb)
    pixels, totals, specular_free = np.empty((n, 8), f32), np.empty(n, f32), np.empty(n, f32)
    labels = np.zeros(-(-n // 8) * 8, np.uint8)  # whole words, for _find_labeled_pixels
    for p in range(n):
        _store_pixel(pixels, totals, p, f32(rgb[p, 0]), f32(rgb[p, 1]), f32(rgb[p, 2]))
        if pixels[p, MAX_CHANNEL] < 10:
            labels[p], specular_free[p] = DARK, totals[p]
        else:
            labels[p], specular_free[p] = CLEAR, 0
            for channel in _subtract_specular(pixels, totals, p, f32(0.6)):
                specular_free[p] += min(max(channel, f32(0)), f32(255))
    return pixels, totals, specular_free, labels


@exact_kernel
def _find_labeled_pixels(labels: np.ndarray, bits: int) -> np.ndarray:
    """Return the indices of the labels that match ``bits``, testing eight labels per word."""
    words, mask = labels.view(np.int64), bits * 0x0101010101010101
    word_indices, pixel_indices = np.empty(len(words), np.uint32), np.empty(len(labels), np.uint32)
    n_words = n_pixels = 0
    for w in range(len(words)):  # branchless: the condition is unpredictable
        word_indices[n_words] = w
        n_words += words[w] & mask != 0
    for w in word_indices[:n_words]:
        for k in range(8):
            pixel_indices[n_pixels] = 8 * w + k
            n_pixels += labels[8 * w + k] & bits != 0
    return pixel_indices[:n_pixels]


@exact_kernel
def _compare_steps(step: f32, reference_step: f32, factor: f32) -> tuple[np.bool, np.bool]:
    """Return whether the steps' ratio exceeds ``factor``: certainly, and within rounding error."""
    a, b = abs(step), abs(reference_step)
    larger, smaller = (a if a > b else b), (b if a > b else a)
    exceeds = larger > smaller * (factor * f32(1 + 1e-5))
    return exceeds, (larger > smaller * (factor * f32(1 - 1e-5))) & (a != b)


@exact_kernel
def _label_pixels(
    totals: np.ndarray,
    specular_free: np.ndarray,
    labels: np.ndarray,
    is_interior: np.ndarray,
    width: int,
    tolerance: f32,
) -> np.ndarray:
    """Label the pixels where the logarithms of the two images' steps differ, and list them."""
    # Ratios decide nearly every pixel, and vectorize. Logarithms decide the ambiguous ones.
    factor, has_ambiguous = np.exp(tolerance), False
    below, reference_below = totals[width:], specular_free[width:]
    for p in range(len(below)):
        right, right_possible = _compare_steps(
            totals[p + 1] - totals[p], specular_free[p + 1] - specular_free[p], factor
        )
        down, down_possible = _compare_steps(
            below[p] - totals[p], reference_below[p] - specular_free[p], factor
        )
        is_ambiguous = (right_possible != right) | ((down_possible != down) & (not right))
        label = np.uint8(
            AMBIGUOUS if is_ambiguous else RIGHT if right else BELOW if down else CLEAR
        )
        active = is_interior[p] & (labels[p] < FROZEN)
        labels[p] = label if active else labels[p]
        has_ambiguous |= active & is_ambiguous
    if has_ambiguous:
        for p in _find_labeled_pixels(labels, AMBIGUOUS):
            labels[p] = CLEAR
            for side, q in ((RIGHT, p + 1), (BELOW, p + width)):
                step, reference_step = (
                    abs(totals[q] - totals[p]),
                    abs(specular_free[q] - specular_free[p]),
                )
                if abs(np.log(step) - np.log(reference_step)) > tolerance:
                    labels[p] = side
                    break
    return _find_labeled_pixels(labels, RIGHT | BELOW)


@exact_kernel
def _equalize_chromaticity(
    pixels: np.ndarray, totals: np.ndarray, labels: np.ndarray, pending: np.ndarray, width: int
) -> None:
    """Match the maximum chromaticity of each labeled pixel and its neighbor, in raster order."""
    for p in pending:
        if labels[p] == CLEAR:  # cleared as the neighbor of an earlier pixel
            continue
        q = np.uint32(p + (1 if labels[p] == RIGHT else width))
        boundary = (abs(pixels[p, RED_RATIO] - pixels[q, RED_RATIO]) > f32(0.1)) & (
            abs(pixels[p, GREEN_RATIO] - pixels[q, GREEN_RATIO]) > f32(0.1)
        )
        if boundary | (abs(pixels[p, CHROMA] - pixels[q, CHROMA]) < 0.01):
            labels[p] = FROZEN
            continue
        low_chroma, high_chroma = (p, q) if pixels[p, CHROMA] < pixels[q, CHROMA] else (q, p)
        red, green, blue = _subtract_specular(
            pixels, totals, low_chroma, pixels[high_chroma, CHROMA]
        )
        if not ((red <= 0) | (green <= 0) | (blue <= 0)):
            _store_pixel(pixels, totals, low_chroma, red, green, blue)
        labels[p] = labels[q] = CLEAR


@exact_kernel
def _separate_components(
    rgb: np.ndarray, is_interior: np.ndarray, width: int, tolerance: f32
) -> np.ndarray:
    pixels, totals, specular_free, labels = _initialize_state(rgb)
    while tolerance >= 0:
        previous_count = len(labels)
        while True:
            pending = _label_pixels(totals, specular_free, labels, is_interior, width, tolerance)
            if not 0 < len(pending) < previous_count:
                break
            _equalize_chromaticity(pixels, totals, labels, pending, width)
            previous_count = len(pending)
        for p in range(len(labels)):
            labels[p] = DARK if labels[p] == DARK else CLEAR
        tolerance -= f32(0.01)
    return pixels


def remove_highlights(rgb: np.ndarray, tolerance: float = 0.06) -> np.ndarray:
    """Return a uint8 RGB image without its highlights, as float32.

    Parameters
    ----------
    rgb : uint8 RGB array of shape (height, width, 3)
    tolerance : float, default=0.06
        The initial threshold on log-gradient differences. It decreases to 0 in steps of 0.01.

    Returns
    -------
    float32 array of shape (height, width, 3)
        The diffuse component, from 0 to 255.
    """
    is_interior = np.zeros(rgb.shape[:2], bool)
    is_interior[1:-1, 1:-1] = True
    pixels = _separate_components(
        rgb.reshape(-1, 3), is_interior.ravel(), rgb.shape[1], f32(tolerance)
    )
    return pixels[:, :3].reshape(rgb.shape)


def measure(picture: Picture) -> np.ndarray:
    """Return the area fraction, mean and standard deviation of the specular component."""
    red = picture.rgb[..., 0] - remove_highlights(picture.rgb)[..., 0]
    specular = np.where(np.isfinite(red), red, 0).clip(0, 255).astype(np.float64)
    mean = specular.mean()
    selected = specular[(specular >= 1.5 * mean) & (specular < 4 * mean)]
    if not selected.size:
        return np.zeros(len(VALUES))
    return np.array([selected.size / specular.size, selected.mean() / 150, selected.std() / 150])
