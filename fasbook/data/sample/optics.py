"""Operations on linear ``float32`` RGB, in which blur, noise and reflections are additive."""

import cv2
import numpy as np

GAMMA = 2.2
LUMINANCE = np.array([0.2126, 0.7152, 0.0722])


def decode_gamma(pixels: np.ndarray) -> np.ndarray:
    """Convert ``uint8`` pixel values to linear RGB, from 0 to 1."""
    return cv2.LUT(pixels, np.linspace(0, 1, 256, dtype=np.float32) ** GAMMA)


def encode_gamma(linear: np.ndarray) -> np.ndarray:
    """Convert linear RGB to ``uint8`` pixel values, clipping what is out of range."""
    return cv2.convertScaleAbs(linear.clip(1e-9, 1) ** (1 / GAMMA), alpha=255)


def blur(image: np.ndarray, sigma: float) -> np.ndarray:
    """Apply a Gaussian blur of ``sigma`` pixels."""
    return cv2.GaussianBlur(image, (0, 0), sigma)


def generate_smooth_noise(
    shape: tuple[int, ...], size: float, rng: np.random.Generator
) -> np.ndarray:
    """Return noise of about unit variance, with a correlation length of ``size`` pixels."""
    height, width = shape[:2]
    coarse = rng.standard_normal((int(height / size) + 2, int(width / size) + 2), np.float32)
    return cv2.resize(coarse, (width, height), interpolation=cv2.INTER_CUBIC)


def make_saturation_matrix(saturation: float) -> np.ndarray:
    """Return the 3 × 3 color matrix that scales saturation and keeps luminance."""
    return saturation * np.eye(3) + (1 - saturation) * LUMINANCE


def draw_log_uniform(low: float, high: float, rng: np.random.Generator) -> float:
    """Sample the log-uniform distribution from ``low`` to ``high``."""
    return low * (high / low) ** rng.random()
