"""Prints and screens simulated from bona fide crops, in the conventions of `augmentation`."""

import cv2
import numpy as np

from fasbook.data.face_detection import resize_image
from fasbook.data.sample.optics import (
    blur,
    draw_log_uniform,
    generate_smooth_noise,
    make_saturation_matrix,
)
from fasbook.data.sample.recapture import SPECIES, recapture
from fasbook.data.sample.scene import draw_room
from fasbook.models.probe.augmentation import LEVELS, get_cheeks, paste_bust, warp_crop


def simulate_attack(
    crop: np.ndarray, background: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """Show a bona fide crop as a print or on a screen.

    Parameters
    ----------
    crop, background : uint8 RGB arrays of shape (side, side, 3)
        ``background`` is another crop, which shows around the print or screen.
    rng : numpy.random.Generator

    Returns
    -------
    uint8 RGB array of shape (side, side, 3)
    """
    side = len(crop)
    kind = rng.choice(["handheld", "small", "large", "full"], p=[0.45, 0.22, 0.2, 0.13])
    if kind == "full":  # a screen that fills the frame
        return _reproduce_tones(crop, rng)
    if kind == "small":
        return _draw_small_print(crop, background, rng)
    if rng.random() < 0.25:
        background = resize_image(draw_room(rng), side, side)
    if kind == "large":  # its edges may be out of view
        box = side * (0.5 + rng.uniform(0.125, 0.19) * np.array([-1, -1, 1, 1]))
        return recapture(crop, box, rng.choice(SPECIES), rng, background=background)[0]
    shift = rng.uniform(-0.35, 0.35, 2)
    background = warp_crop(background, 0, draw_log_uniform(1, 2.2, rng), shift)
    # The medium is brighter than the room, so the camera underexposes the room.
    background = cv2.convertScaleAbs(background, alpha=rng.uniform(0.45, 1))
    return _draw_handheld_medium(crop, background, rng)


def _draw_handheld_medium(
    crop: np.ndarray, background: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """Draw ``crop`` on a phone, tablet or small print, with its border and the fingers on it."""
    side, is_screen = len(crop), rng.random() < 0.65
    half_size = draw_log_uniform(0.22, 0.5, rng) * np.array(
        [1, rng.uniform(1.1, 1.5 + is_screen / 2)]
    )
    if rng.random() < 0.2:  # landscape
        half_size = rng.uniform((0.45, 0.3), (0.7, 0.45))
    center = 0.5 + rng.uniform((-1, -0.3), 1) * (half_size - (0.2, 0.25)) / 2
    border = rng.uniform(0.008, 0.04) if is_screen else rng.uniform(0, 0.06)
    bars = is_screen * rng.uniform(-0.15, 0.15, 2).clip(0)  # above and below the image
    inner = np.r_[center - half_size, center + half_size]
    outer = inner + np.array([-border, -border - bars[0], border, border + bars[1]])
    is_dark = is_screen and rng.random() < 0.9
    border_level = np.uint8(rng.integers(3, 55) if is_dark else rng.integers(170, 255))

    def draw_mask(box: np.ndarray) -> np.ndarray:
        corners = (side * box).astype(int).reshape(2, 2).tolist()
        return cv2.rectangle(np.zeros((side, side), np.float32), corners[0], corners[1], (1,), -1)

    medium = np.where(draw_mask(inner)[..., None], _reproduce_tones(crop, rng), border_level)
    corners = side * np.array([[0, 0], [1, 0], [1, 1], [0, 1]], np.float32)
    tilted = corners + rng.normal(0, 0.04 * side, (4, 2)).astype(np.float32)
    pose = cv2.getRotationMatrix2D((side / 2, side / 2), rng.normal(0, 6), rng.uniform(0.85, 1.05))
    transform = np.vstack([pose, [0, 0, 1]]) @ cv2.getPerspectiveTransform(corners, tilted)
    medium, mask = (
        cv2.warpPerspective(layer, transform, (side, side), borderMode=cv2.BORDER_REPLICATE)
        for layer in (medium, draw_mask(outer))
    )
    scene = cv2.blendLinear(medium, background, mask, 1 - mask)

    skin = _draw_skin_color(crop, rng)
    for direction, edge in (-1, outer[0]), (1, outer[2]):
        if rng.random() < 0.5:
            scene = _draw_fingers(scene, side * edge, direction, skin, rng)
    return scene


def _draw_small_print(
    crop: np.ndarray, background: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """Draw a borderless portrait over the face in ``background``, whose body stays in view."""
    side = len(crop)
    if rng.random() < 0.5:  # a passport photograph
        crop = paste_bust(crop, np.full_like(crop, rng.integers(120, 250)), 0.72)
    background = warp_crop(
        background, 0, draw_log_uniform(1, 1.5, rng), rng.uniform(-0.15, 0.15, 2)
    )
    center = side * rng.uniform(0.47, 0.53, 2)
    half_size = side * rng.uniform(0.18, 0.28) * np.array([1, rng.uniform(1.2, 1.5)])
    corners = cv2.boxPoints((tuple(center), tuple(2 * half_size), rng.normal(0, 4)))
    mask = cv2.fillConvexPoly(np.zeros((side, side), np.float32), corners.astype(np.int32), (1,))
    mask = blur(mask, side / 320)
    medium = cv2.convertScaleAbs(_reproduce_tones(crop, rng), alpha=rng.uniform(0.5, 1))
    scene, skin = cv2.blendLinear(medium, background, mask, 1 - mask), _draw_skin_color(crop, rng)
    for axis in 0, 1:  # the transposition turns the upper and lower edges into columns
        for direction in -1, 1:
            if rng.random() < 0.35:
                edge = center[axis] + direction * half_size[axis]
                scene = _draw_fingers(scene, edge, direction, skin, rng)
        scene = cv2.transpose(scene)
    return scene


def _reproduce_tones(crop: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Apply the gamma, black level, white point, saturation and glare of a screen or print."""
    black, coolness = rng.uniform((0, -0.06), (0.15, 0.14)).tolist()
    pixels = cv2.LUT(crop, black + (1 - black) * LEVELS ** draw_log_uniform(0.55, 1.3, rng))
    gains = 255 * rng.uniform(0.9, 1.35) * np.array([[1 - coolness], [1], [1 + coolness]])
    pixels = cv2.transform(pixels, gains * make_saturation_matrix(rng.uniform(0.6, 1.5)))
    glare = rng.uniform(0, 35) * generate_smooth_noise(crop.shape, len(crop) / 2, rng).clip(0)
    return cv2.add(pixels, cv2.merge([glare] * 3), dtype=cv2.CV_8U)


def _draw_skin_color(crop: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Return the face's color at a random brightness."""
    skin = np.median(get_cheeks(crop), axis=(0, 1)) + 1
    return skin * rng.uniform(60, 200) / skin.max()


def _draw_fingers(
    crop: np.ndarray, edge: float, direction: int, skin: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """Draw up to four fingers that reach column ``edge`` from the left (-1) or the right (1)."""
    side = len(crop)
    width, top = side * rng.uniform((0.07, 0.35), (0.17, 0.9))
    slant = rng.normal(15 * direction, 20)
    for finger in range(rng.integers(1, 5)):
        center = (edge + direction * width * rng.uniform(0.8, 2), top + 0.9 * width * finger)
        outline = (center, (4.5 * width, width), slant + rng.normal(0, 6))
        mask = blur(cv2.ellipse(np.zeros((side, side), np.float32), outline, (1,), -1), side / 180)
        shaded = cv2.transform(0.45 + 0.65 * blur(mask, width / 4), skin[:, None])
        crop = cv2.blendLinear(cv2.convertScaleAbs(shaded), crop, mask, 1 - mask)
    return crop
