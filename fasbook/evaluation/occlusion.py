"""Occlusion sensitivity: the regions of a crop that determine its decision value."""

from collections.abc import Callable
from itertools import product

import cv2
import numpy as np


def compute_occlusion_map(
    decision_function: Callable[[np.ndarray], np.ndarray], image: np.ndarray, side: int = 32
) -> np.ndarray:
    """Return, for each pixel, the mean decrease in decision value when a square on it is blurred.

    Squares are blurred instead of filled, because a filled square has edges like a print's.

    Parameters
    ----------
    decision_function : callable
        Maps uint8 RGB crops of shape (n, height, width, 3) to values of shape (n,).
    image : ndarray of shape (height, width, 3)
    side : int
        The side of the squares in pixels. They overlap by half.

    Returns
    -------
    ndarray of shape (height, width)
        Positive values are evidence for bona fide, and negative values for an attack.
    """
    blurred = cv2.GaussianBlur(image, (0, 0), side / 3)
    starts = [range(0, length - side // 2, side // 2) for length in image.shape[:2]]
    masks = np.zeros((len(starts[0]) * len(starts[1]), *image.shape[:2]), dtype=bool)
    for mask, (top, left) in zip(masks, product(*starts), strict=True):
        mask[top : top + side, left : left + side] = True
    occluded = np.where(masks[..., None], blurred, image)
    decreases = decision_function(image[None]) - decision_function(occluded)
    return (decreases[:, None, None] * masks).sum(axis=0) / masks.sum(axis=0)
