"""Presentation attacks simulated from any image of a face: on paper, or on a screen.

Each step takes and returns linear RGB, (height, width, 3), and draws its own strength. Lengths
are in face widths, so that the medium is the same whatever the frame's resolution.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from fasbook._utils.validation import FasbookError
from fasbook.data.sample.optics import (
    blur,
    decode_gamma,
    draw_log_uniform,
    encode_gamma,
    generate_smooth_noise,
    make_saturation_matrix,
)


@dataclass(frozen=True)
class _Medium:
    """The coordinates of the paper or screen at each pixel of the frame."""

    x: np.ndarray  # in face widths from the center of the face
    y: np.ndarray
    face_width: float  # in pixels


def recapture(
    image: np.ndarray,
    box: Sequence[float] | np.ndarray,
    species: str,
    rng: np.random.Generator,
    *,
    background: np.ndarray | None = None,
) -> tuple[np.ndarray, np.ndarray]:
    """Return the scene in which ``image`` is presented on paper or on a screen.

    The face keeps roughly its position and size, so neither predicts the label. Pass the
    result to a :class:`~fasbook.data.sample.camera.Camera` for the second camera's noise and JPEG.

    Parameters
    ----------
    image
        ``uint8`` RGB of shape (height, width, 3).
    box
        The face's left, top, right and bottom, in pixels.
    species
        ``"print"`` or ``"replay"``.
    rng
        The source of every strength and of the pose.
    background
        The scene around the paper or screen, shaped like ``image``. By default, ``image``.

    Returns
    -------
    image : ndarray
        ``uint8`` RGB of the same shape.
    box : ndarray of shape (4,)
        The face box in the result.
    """
    steps, box = _simulate_attack(image, box, species, rng, background)
    return encode_gamma(steps["border"]), box


def recapture_steps(
    image: np.ndarray,
    box: Sequence[float] | np.ndarray,
    species: str,
    rng: np.random.Generator,
    *,
    background: np.ndarray | None = None,
) -> dict[str, np.ndarray]:
    """Return the image after each step of :func:`recapture`, by name. The last is its result."""
    steps, _ = _simulate_attack(image, box, species, rng, background)
    return {name: encode_gamma(linear) for name, linear in steps.items()}


def transform_box(box: np.ndarray, transform: np.ndarray) -> np.ndarray:
    """Apply a homography to the edge midpoints of ``box``, so rotation does not enlarge it."""
    left, top, right, bottom = box
    x, y = (left + right) / 2, (top + bottom) / 2
    midpoints = np.array([[[left, y], [x, top], [right, y], [x, bottom]]], float)
    return cv2.perspectiveTransform(midpoints, transform)[0, range(4), [0, 1, 0, 1]]


def _simulate_attack(
    image: np.ndarray,
    box: Sequence[float] | np.ndarray,
    species: str,
    rng: np.random.Generator,
    background: np.ndarray | None,
) -> tuple[dict[str, np.ndarray], np.ndarray]:
    box = np.asarray(box, float)
    background = image if background is None else background
    if species not in _STEPS:
        raise FasbookError(f"Unknown attack species {species!r}: choose from {', '.join(SPECIES)}.")
    if image.dtype != np.uint8 or image.shape[2:] != (3,):
        raise FasbookError(f"image must be uint8 RGB, not {image.dtype} of shape {image.shape}.")
    if (background.dtype, background.shape) != (image.dtype, image.shape):
        raise FasbookError(f"The background must be uint8 of the image's shape, {image.shape}.")
    if box.shape != (4,) or not np.isfinite(box).all() or not (box[:2] < box[2:]).all():
        raise FasbookError(f"box must be (left, top, right, bottom) with an area, not {box}.")

    warped, medium, transformed_box = _apply_perspective(image, box, rng)
    linear = decode_gamma(warped)
    steps = {"perspective": linear}
    for name, step in _STEPS[species].items():
        linear = steps[name] = step(linear, medium, rng)
    steps["border"] = _add_border(linear, medium, decode_gamma(background), species, rng)
    return steps, transformed_box


def _apply_perspective(
    image: np.ndarray, box: np.ndarray, rng: np.random.Generator
) -> tuple[np.ndarray, _Medium, np.ndarray]:
    """Warp ``image`` by a small random translation, rotation and perspective tilt."""
    height, width = image.shape[:2]
    face_width = float(box[2] - box[0])
    center = (box[:2] + box[2:]) / 2
    to_frame = np.array([[face_width, 0, center[0]], [0, face_width, center[1]], [0, 0, 1]])
    pose = np.eye(3)
    pose[:2] = cv2.getRotationMatrix2D((0, 0), rng.uniform(-4, 4), rng.uniform(0.95, 1.05))
    pose[:2, 2] = rng.uniform(-0.04, 0.04, 2)
    # The tilt is limited by the frame's size too, to keep the plane's horizon out of view.
    pose[2, :2] = rng.uniform(-1, 1, 2) * min(0.05, 0.2 * face_width / max(height, width))
    from_medium = to_frame @ pose
    transform = from_medium @ np.linalg.inv(to_frame)
    warped = cv2.warpPerspective(
        image, transform, (width, height), flags=cv2.INTER_CUBIC, borderMode=cv2.BORDER_REFLECT
    )
    rows, columns = np.arange(height, dtype=np.float32)[:, None], np.arange(width, dtype=np.float32)
    x, y, depth = (a * columns + b * rows + c for a, b, c in np.linalg.inv(from_medium).tolist())
    return warped, _Medium(x / depth, y / depth, face_width), transform_box(box, transform)


def _apply_blur(linear: np.ndarray, medium: _Medium, rng: np.random.Generator) -> np.ndarray:
    """Simulate the blur of ink spread, rescaling and defocus."""
    return blur(linear, medium.face_width * draw_log_uniform(0.007, 0.016, rng))


def _apply_print_gamut(linear: np.ndarray, medium: _Medium, rng: np.random.Generator) -> np.ndarray:
    """Simulate reduced saturation, dot gain and a raised black level."""
    mixing = rng.normal(1, 0.05, (3, 1)) * make_saturation_matrix(rng.uniform(0.6, 0.95))
    printed = cv2.transform(linear, mixing).clip(1e-6, 1) ** rng.uniform(0.9, 1.2)
    black, white = draw_log_uniform(0.004, 0.04, rng), rng.uniform(0.8, 1.05)
    return black + (white - black) * printed


def _apply_screen_gamut(
    linear: np.ndarray, medium: _Medium, rng: np.random.Generator
) -> np.ndarray:
    """Simulate a bluer and brighter white point, higher gamma and backlight leakage."""
    blue_shift = rng.uniform(0, 0.16)
    white = np.diag([1 - blue_shift, 1, 1 + blue_shift]) * rng.uniform(0.95, 1.45)
    displayed = cv2.transform(linear, make_saturation_matrix(rng.uniform(0.8, 1.2))).clip(1e-6, 1)
    return cv2.transform(displayed ** rng.uniform(1, 1.25), white) + draw_log_uniform(
        0.001, 0.015, rng
    )


def _compute_lens_mtf(cycles: float, medium: _Medium, rng: np.random.Generator) -> float:
    """Return the lens's modulation transfer at ``cycles`` per face width."""
    sigma = rng.uniform(0.28, 0.45)
    return float(np.exp(-2 * (np.pi * sigma * cycles / medium.face_width) ** 2))


def _generate_grating(
    medium: _Medium, cycles: float, degrees: float, phase: float = 0
) -> np.ndarray:
    """Sample a sinusoid on the medium at each pixel. Above the Nyquist frequency it aliases."""
    angle = np.radians(degrees)
    projection = medium.x * float(np.cos(angle)) + medium.y * float(np.sin(angle))
    return np.cos(2 * np.pi * (cycles * projection + phase))


def _add_halftone(linear: np.ndarray, medium: _Medium, rng: np.random.Generator) -> np.ndarray:
    """Add the first harmonic of each ink's halftone screen, and paper grain."""
    cycles = draw_log_uniform(55, 260, rng)
    # Cyan, magenta and yellow absorb red, green and blue, each at its customary angle.
    dots = cv2.merge(
        [
            _generate_grating(medium, cycles, a) + _generate_grating(medium, cycles, a + 90)
            for a in (15, 75, 0)
        ]
    )
    # Dots show most in the mid tones, and not at all on bare paper or in solid ink.
    depth = 0.8 * _compute_lens_mtf(cycles, medium, rng) * linear * (1 - linear)
    grain = generate_smooth_noise(linear.shape, max(1, medium.face_width / 70), rng) * rng.uniform(
        0.005, 0.04
    )
    return (linear + depth * dots) * (1 + grain[..., None])


def _add_moire(linear: np.ndarray, medium: _Medium, rng: np.random.Generator) -> np.ndarray:
    """Add the aliasing of the screen's subpixel stripes and rows on the sensor grid."""
    cycles = draw_log_uniform(70, 300, rng)
    rows = 0.4 * _generate_grating(medium, cycles, 90)
    stripes = cv2.merge(
        [_generate_grating(medium, cycles, 0, channel / 3) + rows for channel in range(3)]
    )
    # The contrast is capped, because an attacker avoids a visible pixel grid.
    return linear * (1 + min(0.2, _compute_lens_mtf(cycles, medium, rng)) * stripes)


def _add_glare(linear: np.ndarray, medium: _Medium, rng: np.random.Generator) -> np.ndarray:
    """Add a Gaussian specular reflection that is independent of the image content."""
    x, y = rng.uniform(-1, 1, 2).tolist()
    radius_x, radius_y = rng.uniform(0.15, 1.0, 2).tolist()
    spot = np.exp(
        -(((medium.x - x) / radius_x) ** 2 + ((medium.y - y) / radius_y) ** 2).clip(0, 30)
    )
    return linear + cv2.merge([draw_log_uniform(0.01, 0.25, rng) * spot] * 3)


def _add_border(
    linear: np.ndarray,
    medium: _Medium,
    background: np.ndarray,
    species: str,
    rng: np.random.Generator,
) -> np.ndarray:
    """Composite the image, with a white margin or a dark bezel, over ``background``."""
    if rng.random() < 0.35:  # the edges of the medium are outside the frame
        return linear
    half_width, half_height = rng.uniform(0.8, 1.4), rng.uniform(1.0, 1.5)
    edge_distance = np.maximum(np.abs(medium.x) - half_width, np.abs(medium.y) - half_height)
    shade = rng.uniform(0.55, 0.9) if species == "print" else rng.uniform(0.004, 0.03)
    for layer, edge in (np.full_like(linear, shade), 0), (background, rng.uniform(0.04, 0.16)):
        alpha = ((edge_distance - edge) * medium.face_width + 0.5).clip(0, 1)
        linear = cv2.blendLinear(layer, linear, alpha, 1 - alpha)
    return linear


_Step = Callable[[np.ndarray, _Medium, np.random.Generator], np.ndarray]
_STEPS: dict[str, dict[str, _Step]] = {
    "print": {
        "blur": _apply_blur,
        "gamut": _apply_print_gamut,
        "halftone": _add_halftone,
        "glare": _add_glare,
    },
    "replay": {
        "blur": _apply_blur,
        "gamut": _apply_screen_gamut,
        "moire": _add_moire,
        "glare": _add_glare,
    },
}
SPECIES = tuple(_STEPS)
