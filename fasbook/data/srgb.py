"""Conversion of HDR and wide-gamut pixels to sRGB."""

from functools import cache, lru_cache
from io import BytesIO
from typing import Any

import cv2
import numpy as np
from PIL import Image

_PQ, _HLG = 16, 18  # transfer characteristics in ITU-T H.273
# From linear RGB to linear sRGB, by H.273 color primaries: BT.2020 and Display P3.
_GAMUT_MATRICES = {
    9: ((1.6605, -0.5876, -0.0728), (-0.1246, 1.1329, -0.0083), (-0.0182, -0.1006, 1.1187)),
    12: ((1.2249, -0.2249, 0.0), (-0.0421, 1.0421, 0.0), (-0.0196, -0.0786, 1.0982)),
}
_LINEAR_WHITE = 2**13  # leaves headroom in uint16 until the gamut is converted


def needs_conversion(primaries: int, transfer: int) -> bool:
    """Return whether these H.273 code points denote HDR or a wide gamut."""
    return primaries in _GAMUT_MATRICES or transfer in (_PQ, _HLG)


def convert_to_srgb(pixels: np.ndarray, primaries: int, transfer: int) -> np.ndarray:
    """Convert uint8 or uint16 RGB with these H.273 code points to uint8 sRGB.

    HDR reference white (ITU-R BT.2408: 203 cd/m² in PQ, 75% in HLG) becomes sRGB white, and
    brighter values clip. FFmpeg's own mapping takes seconds to initialize for each video.
    """
    decoding_table, encoding_table = _build_tables(transfer, np.iinfo(pixels.dtype).max)
    matrix = np.array(_GAMUT_MATRICES.get(primaries, np.eye(3)))
    linear: np.ndarray = cv2.transform(decoding_table.take(pixels), matrix)
    return encoding_table.take(linear)


@cache
def _build_tables(transfer: int, max_value: int) -> tuple[np.ndarray, np.ndarray]:
    """Return lookup tables from code values to linear uint16, and from that to sRGB."""
    x = np.linspace(0, 1, max_value + 1)
    if transfer == _PQ:
        power = x ** (1 / 78.84375)
        linear = ((power - 0.8359375).clip(0) / (18.8515625 - 18.6875 * power)) ** 6.277395 / 0.0203
    elif transfer == _HLG:  # scene light
        upper = (np.exp((x - 0.55991073) / 0.17883277) + 0.28466892) / 12
        linear = np.where(x <= 0.5, x**2 / 3, upper) / 0.26496
    else:
        linear = np.where(x <= 0.04045, x / 12.92, ((x + 0.055) / 1.055) ** 2.4)
    y = (np.arange(2**16) / _LINEAR_WHITE).clip(max=1)
    encoded = np.where(y <= 0.0031308, 12.92 * y, 1.055 * y ** (1 / 2.4) - 0.055)
    linear = (linear * _LINEAR_WHITE).round().clip(max=2**16 - 1)
    return linear.astype(np.uint16), (255 * encoded).round().astype(np.uint8)


@lru_cache(16)
def build_icc_transform(profile: bytes, mode: str) -> Any:
    """Return a Pillow transform to sRGB, or ``None`` if ``profile`` is invalid or is sRGB."""
    from PIL import ImageCms

    try:
        srgb = ImageCms.createProfile("sRGB")
        transform = ImageCms.buildTransform(BytesIO(profile), srgb, mode, "RGB")
    except ImageCms.PyCMSError:
        return None
    grid = Image.fromarray(np.mgrid[:256:51, :256:51, :256:51].T.reshape(6, -1, 3).astype(np.uint8))
    errors = np.asarray(transform.apply(grid.convert(mode)), dtype=int) - np.asarray(grid)
    return transform if np.abs(errors).max() > 3 else None
