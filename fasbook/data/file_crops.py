"""The face crops of one image or video. Scoring imports this module, so it avoids pandas."""

from collections.abc import Callable, Mapping
from functools import partial
from itertools import chain
from typing import NamedTuple

import numpy as np

from fasbook.data.crops import CropConfig
from fasbook.data.decode import UnreadableError, read_frames, read_video_frames
from fasbook.data.degrade import Degradation
from fasbook.data.face_detection import Box, Face

MAX_NEIGHBOR_DISTANCE = 2  # frames


class FileCrops(NamedTuple):
    """The result of `crop_file`.

    Attributes
    ----------
    images : ndarray of shape (n, height, width, 3)
        uint8 RGB crops, ordered by sampled frame and then by decreasing face size.
    sample_indices : ndarray of shape (n,)
        The sampled frame of each crop, from 0 to ``frame_count - 1``.
    boxes : ndarray of shape (n, 4)
        Left, top, right and bottom of each face, in pixels of the frame.
    frame_count : int
        The number of sampled frames, with or without a face.
    face_count : int
        The maximum number of faces in one sampled frame.
    error_message : str
        Why the file is unreadable; empty otherwise.
    """

    images: np.ndarray
    sample_indices: np.ndarray
    boxes: np.ndarray
    frame_count: int
    face_count: int
    error_message: str = ""

    @property
    def status(self) -> str:
        """``"ok"``, ``"no_face"`` or ``"unreadable"``."""
        return "unreadable" if self.error_message else "ok" if len(self.images) else "no_face"


def crop_file(
    path: str,
    crop: CropConfig,
    frames_per_video: int,
    *,
    all_faces: bool = False,
    limit: int = 0,
    boxes: Mapping[int, Box] | None = None,
    default_box: Box | None = None,
    degrade: Degradation | None = None,
    load_faces: Callable[[int, Callable[[], list[Face]]], list[Face]] | None = None,
) -> FileCrops:
    """Crop the faces in an image, or in evenly spaced frames of a video.

    A sampled frame without a face is replaced by a frame with one at most two positions away.

    Parameters
    ----------
    path : str
    crop : CropConfig
    frames_per_video, limit : int
        The ``count`` and ``limit`` of `read_frames`.
    all_faces : bool
        Crop every face at least half as wide as the largest, instead of the largest alone.
    boxes : mapping of int to box, optional
        Annotated boxes by frame index, for ``face_detector="given"``.
    default_box : box, optional
        The annotated box of every frame that ``boxes`` lacks.
    degrade : Degradation, optional
        Applied to each frame before detection.
    load_faces : callable, optional
        A cache of detections. It takes a frame's index and a function that detects its faces.

    Returns
    -------
    FileCrops
        An unreadable file has no crops and an ``error_message``. It raises no exception.
    """
    samples: dict[int, list[tuple[np.ndarray, Box]]] = {}  # by frame index
    face_counts, error_message = [0], ""

    def crop_frame(index: int, frame: np.ndarray) -> list[tuple[np.ndarray, Box]]:
        frame = degrade(frame) if degrade else frame
        detect_faces = partial(crop.detect_faces, frame, (boxes or {}).get(index, default_box))
        faces = load_faces(index, detect_faces) if load_faces else detect_faces()
        face_counts.append(len(faces))
        return [
            (crop.extract_crop(frame, face), face.get_frame_box(*frame.shape[:2]))
            for face in faces[: None if all_faces else 1]
        ]

    try:
        for index, frame in read_frames(path, frames_per_video, limit):
            samples[index] = crop_frame(index, frame)
        # A video with fewer frames than frames_per_video has none left to use.
        has_neighbors = len(samples) == frames_per_video and any(samples)
        if has_neighbors and not crop.exhaustive_search and not all(samples.values()):
            owners = _assign_neighbors(samples)
            for index, frame in read_video_frames(path, sorted(owners), limit):
                samples[owners[index]] = samples[owners[index]] or crop_frame(index, frame)
    except UnreadableError as error:
        samples, face_counts, error_message = {}, [0], str(error)
    crops = list(chain.from_iterable(samples.values()))
    return FileCrops(
        np.array([image for image, _ in crops], np.uint8).reshape(-1, *crop.shape),
        np.repeat(np.arange(len(samples)), [len(sample) for sample in samples.values()]),
        np.array([box for _, box in crops], float).reshape(-1, 4),
        len(samples),
        max(face_counts),
        error_message,
    )


def _assign_neighbors(samples: Mapping[int, list]) -> dict[int, int]:
    """Map each frame near a sample without a face to that sample. No frame serves two samples."""
    owners = {index: index for index in samples}
    for distance in range(1, MAX_NEIGHBOR_DISTANCE + 1):
        for index in samples:
            owners.setdefault(index + distance, index)
            owners.setdefault(index - distance, index)
    return {i: owner for i, owner in owners.items() if 0 <= i != owner and not samples[owner]}
