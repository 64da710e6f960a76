"""A camera: lens, color response, sensor noise, sharpening and JPEG, in that order."""

from dataclasses import dataclass

import cv2
import numpy as np

from fasbook.data.sample.optics import blur, decode_gamma, encode_gamma, make_saturation_matrix


@dataclass(frozen=True)
class Camera:
    """A simulated camera. Focus, exposure, white balance and noise vary from shot to shot.

    Attributes
    ----------
    blur_sigma
        The lens's typical Gaussian blur, in pixels.
    gains, saturation
        The color response: red, green and blue gains, and a factor on saturation.
    noise
        The typical standard deviation of photon noise at full white, which is 1.
    sharpening
        The amount of unsharp masking.
    quality
        JPEG quality, from 1 to 100.
    """

    blur_sigma: float
    gains: tuple[float, float, float]
    saturation: float
    noise: float
    sharpening: float
    quality: int

    def render_image(self, scene: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """Return the uncompressed image of ``scene``. Both are uint8 RGB, (height, width, 3)."""
        linear = blur(decode_gamma(scene), self.blur_sigma * rng.uniform(0.75, 1.3))
        gains = np.multiply(self.gains, rng.normal(1, 0.02, 3)) * rng.uniform(0.9, 1.1)
        linear = cv2.transform(linear, gains[:, None] * make_saturation_matrix(self.saturation))
        # The variance is shot noise, proportional to intensity, plus constant read noise.
        noise_sigma = np.sqrt(linear.clip(0) + 0.01) * (self.noise * rng.uniform(0.7, 1.4))
        pixels = encode_gamma(linear + noise_sigma * rng.standard_normal(linear.shape, np.float32))
        return cv2.addWeighted(pixels, 1 + self.sharpening, blur(pixels, 1), -self.sharpening, 0)

    def encode_jpeg(self, scene: np.ndarray, rng: np.random.Generator) -> bytes:
        """Return `render_image` encoded as JPEG."""
        image = cv2.cvtColor(self.render_image(scene, rng), cv2.COLOR_RGB2BGR)
        return cv2.imencode(".jpg", image, [cv2.IMWRITE_JPEG_QUALITY, self.quality])[1].tobytes()

    def capture(self, scene: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """Return `encode_jpeg` decoded, as ``uint8`` RGB of the scene's shape."""
        image = cv2.imdecode(
            np.frombuffer(self.encode_jpeg(scene, rng), np.uint8), cv2.IMREAD_COLOR_RGB
        )
        assert image is not None
        return image


CAMERAS = {
    "phone": Camera(
        blur_sigma=0.45,
        gains=(1.05, 1, 0.93),
        saturation=1.12,
        noise=0.004,
        sharpening=0.5,
        quality=95,
    ),
    "laptop": Camera(
        blur_sigma=0.55,
        gains=(0.93, 1, 1.1),
        saturation=0.95,
        noise=0.007,
        sharpening=0.3,
        quality=91,
    ),
    "webcam": Camera(
        blur_sigma=0.65,
        gains=(0.98, 1.04, 0.92),
        saturation=0.85,
        noise=0.005,
        sharpening=0.1,
        quality=86,
    ),
}
