"""Validation of image batches, and conversion between 8-bit color spaces."""

import cv2
import numpy as np
from numpy.typing import ArrayLike

from fasbook._utils.validation import FasbookError, validate_choice

COLORS = ("rgb", "hsv", "ycbcr")


def check_images(images: ArrayLike) -> np.ndarray:
    """Return ``images`` as an array, or raise unless it is a batch of 8-bit color images."""
    try:
        images = np.asarray(images)
    except ValueError as error:
        raise FasbookError("The images differ in size. Resize them to one size.") from error
    if images.ndim != 4 or images.shape[3] != 3 or 0 in images.shape[1:]:
        raise FasbookError(
            f"images must be RGB, of shape (n, height, width, 3), not {images.shape}. "
            "For a single RGB image, pass image[None]."
        )
    if images.dtype != np.uint8:
        raise FasbookError(
            f"images must be uint8, not {images.dtype}. Scale them to 0-255 and convert them."
        )
    return images


def convert_color_space(images: np.ndarray, color: str) -> np.ndarray:
    """Convert RGB images to a color space, with OpenCV's 8-bit conversions.

    Parameters
    ----------
    images : ndarray of shape (n, height, width, 3), uint8
        RGB images.
    color : {"rgb", "hsv", "ycbcr"}
        ``"hsv"`` is ``cv2.COLOR_RGB2HSV``: hue in 0-179 (steps of two degrees), the others in
        0-255. ``"ycbcr"`` is ``cv2.COLOR_RGB2YCrCb``, the full-range BT.601 of JPEG, reordered
        to Y, Cb, Cr. ``"rgb"`` returns the input itself.

    Returns
    -------
    ndarray of shape (n, height, width, 3), uint8
    """
    images = check_images(images)
    validate_choice("color", color, COLORS)
    if color == "rgb" or not len(images):
        return images
    code = cv2.COLOR_RGB2HSV if color == "hsv" else cv2.COLOR_RGB2YCrCb
    converted = np.stack([cv2.cvtColor(image, code) for image in images])
    return converted if color == "hsv" else converted[..., [0, 2, 1]]
