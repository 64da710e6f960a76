"""Random augmentation of crops.

Each function takes and returns one square uint8 RGB crop, with the face near its center and about
two fifths as wide. Lengths are fractions of the crop's side.
"""

import cv2
import numpy as np

from fasbook.data.face_detection import resize_image
from fasbook.data.sample.optics import (
    blur,
    draw_log_uniform,
    generate_smooth_noise,
    make_saturation_matrix,
)
from fasbook.data.sample.scene import draw_room

LEVELS = np.linspace(0, 1, 256, dtype=np.float32)


def augment_crop(crop: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Randomly change the pose, exposure, color, sharpness, noise and compression of a crop.

    Parameters
    ----------
    crop : uint8 RGB array of shape (side, side, 3)
    rng : numpy.random.Generator

    Returns
    -------
    uint8 RGB array of shape (side, side, 3)
    """
    side = len(crop)
    crop = _relight_face(crop, rng) if rng.random() < 0.9 else crop
    crop = cv2.flip(crop, 1) if rng.random() < 0.5 else crop
    zoom, shift = rng.uniform(0.9, 1.25), rng.uniform(-0.06, 0.06, 2)
    if rng.random() < 0.5:  # a close face, whose crop the frame's edge displaces
        factor = draw_log_uniform(1, 1.45, rng)
        shift += np.minimum((factor - 1) / 2 + 0.02, (0.2, 0.12)) * rng.uniform(-1, 1, 2)
        zoom *= factor
    crop = warp_crop(crop, rng.uniform(-8, 8), zoom, shift)

    gains = 255 * draw_log_uniform(0.6, 1.3, rng) * rng.normal(1, 0.06, (3, 1))
    pixels = cv2.LUT(crop, LEVELS ** draw_log_uniform(0.55, 1.5, rng))
    pixels = cv2.transform(pixels, gains * make_saturation_matrix(rng.uniform(0.6, 1.5)))
    shading = 1 + rng.uniform(0, 0.2) * generate_smooth_noise(crop.shape, side / 2, rng)
    pixels *= cv2.merge([shading] * 3)

    softening = rng.uniform(-0.8, 1)  # a negative amount sharpens
    pixels = cv2.addWeighted(pixels, 1 - softening, blur(pixels, side / 128), softening, 0)
    crop = add_noise(pixels, draw_log_uniform(0.3, 10, rng), rng)
    if rng.random() < 0.3:
        quality = [cv2.IMWRITE_JPEG_QUALITY, int(rng.integers(70, 100))]
        crop = np.asarray(cv2.imdecode(cv2.imencode(".jpg", crop, quality)[1], cv2.IMREAD_COLOR))
    return crop


def add_noise(
    pixels: np.ndarray, sigma: float, rng: np.random.Generator, grain: float = 1
) -> np.ndarray:
    """Add Gaussian noise of ``sigma`` gray levels, in cells of ``grain`` pixels. Return uint8."""
    height, width = pixels.shape[:2]
    noise = rng.standard_normal((round(height / grain), round(width / grain), 3), np.float32)
    return cv2.add(pixels, sigma * resize_image(noise, width, height), dtype=cv2.CV_8U)


def add_sign_noise(crop: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Add blotches of one amplitude and either sign, as a gradient-sign attack does."""
    signs = np.sign(add_noise(np.full_like(crop, 128), 30, rng, rng.uniform(1.5, 4)) - 127.5)
    return (crop + rng.uniform(7, 20) * signs).clip(0, 255).astype(np.uint8)


def replace_background(crop: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Put the head and shoulders on a plain or generated background.

    Datasets record bona fide subjects in few rooms, which a classifier would otherwise learn.
    """
    background = np.full_like(crop, rng.integers(80, 250))
    if rng.random() < 0.5:
        background = resize_image(draw_room(rng), len(crop), len(crop))
    return paste_bust(crop, background)


def paste_bust(crop: np.ndarray, background: np.ndarray, scale: float = 1) -> np.ndarray:
    """Blend the head and shoulders into ``background``. A ``scale`` below 1 cuts more tightly."""
    side, mask = len(crop), np.zeros(crop.shape[:2], np.float32)
    for row, axes in (0.5, (0.54, 0.8)), (0.8 + 0.3 * scale, (1.2, 0.76)):
        outline = ((side / 2, side * row), [scale * side * axis for axis in axes], 0)
        cv2.ellipse(mask, outline, (1,), -1)
    mask = blur(mask, side / 25 * scale**3)
    return cv2.blendLinear(crop, background, mask, 1 - mask)


def _relight_face(crop: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Bring the face to a random brightness, with or without its background.

    If every bona fide face is backlit, a classifier would otherwise reject well-lit faces.
    """
    lightness = cv2.transform(crop.astype(np.float32), np.full((1, 3), 1 / 765)) + 0.004
    face_lightness = get_cheeks(lightness).mean().clip(0.03, 0.96)
    gamma = np.float32(np.clip(np.log(rng.uniform(0.2, 0.8)) / np.log(face_lightness), 0.3, 3))
    if rng.random() < 0.6:
        offsets = np.linspace(-1, 1, len(crop), dtype=np.float32)
        gamma = gamma ** np.exp(-((np.hypot(offsets[:, None], 1.3 * offsets) / 0.9) ** 4))
    return cv2.convertScaleAbs((crop + np.float32(1)) * cv2.merge([lightness ** (gamma - 1)] * 3))


def get_cheeks(crop: np.ndarray) -> np.ndarray:
    """Return the central pixels, which are mostly skin."""
    side = len(crop)
    return crop[side * 3 // 8 : side * 5 // 8, side * 2 // 5 : side * 3 // 5]


def warp_crop(
    crop: np.ndarray, degrees: float, zoom: float, shift: np.ndarray | float = 0
) -> np.ndarray:
    """Rotate and zoom about the center, then translate by ``shift`` times the side."""
    side = len(crop)
    pose = cv2.getRotationMatrix2D((side / 2, side / 2), degrees, zoom)
    pose[:, 2] += side * np.asarray(shift)
    return cv2.warpAffine(crop, pose, (side, side), borderMode=cv2.BORDER_REPLICATE)
