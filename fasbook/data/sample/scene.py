"""Rendering of a person with a random pose, lighting and background."""

import cv2
import numpy as np

from fasbook.data.sample.optics import blur, decode_gamma, encode_gamma, generate_smooth_noise
from fasbook.data.sample.people import LEFT, RESOLUTION, TOP, Person
from fasbook.data.sample.recapture import transform_box

WIDTH, HEIGHT = 320, 240


def draw_room(rng: np.random.Generator) -> np.ndarray:
    """Return a defocused wall with doors, frames and shelves, as ``uint8`` RGB."""

    def draw_color(low: float, high: float, color_sigma: float) -> list[float]:
        return (rng.uniform(low, high) * rng.normal(1, color_sigma, 3)).tolist()

    room = np.empty((HEIGHT, WIDTH, 3), np.uint8)
    cv2.rectangle(room, (0, 0, WIDTH, HEIGHT), draw_color(110, 220, 0.05), cv2.FILLED)
    # Rectangles put straight edges near bona fide faces too, so edges do not imply an attack.
    for _ in range(rng.integers(1, 5)):
        outline = rng.integers((-40, -40, 40, 50), (WIDTH, HEIGHT // 2, 130, 260)).tolist()
        cv2.rectangle(room, outline, draw_color(70, 240, 0.1), cv2.FILLED)
        cv2.rectangle(room, outline, draw_color(30, 240, 0.04), int(rng.integers(2, 7)))
    for _ in range(rng.integers(3)):
        left, shelf = rng.integers((-60, 50), (WIDTH, HEIGHT)).tolist()
        for book in range(left, left + 112, 8):
            book_height = int(rng.integers(22, 38))
            cv2.rectangle(
                room,
                (book, shelf - book_height, 7, book_height),
                draw_color(50, 180, 0.2),
                cv2.FILLED,
            )
        cv2.rectangle(room, (left - 5, shelf, 122, 5), draw_color(50, 200, 0.05), cv2.FILLED)
    shade = (
        1
        + 0.12 * generate_smooth_noise(room.shape, 220, rng)
        + rng.uniform(0, 0.06) * generate_smooth_noise(room.shape, 3, rng)
    )
    return encode_gamma(blur(decode_gamma(room) * cv2.merge([shade] * 3), rng.uniform(0.7, 2.5)))


def draw_scene(person: Person, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """Return ``person`` in a random room, pose and lighting as uint8 RGB, and the face box."""
    scale = rng.uniform(48, 60) / RESOLUTION
    eyes = (-LEFT * RESOLUTION, -TOP * RESOLUTION)
    placement = np.eye(3)
    placement[:2] = cv2.getRotationMatrix2D(eyes, rng.normal(0, 3), scale)
    placement[:2, 2] += np.add((WIDTH / 2, 0.43 * HEIGHT), rng.uniform(-1, 1, 2) * (28, 9)) - eyes
    rows, columns = np.arange(HEIGHT, dtype=np.float32)[:, None], np.arange(WIDTH, dtype=np.float32)
    x, y = (a * columns + b * rows + c for a, b, c in np.linalg.inv(placement)[:2].tolist())

    def remap_layer(layer: np.ndarray, x: np.ndarray, y: np.ndarray) -> np.ndarray:
        return cv2.remap(layer, x, y, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)

    # A small head rotation displaces each point in proportion to its depth.
    parallax = RESOLUTION * (remap_layer(person.depth, x, y) - 0.3)
    x, y = x + rng.uniform(-0.16, 0.16) * parallax, y + rng.uniform(-0.08, 0.08) * parallax
    foreground, opacity = (
        remap_layer(_render_shading(person, rng), x, y),
        remap_layer(person.opacity, x, y),
    )
    linear = cv2.blendLinear(foreground, decode_gamma(draw_room(rng)), opacity, 1 - opacity)
    warmth = rng.uniform(-0.1, 0.14)
    lamp = np.diag([1 + warmth, 1, 1 - warmth]) * rng.uniform(0.7, 1.15)
    box = (person.box - (LEFT, TOP, LEFT, TOP)) * RESOLUTION
    return encode_gamma(cv2.transform(linear, lamp)), transform_box(box, placement)


def _render_shading(person: Person, rng: np.random.Generator) -> np.ndarray:
    """Apply Blinn-Phong shading with ambient light and one directional source."""

    def compute_cosines(direction: np.ndarray) -> np.ndarray:
        return cv2.transform(person.normals, direction[None] / np.linalg.norm(direction))

    lamp = np.array([rng.uniform(-0.8, 0.8), rng.uniform(-0.7, -0.1), 1])
    ambient = rng.uniform(0.2, 0.5)
    diffuse = ambient + (1.15 - ambient) * compute_cosines(lamp).clip(0)
    halfway = lamp / np.linalg.norm(lamp) + (0, 0, 1)
    specular = rng.uniform(0.02, 0.08) * person.gloss * np.exp(35 * (compute_cosines(halfway) - 1))
    return person.albedo * cv2.merge([diffuse] * 3) + cv2.merge([specular] * 3)


def apply_camera_shake(
    scene: np.ndarray, box: np.ndarray, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Return ``scene`` and ``box`` after a small random rotation and translation."""
    motion = np.eye(3)
    motion[:2] = cv2.getRotationMatrix2D((WIDTH / 2, HEIGHT / 2), rng.normal(0, 1), 1.03)
    motion[:2, 2] += rng.uniform(-3, 3, 2)
    warped = cv2.warpAffine(
        scene, motion[:2], (WIDTH, HEIGHT), flags=cv2.INTER_CUBIC, borderMode=cv2.BORDER_REPLICATE
    )
    return warped, transform_box(box, motion)
