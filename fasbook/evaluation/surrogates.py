"""Gradients for white-box attacks: a model's own, or those of a surrogate on LBP counts."""

from typing import Any, NamedTuple

import numpy as np
import torch
from torch.nn import functional

from fasbook._utils.device import to_device
from fasbook.features.texture import lbp
from fasbook.models.base import DifferentiableScorer
from fasbook.models.estimators import compute_cached_decision_values

# Full-range BT.601, as in `fasbook.features.color_spaces`.
_YCBCR = [[0.299, 0.587, 0.114], [-0.168736, -0.331264, 0.5], [0.5, -0.418688, -0.081312]]
_BIN_COUNT, _CELL_SIZE = 59, 16


class GradientSource(NamedTuple):
    """A differentiable scorer, and its name: "own", "lbp-surrogate" or "own+lbp-surrogate"."""

    scorer: DifferentiableScorer
    name: str


def find_gradient_source(estimator: Any, images: np.ndarray) -> GradientSource:
    """Return an estimator's own gradient, with an LBP surrogate for each part that has none.

    ``images`` are the uint8 RGB crops, of both classes, on which surrogates are fitted.
    """
    surrogates: list[DifferentiableScorer] = []

    def fit_surrogate(part: Any) -> DifferentiableScorer:
        surrogates.append(fit_lbp_surrogate(part, images))
        return surrogates[-1]

    get_scorer = getattr(estimator, "get_differentiable_scorer", None)
    scorer = get_scorer(fit_surrogate) if get_scorer else fit_surrogate(estimator)
    if scorer in surrogates:
        return GradientSource(scorer, "lbp-surrogate")
    return GradientSource(scorer, "own+lbp-surrogate" if surrogates else "own")


def fit_lbp_surrogate(estimator: Any, images: np.ndarray) -> DifferentiableScorer:
    """Approximate an estimator's decision values on ``images`` by soft stumps on LBP counts.

    Each stump saturates, as a tree's split does. A linear surrogate would reward pushing a few
    counts far beyond the training range, which gains nothing against a forest. An estimator that
    reads only part of a crop defines ``select_view``, which slices (n, height, width, 3) crops.
    """
    values = compute_cached_decision_values(estimator, images)
    select_view = getattr(estimator, "select_view", lambda crops: crops)
    counts = _count_codes(select_view(images))
    centers, widths = counts.mean(axis=0), counts.std(axis=0) + 0.5
    stumps = np.tanh((counts - centers) / widths)
    correlations = (values - values.mean()) @ stumps / (stumps.std(axis=0) + 1e-6)
    # The odd power keeps the sign, and favors the strongest features, as split selection does.
    weights = (correlations / (np.abs(correlations).max() or 1)) ** 5
    weights *= values.std() / ((stumps @ weights).std() or 1)
    offset = float(np.mean(values - stumps @ weights))

    def score_pixels(pixels: torch.Tensor) -> torch.Tensor:
        pixels = select_view(pixels.permute(0, 2, 3, 1)).permute(0, 3, 1, 2)
        inputs = (compute_soft_lbp(pixels) - pixels.new_tensor(centers)) / pixels.new_tensor(widths)
        return inputs.tanh() @ pixels.new_tensor(weights) + offset

    return score_pixels


def compute_soft_lbp(pixels: torch.Tensor) -> torch.Tensor:
    """Return ``lbp(images, 8, 1, "ycbcr")`` of (n, 3, h, w) pixels in [0, 1], with a gradient.

    The value is exact. The gradient treats each comparison as a sigmoid that is one gray level
    wide, and that moves one count between the bins of its two outcomes.
    """
    images = (255 * pixels.detach()).round().byte().permute(0, 2, 3, 1).cpu().numpy()
    rows, columns = (size // _CELL_SIZE for size in pixels.shape[2:])
    pixels = pixels[..., : rows * _CELL_SIZE, : columns * _CELL_SIZE]
    planes = torch.einsum("oi,nihw->nohw", pixels.new_tensor(_YCBCR), 255 * pixels)
    planes = planes + pixels.new_tensor([0, 128, 128]).view(3, 1, 1)
    planes = planes + (planes.round() - planes).detach()
    kernels, bins = map(to_device, _build_lbp_tables())
    contrasts = functional.conv2d(planes.flatten(0, 1)[:, None], kernels, padding=1)
    bit_values = 2 ** torch.arange(8, device=pixels.device).view(8, 1, 1)
    patterns = ((contrasts > -1e-3) * bit_values).sum(1, keepdim=True)
    offsets = _BIN_COUNT * torch.arange(rows * columns, device=pixels.device).view(rows, columns)
    offsets = offsets.repeat_interleave(_CELL_SIZE, 0).repeat_interleave(_CELL_SIZE, 1)
    soft_bits = torch.sigmoid(contrasts + 0.25).flatten(1)
    cells = pixels.new_zeros(len(contrasts), rows * columns * _BIN_COUNT)
    for sign, outcomes in [(1, patterns | bit_values), (-1, patterns & ~bit_values)]:
        cells = cells.scatter_add(1, (offsets + bins[outcomes]).flatten(1), sign * soft_bits)
    cells = cells.view(-1, rows, columns, _BIN_COUNT)
    windows = cells.unfold(1, 2, 1).unfold(2, 2, 1).sum((4, 5)).reshape(len(pixels), -1)
    return to_device(_count_codes(images)) + (windows - windows.detach())


def _count_codes(images: np.ndarray) -> np.ndarray:
    height, width = (size - size % _CELL_SIZE for size in images.shape[1:3])
    return lbp(images[:, :height, :width], 8, 1, "ycbcr").astype(np.float32)


def _build_lbp_tables() -> tuple[np.ndarray, np.ndarray]:
    """Return the 3×3 kernels of each neighbor minus the center, and the bin of each pattern."""
    angles, taps = 2 * np.pi * np.arange(8)[:, None] / 8, np.arange(-1, 2)
    rows = np.maximum(0, 1 - np.abs(taps + np.sin(angles)))
    columns = np.maximum(0, 1 - np.abs(taps - np.cos(angles)))
    kernels = rows[:, None, :, None] * columns[:, None, None, :]
    kernels[..., 1, 1] -= 1
    bins = np.full(256, _BIN_COUNT - 1)  # numbered as in `compute_lbp_codes`
    bins[[0, 255]] = 0, _BIN_COUNT - 2
    for length, start in np.ndindex(7, 8):
        run = (2 ** (length + 1) - 1) << start
        bins[(run | run >> 8) % 256] = 1 + 8 * length + -start % 8
    return kernels.astype(np.float32), bins
