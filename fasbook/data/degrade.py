"""Image degradations that a camera or a network link causes."""

import zlib
from dataclasses import dataclass

import cv2
import numpy as np


@dataclass(frozen=True)
class Degradation:
    """A callable that degrades a uint8 RGB frame of shape (height, width, 3).

    Parameters
    ----------
    kind : {"noise", "blur", "jpeg", "gain"}
    amount : float
        Respectively σ in gray levels, σ in pixels, the quality from 1 to 100, or a factor.
    """

    kind: str
    amount: float

    def __str__(self) -> str:
        return f"{self.kind}={self.amount:g}"

    def __call__(self, frame: np.ndarray) -> np.ndarray:
        """Return a degraded copy of ``frame``, whose content seeds the noise."""
        match self.kind:
            case "noise":
                rng = np.random.default_rng(zlib.crc32(frame.tobytes()))
                noise = self.amount * rng.standard_normal(frame.shape, dtype=np.float32)
                return cv2.add(frame, noise, dtype=cv2.CV_8U)
            case "blur":
                return cv2.GaussianBlur(frame, (0, 0), self.amount)
            case "gain":
                return cv2.convertScaleAbs(frame, alpha=self.amount)
            case "jpeg":
                quality = [cv2.IMWRITE_JPEG_QUALITY, round(self.amount)]
                _, encoded = cv2.imencode(".jpg", frame[..., ::-1], quality)
                return np.asarray(cv2.imdecode(encoded, cv2.IMREAD_COLOR_RGB))
        raise ValueError(f"Unknown degradation {self.kind!r}. Use noise, blur, gain or jpeg.")


CONTROLS = (
    Degradation("noise", 4),
    Degradation("jpeg", 60),
    Degradation("blur", 1.5),
    Degradation("gain", 0.5),
)
