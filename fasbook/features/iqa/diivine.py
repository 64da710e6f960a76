"""DIIVINE (Moorthy and Bovik, 2011): statistics of a divisively normalized steerable pyramid."""

from itertools import combinations

import numpy as np

from fasbook.features.iqa.compiled import kernel
from fasbook.features.iqa.covariance import compute_pseudo_inverse
from fasbook.features.iqa.distributions import fit_ggd
from fasbook.features.iqa.filters import LocalMoments, resize
from fasbook.features.iqa.picture import Picture, grey
from fasbook.features.iqa.pyramid import ORIENTATIONS, SteerablePyramid

_ANGLES = [180 * o // ORIENTATIONS for o in range(ORIENTATIONS)]
_BANDS = [f"{scale}{angle}" for scale in ("fine", "coarse") for angle in _ANGLES]
_CUBIC = ("cubic", "quadratic", "linear", "constant", "residual")
VALUES = [
    *(f"{band}_{value}" for value in ("variance", "shape") for band in _BANDS),
    *(f"pooled{angle}_shape" for angle in _ANGLES),
    "pooled_shape",
    *(f"{band}_highpass_similarity" for band in _BANDS),
    *(f"fine{angle}_correlation_{term}" for angle in _ANGLES for term in _CUBIC),
    *(f"fine{first}_fine{second}_similarity" for first, second in combinations(_ANGLES, 2)),
]

_DISTANCES = tuple(range(1, 26, 4))


@kernel
def _gather_neighbors(
    band: np.ndarray, context_bands: np.ndarray, i: int, margin: int, out: np.ndarray
) -> None:
    """Fill ``out`` with the 3 × 3 neighbors, then the ``context_bands`` values, of row ``i``."""
    for k in range(len(out)):
        if k < 9:
            source = band[i - 1 + k // 3, margin - 1 + k % 3 :]
        else:
            source = context_bands[k - 9, i, margin:]
        for j in range(out.shape[1]):
            out[k, j] = source[j]


@kernel
def _compute_second_moments(band: np.ndarray, context_bands: np.ndarray, margin: int) -> np.ndarray:
    """Return the mean of y yᵀ, where y is a pixel's vector from ``_gather_neighbors``."""
    height, width = band.shape[0] - 2 * margin, band.shape[1] - 2 * margin
    y = np.empty((9 + len(context_bands), width))
    moments = np.zeros((len(y), len(y)))
    for i in range(height):
        _gather_neighbors(band, context_bands, i + margin, margin, y)
        for a in range(len(y)):
            for b in range(a + 1):
                total = 0.0
                for j in range(width):
                    total += y[a, j] * y[b, j]
                moments[a, b] += total / (height * width)
                moments[b, a] = moments[a, b]
    return moments


@kernel
def _compute_local_scale(
    band: np.ndarray, context_bands: np.ndarray, margin: int, precision: np.ndarray
) -> np.ndarray:
    """Return the square root of yᵀ · precision · y at each pixel."""
    scale = np.zeros((band.shape[0] - 2 * margin, band.shape[1] - 2 * margin))
    y = np.empty((len(precision), scale.shape[1]))
    for i in range(scale.shape[0]):
        _gather_neighbors(band, context_bands, i + margin, margin, y)
        for a in range(len(y)):
            for b in range(a + 1):
                weight = precision[a, b] * (1 if a == b else 2)
                for j in range(scale.shape[1]):
                    scale[i, j] += weight * y[a, j] * y[b, j]
        for j in range(scale.shape[1]):
            scale[i, j] = np.sqrt(max(scale[i, j], 0.0))
    return scale


def _normalize_band(
    bands: np.ndarray, orientation: int, parent: np.ndarray | None, margin: int
) -> np.ndarray:
    """Divide a band by the local scale of its neighbors, parent and other orientations."""
    band = bands[orientation]
    context_bands = [other for o, other in enumerate(bands) if o != orientation]
    if parent is not None:
        context_bands.append(resize(parent, 2)[: band.shape[0], : band.shape[1]])
    stacked = np.stack(context_bands)
    precision = compute_pseudo_inverse(_compute_second_moments(band, stacked, 1))
    scale = _compute_local_scale(band, stacked, margin, precision / (9 if parent is None else 10))
    centered = band[margin:-margin, margin:-margin] - band[1:-1, 1:-1].mean()
    normalized = np.divide(centered, scale, out=scale, where=scale > 0)
    normalized -= normalized.mean()
    return normalized


@kernel
def _compute_correlation(x: np.ndarray, distance: int) -> float:
    """Return Pearson's correlation between pixels ``distance`` apart in any of 8 directions."""
    n = total = square = product = 0.0
    # Each pair counts in both orders, which covers the four opposite directions.
    for row_offset, column_offset in ((0, 1), (1, 0), (1, 1), (1, -1)):
        first, second = max(-column_offset, 0) * distance, max(column_offset, 0) * distance
        length = x.shape[1] - first - second
        for i in range(x.shape[0] - row_offset * distance):
            a, b = x[i, first:], x[i + row_offset * distance, second:]
            for j in range(length):
                total += a[j] + b[j]
                square += a[j] * a[j] + b[j] * b[j]
                product += 2 * a[j] * b[j]
            n += 2 * length
    return (n * product - total**2) / (n * square - total**2)


@kernel
def _compute_correlations(band: np.ndarray, low: float, high: float) -> np.ndarray:
    """Quantize a band to 100 levels, and return its correlation at each distance."""
    levels = np.minimum(np.floor((band - low) * (100 / (high - low))), 99.0)
    return np.array([_compute_correlation(levels, distance) for distance in _DISTANCES])


def _fit_correlation_curve(band: np.ndarray) -> np.ndarray:
    """Fit a cubic to correlation against distance. Return its coefficients and squared error."""
    curve = np.nan_to_num(_compute_correlations(band, band.min(), band.max()))
    cubic = np.polyfit(_DISTANCES, curve, 3)
    return np.append(cubic, np.sum((np.polyval(cubic, _DISTANCES) - curve) ** 2))


@kernel
def _compute_mean_similarity(
    covariance: np.ndarray, first: np.ndarray, second: np.ndarray
) -> float:
    total = 0.0
    for i in range(covariance.shape[0]):
        for j in range(covariance.shape[1]):
            total += (2 * covariance[i, j] + 58.5225) / (first[i, j] + second[i, j] + 58.5225)
    return total / covariance.size


def _compute_similarity(a: LocalMoments, b: LocalMoments) -> float:
    """Return the contrast and structure terms of SSIM."""
    return _compute_mean_similarity(a.compute_covariance(b), a.variance, b.variance)


def measure(picture: Picture) -> np.ndarray:
    """Return the 88 statistics named in ``VALUES``."""
    pyramid = SteerablePyramid(grey(picture))
    fine_bands, coarse_bands = pyramid.compute_fine_bands(), pyramid.compute_coarse_bands()
    parents = [*coarse_bands[:-1], None]  # the original gives the last orientation no parent
    fine = [_normalize_band(fine_bands, o, parent, 17) for o, parent in enumerate(parents)]
    coarse = [_normalize_band(coarse_bands, o, None, 9) for o in range(ORIENTATIONS)]

    shapes, variances = np.transpose([fit_ggd(band) for band in fine + coarse])
    pools = [np.append(*pair) for pair in zip(fine, coarse, strict=True)]
    pooled_shapes = [fit_ggd(pool)[0] for pool in [*pools, np.concatenate(pools)]]

    residual = LocalMoments(pyramid.compute_high_pass())
    full_size = [*fine_bands, *(resize(band, grey(picture).shape) for band in coarse_bands)]
    across_scales = [_compute_similarity(LocalMoments(band), residual) for band in full_size]
    curves = [_fit_correlation_curve(band) for band in fine]
    across_angles = [_compute_similarity(a, b) for a, b in combinations(map(LocalMoments, fine), 2)]
    return np.concatenate([variances, shapes, pooled_shapes, across_scales, *curves, across_angles])
