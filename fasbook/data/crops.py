"""The configuration that turns a frame into a model's input."""

from dataclasses import dataclass

import numpy as np

from fasbook._utils.validation import FasbookError, validate_choice
from fasbook.data import face_detection
from fasbook.data.face_detection import Box, Face, resize_image

FACE_DETECTOR_NAMES = (*face_detection.FACE_DETECTORS, "given", "frame")


@dataclass(frozen=True)
class CropConfig:
    """How faces are detected and cropped.

    Parameters
    ----------
    face_detector : str
        ``"mtcnn"``, ``"viola-jones"``, ``"given"`` for the boxes in the manifest (MTCNN where a
        frame has none), or ``"frame"`` for the whole frame.
    size : int
        The side of each square view, in pixels.
    scales : tuple of float
        For each view, its side as a multiple of the face box's longer side. The views are
        concatenated horizontally. A square that exceeds the frame is shifted and shrunk to fit,
        because padding would reveal the position of the face.
    detail_view : bool
        Append a view at scale 1 that covers at most ``size`` pixels, so it is never downsampled.
    exhaustive_search : bool
        The search of format-1 models: one face per frame, with no minimum confidence or size, and
        no replacement of video frames that have no face.
    full_resolution : bool
        Search each frame at its own resolution first, as FASS does, instead of downsampling it.

    Examples
    --------
    >>> from skimage.data import astronaut
    >>> crop, frame = CropConfig("mtcnn", 128, (1.0, 2.0)), astronaut()
    >>> (face,) = crop.detect_faces(frame)
    >>> crop.extract_crop(frame, face).shape
    (128, 256, 3)
    """

    face_detector: str
    size: int
    scales: tuple[float, ...] = (1.0,)
    detail_view: bool = False
    exhaustive_search: bool = False
    full_resolution: bool = False

    def __post_init__(self) -> None:
        object.__setattr__(self, "scales", tuple(float(scale) for scale in self.scales))
        validate_choice("face detector", self.face_detector, FACE_DETECTOR_NAMES)
        if not 16 <= self.size <= 1024:
            raise FasbookError(f"The crop size must be from 16 to 1024 pixels, not {self.size}.")
        if not 1 <= len(self.scales) <= 8:
            raise FasbookError(f"A crop takes 1 to 8 scales (margins), not {len(self.scales)}.")
        if not all(0.25 <= scale <= 10 for scale in self.scales):
            raise FasbookError(
                f"Each crop scale (margin) must be from 0.25 to 10, not {self.scales}. "
                "It multiplies the face box, so 1 is a tight crop."
            )

    def __str__(self) -> str:
        if self.face_detector == "frame":
            return f"whole frame, {self.size} px"
        views = [f"{scale:g}×" for scale in self.scales] + ["pixel detail"] * self.detail_view
        return f"{self.face_detector} box at {' and '.join(views)}, {self.size} px"

    @property
    def shape(self) -> tuple[int, int, int]:
        """The shape of one crop: height, width and channels."""
        return self.size, self.size * (len(self.scales) + self.detail_view), 3

    def detect_faces(self, frame: np.ndarray, box: Box | None = None) -> list[Face]:
        """Return the largest face, then every face at least half as wide.

        ``frame`` is uint8 RGB of shape (height, width, 3). ``box`` is its annotation, which only
        ``face_detector="given"`` uses.
        """
        if self.face_detector == "frame":
            return [Face((0, 0, frame.shape[1], frame.shape[0]))]
        if self.face_detector == "given" and box:
            return [Face(box)]
        name = "mtcnn" if self.face_detector == "given" else self.face_detector
        if self.exhaustive_search:
            return face_detection.detect_face_exhaustively(frame, name)
        return face_detection.detect_faces(frame, name, self.full_resolution)

    def compute_regions(self, box: Box, height: int, width: int) -> list[tuple[slice, slice]]:
        """Return the rows and columns of each view, in an upright frame of this size."""
        left, top, right, bottom = box
        box_side = max(right - left, bottom - top)
        sides = [round(scale * box_side) for scale in self.scales]
        sides += [min(round(box_side), self.size)] * self.detail_view
        regions = []
        for side in (max(1, min(side, height, width)) for side in sides):
            row = min(max(round((top + bottom - side) / 2), 0), height - side)
            column = min(max(round((left + right - side) / 2), 0), width - side)
            regions.append((slice(row, row + side), slice(column, column + side)))
        if self.face_detector == "frame":
            regions[: len(self.scales)] = [(slice(0, height), slice(0, width))] * len(self.scales)
        return regions

    def extract_crop(self, frame: np.ndarray, face: Face) -> np.ndarray:
        """Return the upright uint8 RGB crop of ``face``, of shape `shape`."""
        frame = np.rot90(frame, face.quarter_turns)
        regions = self.compute_regions(face.box, *frame.shape[:2])
        views = []
        for index, view in enumerate(frame[region] for region in regions):
            is_small_context = self.detail_view and index == 0 and max(view.shape[:2]) < self.size
            resize = _upsample_exactly if is_small_context else resize_image
            views.append(resize(view, self.size, self.size))
        return np.hstack(views)


def _upsample_exactly(image: np.ndarray, width: int, height: int) -> np.ndarray:
    """Interpolate as OpenCV's bicubic does, in arithmetic that an exported graph can repeat.

    OpenCV's rounding depends on the build, and an int8 network amplifies one gray level. With
    weights in multiples of 2**-20, every sum is exact in float64.
    """
    pixels: np.ndarray = image
    for count in height, width:
        centers = (np.arange(count)[:, None] + 0.5) * (len(pixels) / count) - 0.5
        taps = np.floor(centers).astype(int) + np.arange(-1, 3)
        x = np.abs(centers - taps)
        kernel = np.where(x < 1, (1.25 * x - 2.25) * x * x + 1, -0.75 * (x - 1) * (x - 2) * (x - 2))
        weights = np.round(kernel * 2**20) / 2**20
        rows = np.ascontiguousarray(pixels).take(taps, axis=0, mode="clip")
        pixels = np.einsum("it,it...->i...", weights, rows).swapaxes(0, 1)
    return pixels.round().clip(0, 255).astype(np.uint8)
