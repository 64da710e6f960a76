"""Face detection by MTCNN or Viola-Jones, over several scales and all four orientations."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from queue import Empty, SimpleQueue
from typing import NamedTuple

import cv2
import numpy as np

from fasbook.data import mtcnn

type Box = tuple[float, float, float, float]  # left, top, right, bottom
type Detections = tuple[np.ndarray, np.ndarray]  # boxes (n, 4) and confidences (n,)

MIN_FACE_WIDTH = 16  # pixels of the frame
_MIN_SEARCH_SIDE = 32
_NO_BOXES = np.empty((0, 4))
_MAX_ASPECT_RATIO = 8  # above this, the longer side sets the scale, which bounds the work


class Face(NamedTuple):
    """A detected face.

    Attributes
    ----------
    box : tuple of float
        Left, top, right and bottom in pixels, in the frame after the rotation.
    quarter_turns : int
        The counterclockwise rotation of the frame that makes the face upright, from 0 to 3.
    """

    box: Box
    quarter_turns: int = 0

    def get_frame_box(self, height: int, width: int, *, clip: bool = True) -> Box:
        """Return the box in the unrotated frame of this size, clipped to it if ``clip``."""
        left, top, right, bottom = self.box
        for turn in reversed(range(self.quarter_turns)):
            side = height if turn % 2 else width
            left, top, right, bottom = side - bottom, left, side - top, right
        if not clip:
            return left, top, right, bottom
        return tuple(np.clip((left, top, right, bottom), 0.0, (width, height) * 2).tolist())


@dataclass(frozen=True)
class FaceDetector:
    """A detection function and the thresholds on its confidences."""

    detect_boxes: Callable[..., Detections]
    search_side: int  # the shorter side of the searched image at zoom 1, in pixels
    min_width: int  # of a face that is detected reliably in that image
    min_confidences: tuple[float, float]  # of an upright face, and of a rotated one
    exit_confidence: float  # ends the search; rarely reached in the wrong orientation
    override_confidence: float  # lets a rotated face outrank an upright one


def resize_image(image: np.ndarray, width: int, height: int) -> np.ndarray:
    """Resize by area averaging when downsampling, and bicubically when upsampling."""
    is_downsampling = width * height < image.shape[0] * image.shape[1]
    interpolation = cv2.INTER_AREA if is_downsampling else cv2.INTER_CUBIC
    return cv2.resize(image, (width, height), interpolation=interpolation)


# An OpenCV cascade is not thread-safe, and loading one takes longer than searching a frame.
_idle_cascades: SimpleQueue[cv2.CascadeClassifier] = SimpleQueue()


def _detect_viola_jones(image: np.ndarray, *limits: float) -> Detections:
    try:
        cascade = _idle_cascades.get_nowait()
    except Empty:
        path = Path(cv2.__file__).parent / "data" / "haarcascade_frontalface_alt2.xml"
        cascade = cv2.CascadeClassifier(str(path))
    gray = cv2.cvtColor(image, cv2.COLOR_RGB2GRAY)
    rectangles, votes = cascade.detectMultiScale2(gray, scaleFactor=1.15, minNeighbors=2)
    _idle_cascades.put(cascade)
    boxes = np.array(rectangles, dtype=float).reshape(-1, 4)
    boxes[:, 2:] += boxes[:, :2]
    return boxes, np.array(votes, dtype=float).ravel()


FACE_DETECTORS = {
    "mtcnn": FaceDetector(mtcnn.detect_boxes, 128, 17, (0.9, 0.95), 0.985, 0.998),
    "viola-jones": FaceDetector(_detect_viola_jones, 96, 22, (6, 10), 10, 10),
}


class _SearchStage(NamedTuple):
    zoom: float
    quarter_turns: int = 0
    padding: float = 0.0  # as a fraction of the shorter side
    limits: tuple = (32, 15, 0.4)  # the optional arguments of `mtcnn.detect_boxes`


_SEARCH_STAGES = (
    *(_SearchStage(1.0, quarter_turns) for quarter_turns in range(4)),
    _SearchStage(1.5, limits=(32, 24, 1.0)),  # a dim, blurred or partly covered face
    _SearchStage(0.6, padding=0.35),  # a tight crop
    _SearchStage(2.5, limits=(1, 15, 0.4)),  # a distant face
)
_EXHAUSTIVE_SCALES = ((1.0, 0.0), (0.6, 0.35), (3.0, 0.0))  # zoom and padding


def detect_faces(
    frame: np.ndarray, detector_name: str, full_resolution: bool = False
) -> list[Face]:
    """Return the largest face in a uint8 RGB frame, then every face at least half as wide.

    Each face has at least the detector's minimum confidence, and the largest is at least
    `MIN_FACE_WIDTH` pixels wide. ``full_resolution`` first searches the frame without resizing.
    """
    detector = FACE_DETECTORS[detector_name]
    pyramid, base_scale = [frame], detector.search_side / _get_reference_side(frame)

    def search(stage: _SearchStage, known_boxes: np.ndarray = _NO_BOXES) -> Detections:
        scale = stage.zoom * base_scale
        image = _resize_from_pyramid(pyramid, scale)
        if min(image.shape[:2]) < _MIN_SEARCH_SIDE:
            return _NO_BOXES, np.empty(0)
        image = _rotate_image(image, stage.quarter_turns)
        for left, top, right, bottom in (known_boxes * scale).clip(0).astype(int):
            image[top:bottom, left:right] = 128  # so that a known face yields no candidates
        image, pad = _pad_image(image, stage.padding)
        boxes, confidences = detector.detect_boxes(image, *stage.limits)
        is_face = confidences >= detector.min_confidences[stage.quarter_turns > 0]
        return (boxes[is_face] - pad) / scale, confidences[is_face]

    stages = (_SearchStage(1 / base_scale, limits=()),) * full_resolution + _SEARCH_STAGES
    boxes, best_stage, best_rank = _NO_BOXES, stages[0], (False, False, 0.0)
    for stage in stages:
        is_upright_found = best_rank[1]
        if is_upright_found and not stage.quarter_turns:
            break  # only another orientation can outrank it
        found, confidences = search(stage)
        confidence = confidences[found[:, 2] - found[:, 0] >= MIN_FACE_WIDTH].max(initial=0)
        threshold = detector.override_confidence if is_upright_found else detector.exit_confidence
        rank = (confidence >= threshold, stage.quarter_turns == 0, confidence)
        if confidence and rank > best_rank:
            boxes, best_stage, best_rank = found, stage, rank
        if best_rank[0]:
            break
    if not len(boxes):
        return []

    # A face half as wide as the largest may be too small for that zoom, so search at a higher one.
    turns = best_stage.quarter_turns
    zoom = detector.min_width / ((boxes[:, 2] - boxes[:, 0]).max() / 2 * base_scale)
    if zoom > 1.1 * best_stage.zoom:
        level_count = math.ceil(math.log(best_stage.zoom / zoom, mtcnn.PYRAMID_FACTOR))
        stage = _SearchStage(zoom, turns, limits=(level_count, 6, 0.4))
        boxes = np.vstack([boxes, search(stage, boxes)[0]])
    if len(boxes) > 1:  # the limit on candidates may have excluded further faces
        boxes = np.vstack([boxes, search(best_stage._replace(limits=(32, 90)), boxes)[0]])
    widths, heights = (boxes[:, 2:] - boxes[:, :2]).T
    order = mtcnn.select_distinct_boxes(boxes, np.argsort(-widths * heights, kind="stable"))
    return [
        Face(tuple(boxes[i].tolist()), turns) for i in order if 2 * widths[i] >= widths[order[0]]
    ]


def _get_reference_side(frame: np.ndarray) -> float:
    return max(min(frame.shape[:2]), max(frame.shape[:2]) / _MAX_ASPECT_RATIO)


def _resize_from_pyramid(pyramid: list[np.ndarray], scale: float) -> np.ndarray:
    """Scale ``pyramid[0]`` through halved copies, which is much faster than INTER_AREA."""
    height, width = (max(1, round(side * scale)) for side in pyramid[0].shape[:2])
    level = max(0, int(-math.log2(scale)))
    while len(pyramid) <= level:
        pyramid.append(cv2.resize(pyramid[-1], [-(-n // 2) for n in pyramid[-1].shape[1::-1]]))
    return cv2.resize(pyramid[level], (width, height))


def _pad_image(image: np.ndarray, fraction: float) -> tuple[np.ndarray, int]:
    pad = round(fraction * min(image.shape[:2]))
    return cv2.copyMakeBorder(image, pad, pad, pad, pad, cv2.BORDER_REPLICATE), pad


def _rotate_image(image: np.ndarray, quarter_turns: int) -> np.ndarray:
    return np.ascontiguousarray(np.rot90(image, quarter_turns))


def detect_face_exhaustively(frame: np.ndarray, detector_name: str) -> list[Face]:
    """Return the largest face of the best detection, however low its confidence, or no face."""
    detector = FACE_DETECTORS[detector_name]
    height, width = frame.shape[:2]
    best, best_rank = [], (False, True, 0.0)
    for zoom, padding in _EXHAUSTIVE_SCALES:
        scale = zoom * detector.search_side / _get_reference_side(frame)
        image = resize_image(frame, max(1, round(width * scale)), max(1, round(height * scale)))
        if min(image.shape[:2]) < _MIN_SEARCH_SIDE:
            continue
        image, pad = _pad_image(image, padding)
        for turns in range(4):
            boxes, confidences = detector.detect_boxes(_rotate_image(image, turns))
            if not len(boxes):
                continue
            confidence = confidences.max()
            boxes = (
                boxes[confidences >= min(detector.min_confidences[0], confidence)] - pad
            ) / scale
            largest = max(boxes.tolist(), key=lambda b: ((b[2] - b[0]) * (b[3] - b[1]), b))
            faces = [Face(tuple(largest), turns)]
            if confidence >= detector.override_confidence:
                return faces
            rank = (confidence >= detector.min_confidences[0], turns == 0, confidence)
            if rank > best_rank:
                best, best_rank = faces, rank
        if best_rank[0]:
            break
    return best
