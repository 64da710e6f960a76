"""Procedural heads and shoulders, as albedo, depth and opacity maps.

Lengths are in half face widths. The origin is between the eyes, and y points down.
"""

from dataclasses import dataclass

import cv2
import numpy as np

from fasbook.data.sample.optics import GAMMA, blur, generate_smooth_noise

RESOLUTION = 64  # pixels per unit
LEFT, TOP, RIGHT, BOTTOM = -2.5, -1.875, 2.5, 2.875

# From dark to pale.
_SKIN = [(88, 58, 44), (132, 88, 64), (182, 132, 100), (214, 168, 138), (234, 196, 176)]
_HAIR = [(30, 26, 26), (52, 38, 30), (150, 146, 144), (96, 66, 44), (140, 78, 44), (188, 154, 102)]
_IRISES = [(48, 30, 22), (80, 50, 30), (60, 40, 28), (104, 84, 48), (84, 104, 80), (88, 116, 142)]

_Color = tuple[float, float, float] | np.ndarray


@dataclass(frozen=True)
class Person:
    """Maps of one person, ``float32``, at ``RESOLUTION`` pixels per unit from ``LEFT``, ``TOP``."""

    albedo: np.ndarray  # (height, width, 3), the diffuse reflectance
    normals: np.ndarray  # (height, width, 3)
    depth: np.ndarray  # increases towards the camera
    gloss: np.ndarray
    opacity: np.ndarray
    box: np.ndarray  # the face's left, top, right and bottom, in units


class _Canvas:
    def __init__(self, rng: np.random.Generator) -> None:
        self.rng = rng
        self.x = np.arange(LEFT, RIGHT, 1 / RESOLUTION, dtype=np.float32)[None, :]
        self.y = np.arange(TOP, BOTTOM, 1 / RESOLUTION, dtype=np.float32)[:, None]
        self.abs_x = np.abs(self.x)  # gives left-right symmetric shapes
        self.shape = (self.y.size, self.x.size)
        self.color = np.zeros((3, *self.shape), np.float32)
        self.depth, self.gloss, self.opacity = np.zeros((3, *self.shape), np.float32)

    def make_blob(self, x: float, y: float, width: float, height: float) -> np.ndarray:
        """Return a 2-D Gaussian at (``x``, ``y``), mirrored about the vertical axis."""
        return _gaussian((self.abs_x - x) / width) * _gaussian((self.y - y) / height)

    def make_noise(self, size: float) -> np.ndarray:
        return generate_smooth_noise(self.shape, size * RESOLUTION, self.rng)

    def blend_color(self, alpha: np.ndarray, color: _Color, gloss: float | None = None) -> None:
        """Alpha-blend ``color``, of shape (3,) or (3, height, width)."""
        color = np.asarray(color, np.float32)
        self.color += alpha * ((color if color.ndim == 3 else color[:, None, None]) - self.color)
        if gloss is not None:
            self.gloss += alpha * (gloss - self.gloss)

    def add_layer(self, alpha: np.ndarray, color: _Color, gloss: float, depth: np.ndarray) -> None:
        """Composite an opaque layer over the canvas."""
        shadow = blur(np.roll(alpha, RESOLUTION // 12, axis=0), RESOLUTION / 14)
        self.color *= 1 - 0.3 * shadow
        self.opacity += alpha * (1 - self.opacity)
        # Over transparent pixels, the edge keeps the layer's color and only opacity decreases.
        blend_weight = alpha / np.maximum(self.opacity, 1e-6)
        self.blend_color(blend_weight, color, gloss)
        self.depth += blend_weight * (depth - self.depth)


def _gaussian(distance: np.ndarray) -> np.ndarray:
    return np.exp(-np.minimum(distance**2, 20))


def _ramp(distance: np.ndarray, edge_width: float = 0.02) -> np.ndarray:
    """Return 1 for positive ``distance`` and 0 for negative, with a ramp of ``edge_width``."""
    return (distance / edge_width + 0.5).clip(0, 1)


def _compute_dome(radius: np.ndarray) -> np.ndarray:
    return np.sqrt(1.06 - np.minimum(radius, 1) ** 2)


def _scale_color(color: _Color, shade: np.ndarray) -> np.ndarray:
    return np.asarray(color, np.float32)[:, None, None] * shade


def draw_person(rng: np.random.Generator) -> Person:
    """Generate a person with random features."""
    canvas = _Canvas(rng)
    tone = rng.random()
    stops = np.linspace(0, 1, len(_SKIN))
    skin = np.array([np.interp(tone, stops, channel) for channel in np.transpose(_SKIN)])
    skin *= rng.normal(1, 0.015, 3)
    color_count = 2 + round(4 * tone**2)  # fair hair and eyes go with pale skin
    hair = np.array(_HAIR[rng.integers(color_count)], float)
    iris = np.array(_IRISES[rng.integers(color_count)], float)
    has_long_hair = rng.random() < 0.45
    chin = rng.uniform(1.42, 1.62)
    eye_x = rng.uniform(0.41, 0.47)

    strands = _generate_strands(canvas, hair)
    volume = rng.uniform(0.08, 0.24)
    if has_long_hair:
        _draw_long_hair(canvas, strands, volume)
    _draw_body(canvas, skin)
    head = _draw_head(canvas, skin, chin)
    _draw_nose(canvas, skin, 0.39 * chin)
    if not has_long_hair and rng.random() < 0.45:
        _draw_beard(canvas, hair, head, chin)
    _draw_mouth(canvas, skin, 0.61 * chin)
    _draw_eyes(canvas, skin, iris, eye_x)
    _draw_brows(canvas, hair, eye_x)
    if rng.random() < 0.25:
        _draw_glasses(canvas, eye_x)
    if has_long_hair or rng.random() < 0.9:
        _draw_hair(canvas, strands, volume, has_long_hair)

    pores = canvas.make_noise(0.025) * rng.uniform(0.0005, 0.0016)
    gradient_y, gradient_x = np.gradient(blur(canvas.depth, 1) + pores, 1 / RESOLUTION)
    length = np.sqrt(gradient_x**2 + gradient_y**2 + 1)
    return Person(
        albedo=cv2.merge(list((canvas.color / 255).clip(1e-3, 1) ** GAMMA)),
        normals=cv2.merge([-gradient_x / length, -gradient_y / length, 1 / length]),
        depth=blur(canvas.depth, 6),
        gloss=canvas.gloss,
        opacity=canvas.opacity,
        box=np.array([-0.94, -0.99, 0.94, chin - 0.04]),
    )


def _draw_body(canvas: _Canvas, skin: np.ndarray) -> None:
    abs_x, y, rng = canvas.abs_x, canvas.y, canvas.rng
    neck = rng.uniform(0.56, 0.7) + 0.9 * (y - 1.45).clip(0) ** 2
    alpha = _ramp(np.minimum(neck, 1.2) - abs_x) * _ramp(y - 0.5)
    canvas.add_layer(
        alpha,
        _scale_color(skin, 0.9 + 0.015 * canvas.make_noise(0.05)),
        0.3,
        0.4 * _compute_dome(abs_x / neck) - 0.3,
    )

    shoulders = 1.45 + 0.36 * abs_x + 0.9 * (abs_x - rng.uniform(1.3, 1.6)).clip(0) ** 3 * 2
    collar = np.hypot(abs_x / 0.74, (y - 1.55) / rng.uniform(0.5, 0.9)) - 1
    weave = 1 + 0.03 * canvas.make_noise(0.025) + 0.12 * _ramp(0.12 - collar)
    if rng.random() < 0.3:
        weave *= 1 - 0.3 * _ramp(np.sin(y * rng.uniform(20, 40) + abs_x**2), 0.5)
    cloth = rng.uniform(45, 180) * rng.uniform(0.6, 1.25, 3)
    folds = 0.3 * np.tanh(2 * (y - shoulders)) + 0.02 * canvas.make_noise(0.35)
    canvas.add_layer(_ramp(y - shoulders) * _ramp(collar), _scale_color(cloth, weave), 0, folds)


def _draw_head(canvas: _Canvas, skin: np.ndarray, chin: float) -> np.ndarray:
    abs_x, y, rng, make_blob = canvas.abs_x, canvas.y, canvas.rng, canvas.make_blob
    ear = np.hypot((abs_x - 1 + 0.14 * (y - 0.22)) / rng.uniform(0.12, 0.17), (y - 0.22) / 0.32)
    ear_color = _scale_color(
        skin * (1, 0.93, 0.92), 0.97 - 0.25 * make_blob(1.02, 0.22, 0.06, 0.17)
    )
    canvas.add_layer(
        _ramp(1 - ear, 0.12), ear_color, 0.3, 0.15 + 0.04 * _gaussian((ear - 0.8) / 0.25)
    )

    # A superellipse that narrows towards the chin; its exponent makes the jaw round or square.
    height = np.where(y < 0, -y / 1.36, y / chin)
    taper = 1 - rng.uniform(0.1, 0.24) * (y / chin).clip(0) ** 2
    jaw = rng.uniform(2.15, 2.65)
    radius = ((abs_x / taper) ** jaw + height**jaw) ** (1 / jaw)
    head = _ramp(1 - radius)
    depth = (
        0.8 * _compute_dome(radius)
        + 0.04 * make_blob(0.35, -0.28, 0.4, 0.14)  # brow ridge
        - rng.uniform(0.07, 0.12) * make_blob(0.38, -0.02, 0.27, 0.18)  # eye sockets
        + rng.uniform(0.03, 0.07) * make_blob(0.55, 0.42, 0.28, 0.26)  # cheekbones
        + 0.06 * make_blob(0, 0.58 * chin, 0.4, 0.25)  # teeth
        + 0.08 * make_blob(0, 0.87 * chin, 0.3, 0.16)  # chin
    )
    blotches = 0.012 * canvas.make_noise(0.2) + rng.uniform(0.008, 0.025) * canvas.make_noise(0.03)
    canvas.add_layer(head, _scale_color(skin, 1 + blotches), rng.uniform(0.5, 1.2), depth)
    canvas.blend_color(
        rng.uniform(0.2, 0.7) * make_blob(0.55, 0.48, 0.28, 0.25), skin * (1, 0.85, 0.85)
    )
    freckles = _ramp(canvas.make_noise(0.035) - rng.uniform(1.6, 3.2), 0.8)
    canvas.blend_color(
        0.6 * freckles * make_blob(0.3, 0.3, 0.5, 0.7) * head, skin * (0.72, 0.62, 0.55)
    )
    return head


def _draw_nose(canvas: _Canvas, skin: np.ndarray, tip: float) -> None:
    abs_x, y, rng, make_blob = canvas.abs_x, canvas.y, canvas.rng, canvas.make_blob
    width = rng.uniform(0.15, 0.21)
    profile = np.interp(y, [-0.2, tip - 0.1, tip - 0.03, tip + 0.1], [0, 1, 1, 0]).astype(
        np.float32
    )
    canvas.depth += rng.uniform(0.14, 0.2) * profile * _gaussian(abs_x / (0.11 + 0.04 * y.clip(0)))
    canvas.depth += 0.06 * make_blob(width, tip - 0.02, 0.07, 0.08)
    canvas.blend_color(
        0.45 * make_blob(0, tip + 0.07, 1.3 * width, 0.05), skin * (0.68, 0.58, 0.56)
    )
    canvas.blend_color(
        0.9 * make_blob(0.62 * width, tip + 0.04, 0.055, 0.028), skin * (0.3, 0.2, 0.2)
    )
    # The folds that run from the nose past the corners of the mouth.
    fold = _gaussian((abs_x - width - 0.12 - 0.55 * (y - tip)) / 0.05) * _gaussian(
        (y - tip - 0.15) / 0.2
    )
    canvas.depth -= rng.uniform(0.004, 0.018) * fold


def _draw_mouth(canvas: _Canvas, skin: np.ndarray, level: float) -> None:
    abs_x, y, rng = canvas.abs_x, canvas.y, canvas.rng
    relative_x = abs_x / rng.uniform(0.33, 0.42)
    below = y - level + rng.uniform(0, 0.07) * relative_x**2
    fullness = rng.uniform(0.075, 0.13) * (1 - relative_x**2)
    upper = 0.75 * fullness - 0.02 * _gaussian(abs_x / 0.05)
    lips = _ramp(below + upper, 0.03) * _ramp(fullness - below, 0.035) * _ramp(1 - relative_x, 0.1)
    color = skin * (0.9, 0.66, 0.7) * (1, *[rng.uniform(0.85, 1.1)] * 2)
    canvas.blend_color(
        lips, _scale_color(color, 0.84 + 0.16 * _ramp(below) + 0.03 * canvas.make_noise(0.03))
    )
    canvas.depth += 0.025 * blur(lips, 2) - 0.02 * canvas.make_blob(0, level + 0.2, 0.25, 0.07)
    canvas.blend_color(
        0.85 * _gaussian(below / 0.016) * _ramp(1.04 - relative_x, 0.15), color * 0.3
    )


def _draw_eyes(canvas: _Canvas, skin: np.ndarray, iris: np.ndarray, eye_x: float) -> None:
    abs_x, y, rng = canvas.abs_x, canvas.y, canvas.rng
    relative_x = (abs_x - eye_x) / rng.uniform(0.18, 0.21)
    level = y + rng.uniform(0, 0.02) * relative_x
    opening = rng.uniform(0.065, 0.09) * (1 - relative_x**2)
    eye = _ramp(level + opening) * _ramp(0.7 * opening - level)
    canvas.blend_color(
        0.55 * canvas.make_blob(eye_x - 0.03, -0.01, 0.27, 0.17), skin * (0.7, 0.63, 0.64)
    )
    crease = _gaussian((level + 0.9 * opening + 0.055) / 0.014) * _ramp(
        1.1 - np.abs(relative_x), 0.4
    )
    canvas.blend_color(rng.uniform(0.2, 0.6) * crease, skin * 0.5)
    canvas.blend_color(eye, _scale_color((214, 205, 200), 1 - 0.3 * relative_x.clip(-1, 1) ** 2))
    radius = np.hypot(abs_x - eye_x + 0.005, y + 0.012)
    canvas.blend_color(
        eye * _ramp(0.088 - radius), _scale_color(iris, 1.1 - 0.5 * _ramp(radius - 0.07))
    )
    canvas.blend_color(eye * _ramp(0.036 - radius), (14, 12, 12))
    lashes = _gaussian((level + opening) / 0.021) * _ramp(1.1 - np.abs(relative_x), 0.2)
    canvas.blend_color(0.92 * lashes, (26, 20, 18))
    glint = _gaussian((np.abs(canvas.x + 0.028) - eye_x) / 0.016) * _gaussian((y + 0.03) / 0.016)
    canvas.blend_color(0.85 * glint, (255, 255, 255))


def _draw_brows(canvas: _Canvas, hair: np.ndarray, eye_x: float) -> None:
    rng = canvas.rng
    relative_x = (canvas.abs_x - eye_x - 0.02) / 0.29
    arch = -rng.uniform(0.25, 0.32) + rng.uniform(0.03, 0.07) * (relative_x - 0.15) ** 2
    thickness = rng.uniform(0.028, 0.052) * (1 - 0.4 * relative_x.clip(-1, 1))
    brow = _ramp(thickness - np.abs(canvas.y - arch), 0.04) * _ramp(1 - np.abs(relative_x), 0.3)
    canvas.blend_color(
        brow * (0.8 + 0.15 * canvas.make_noise(0.02)).clip(0, 1), np.minimum(0.7 * hair, 80), 0.1
    )


def _draw_beard(canvas: _Canvas, hair: np.ndarray, head: np.ndarray, chin: float) -> None:
    line = 0.47 * chin + 0.1 * _gaussian((canvas.abs_x - 0.5) / 0.2) - 0.55 * canvas.abs_x**4
    alpha = head * _ramp(canvas.y - line, 0.16) * (1 - canvas.make_blob(0, 0.68 * chin, 0.3, 0.12))
    density = (canvas.rng.uniform(0.25, 0.8) + 0.16 * canvas.make_noise(0.02)).clip(0, 1)
    canvas.blend_color(alpha * density, 0.85 * hair, 0)


def _draw_glasses(canvas: _Canvas, eye_x: float) -> None:
    abs_x, y, rng = canvas.abs_x, canvas.y, canvas.rng
    squareness, thickness = rng.uniform(2.2, 4), rng.uniform(0.04, 0.09)
    lens = (
        np.abs((abs_x - eye_x - 0.02) / 0.34) ** squareness
        + np.abs((y - 0.03) / 0.24) ** squareness
    )
    lens = lens ** (1 / squareness)
    rims = _ramp(thickness - np.abs(lens - 1), 0.07)
    bars = _ramp(0.018 - np.abs(y + 0.06)) * _ramp(lens - 1) * _ramp(1.02 - abs_x)
    canvas.blend_color(np.maximum(rims, bars), rng.uniform(20, 70) * rng.uniform(0.8, 1.3, 3), 1)


def _generate_strands(canvas: _Canvas, hair: np.ndarray) -> np.ndarray:
    """Return a hair color map whose strands radiate from a parting."""
    rng = canvas.rng
    from_parting = canvas.x - rng.uniform(-0.4, 0.4)
    angle = np.arctan2(from_parting, 0.25 + 1.3 * np.tanh((canvas.y + 1.7) / 1.3))
    angle += rng.uniform(0.002, 0.025) * canvas.make_noise(rng.uniform(0.1, 0.3))
    angles = np.linspace(-1.7, 1.7, 400)
    fine, locks = rng.standard_normal(400), rng.standard_normal(50).repeat(8)
    shade = np.interp(angle, angles, 0.13 * fine + 0.08 * locks).astype(np.float32)
    return _scale_color(hair, 1 + shade + 0.04 * canvas.make_noise(0.25))


def _draw_long_hair(canvas: _Canvas, strands: np.ndarray, volume: float) -> None:
    radius = np.hypot(canvas.abs_x / (1.06 + volume), canvas.y.clip(None, 0) / (1.36 + volume))
    ends = canvas.rng.uniform(1.3, 2.4) - 0.2 * canvas.abs_x**4 + 0.04 * canvas.make_noise(0.05)
    alpha = _ramp(1 - radius + 0.015 * canvas.make_noise(0.3), 0.04) * _ramp(ends - canvas.y, 0.15)
    canvas.add_layer(
        alpha, strands * (0.4 + 0.6 * radius.clip(0, 1) ** 2), 0.2, 0.3 * _compute_dome(radius)
    )


def _draw_hair(canvas: _Canvas, strands: np.ndarray, volume: float, has_long_hair: bool) -> None:
    x, abs_x, y, rng = canvas.x, canvas.abs_x, canvas.y, canvas.rng
    radius = np.hypot(
        abs_x / (1 + (1 if has_long_hair else 0.6) * volume), (y + 0.2) / (1.2 + volume)
    )
    edge_noise = canvas.make_noise(0.04)
    outline = _ramp(1 - radius + 0.007 * edge_noise + 0.012 * canvas.make_noise(0.3), 0.04)
    hairline = -rng.uniform(0.78, 1.02) + rng.uniform(-0.18, 0.18) * x * (1 - abs_x.clip(0, 1))
    hairline = hairline + (0.35 * abs_x**1.5 + 1.1 * abs_x**8 if has_long_hair else 1.1 * abs_x**8)
    alpha = outline * _ramp(hairline - y + 0.015 * edge_noise, 0.08)
    if not has_long_hair:
        alpha *= _ramp(0.02 - y, 0.15)
    # Long hair fades into the layer behind the head.
    fade = _ramp(0.5 - y, 0.8) if has_long_hair else 1
    canvas.add_layer(
        alpha * fade, strands, 0.25, np.maximum(canvas.depth, 0.72 * _compute_dome(radius) * fade)
    )
