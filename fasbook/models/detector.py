"""A trained detector that scores frames and files.

Importing this module does not import pandas, SciPy, scikit-learn or torch.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import batched
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from fasbook._utils.parallel import get_thread_count, parallel_imap, parallel_map
from fasbook._utils.validation import FasbookError
from fasbook.data.crops import CropConfig
from fasbook.data.face_detection import Box
from fasbook.data.file_crops import FileCrops, crop_file
from fasbook.models.calibration import Calibration
from fasbook.models.estimators import compute_cached_decision_values, compute_decision_values
from fasbook.models.thresholds import is_accepted

if TYPE_CHECKING:
    import pandas as pd

    from fasbook.data.faces import FaceCrops

__all__ = ["Detector", "FilePrediction", "FramePrediction"]

_FRAMES_PER_BATCH = 64
_FILES_PER_BATCH = 16


class FramePrediction(NamedTuple):
    """The result for one frame.

    Attributes
    ----------
    score : float
        The lowest probability of bona fide among the faces, or NaN without a face.
    decision : {"bona_fide", "attack", "no_face"}
    box : (left, top, right, bottom) in pixels, or None
        The face with that score.
    face_count : int
        The faces that were scored: those at least half as wide as the largest.
    """

    score: float
    decision: str
    box: Box | None
    face_count: int


class FilePrediction(NamedTuple):
    """The result for one image or video.

    Attributes
    ----------
    path : str
    score, threshold : float
        The score is NaN unless the decision is "bona_fide" or "attack".
    decision : {"bona_fide", "attack", "no_face", "unreadable"}
    face_count : int
        The most faces in one frame.
    box : (left, top, right, bottom) in pixels, or None
        The face that determined the score.
    error_message : str
        Why the file is unreadable.
    """

    path: str
    score: float
    threshold: float
    decision: str
    face_count: int
    box: Box | None
    error_message: str


@dataclass(repr=False)
class Detector:
    """Maps frames to the probability of bona fide. `train` and `load_model` return one.

    Attributes
    ----------
    method : str
        The name that it was trained under.
    crop : CropConfig
    classifier : estimator
        Maps crops to decision values.
    calibration : Calibration
        Maps decision values to probabilities.
    frames : int
        The number of evenly spaced frames sampled from a video.
    threshold : float
        The lowest accepted score. Assign to it to move the operating point.
    training_digests : uint64 array, or None if unknown
        Content hashes of the files that it was trained or calibrated on.
    """

    method: str
    crop: CropConfig
    classifier: Any
    calibration: Calibration = Calibration()
    frames: int = 5
    threshold: float = 0.5
    training_digests: np.ndarray | None = field(default=None, compare=False)

    def analyze_frame(self, frame: np.ndarray) -> FramePrediction:
        """Score one uint8 RGB frame of shape (height, width, 3)."""
        return self._analyze_frames([frame])[0]

    def decision_function(self, frames: Iterable[np.ndarray]) -> np.ndarray:
        """Score uint8 RGB frames, each of shape (height, width, 3) and of any size.

        Returns an array of shape (n,) with scores from 0 to 1, or NaN for a frame without a face.
        """
        batches = map(self._analyze_frames, batched(frames, _FRAMES_PER_BATCH, strict=False))
        return np.array([result.score for batch in batches for result in batch], dtype=float)

    def predict(self, frames: Iterable[np.ndarray]) -> np.ndarray:
        """Return 1 for each accepted frame, and 0 for an attack or a frame without a face."""
        return is_accepted(self.decision_function(frames), self.threshold).astype(int)

    def score_crops(self, images: np.ndarray) -> np.ndarray:
        """Return the score of each crop in ``images``, of shape ``(n, *crop.shape)``."""
        return self.calibration(compute_decision_values(self.classifier, images))

    def score_faces(self, faces: FaceCrops, *, scheduler: str | None = None) -> pd.DataFrame:
        """Return ``faces.files`` with each file's mean ``score``, as benchmarks use it; cached."""
        values = compute_cached_decision_values(self.classifier, faces.images, scheduler=scheduler)
        return faces.aggregate_scores_by_file(self.calibration(values))

    def score_files(self, paths: str | Path | Iterable[str | Path]) -> Iterator[FilePrediction]:
        """Yield a prediction for each image or video, in order. Nothing is cached.

        A frame's score is that of its lowest-scoring face. A video's score is the lower quartile
        over its sampled frames, in which frames without a face rank lowest.
        """
        names = [str(paths)] if isinstance(paths, str | Path) else list(map(str, paths))
        batch_size = min(_FILES_PER_BATCH, len(names) // get_thread_count(-1) or 1)
        batches = batched(names, batch_size, strict=False)
        for predictions in parallel_imap(self._score_file_batch, batches, label="Scoring"):
            yield from predictions

    def _score_file_batch(self, paths: Sequence[str]) -> list[FilePrediction]:
        files = [crop_file(path, self.crop, self.frames, all_faces=True) for path in paths]
        scores = self._score_groups([file.images for file in files])
        return list(map(self._predict_file, paths, files, scores, strict=True))

    def _predict_file(self, path: str, file: FileCrops, scores: np.ndarray) -> FilePrediction:
        # The index of each frame's lowest-scoring crop, in ascending order of score.
        order = np.argsort(scores, kind="stable")
        order = order[np.sort(np.unique(np.take(file.sample_indices, order), return_index=True)[1])]
        rank = (file.frame_count - 1) // 4 - (file.frame_count - len(order))
        score, box = np.nan, None
        if len(order) and rank >= 0:
            score, box = float(scores[order[rank]]), tuple(file.boxes[order[rank]].tolist())
        decision = "unreadable" if file.status == "unreadable" else self._get_decision(score)
        return FilePrediction(
            path, score, self.threshold, decision, file.face_count, box, file.error_message
        )

    def _analyze_frames(self, frames: Sequence[np.ndarray]) -> list[FramePrediction]:
        crops, boxes = zip(*parallel_map(self._extract_faces, frames), strict=True)
        predictions = []
        for scores, frame_boxes in zip(self._score_groups(crops), boxes, strict=True):
            score, box = min(zip(scores.tolist(), frame_boxes, strict=True), default=(np.nan, None))
            predictions.append(FramePrediction(score, self._get_decision(score), box, len(scores)))
        return predictions

    def _extract_faces(self, frame: np.ndarray) -> tuple[np.ndarray, list[Box]]:
        frame = np.asarray(frame)
        if frame.dtype != np.uint8 or frame.ndim != 3 or frame.shape[2] != 3 or not frame.size:
            raise FasbookError(
                f"A frame must be uint8 RGB of shape (height, width, 3), not {frame.dtype} of "
                f"shape {frame.shape}. decision_function takes a list of frames, and "
                "analyze_frame takes one."
            )
        faces = self.crop.detect_faces(frame)
        crops = np.array([self.crop.extract_crop(frame, face) for face in faces], dtype=np.uint8)
        # Unclipped, so that an exported graph reproduces the crop from the box.
        boxes = [face.get_frame_box(*frame.shape[:2], clip=False) for face in faces]
        return crops.reshape(-1, *self.crop.shape), boxes

    def _score_groups(self, groups: Sequence[np.ndarray]) -> list[np.ndarray]:
        """Score several arrays of crops in one batch."""
        ends = np.cumsum([len(group) for group in groups])
        return np.split(self.score_crops(np.concatenate(groups)), ends[:-1])

    def _get_decision(self, score: float) -> str:
        if np.isnan(score):
            return "no_face"
        return "bona_fide" if is_accepted(score, self.threshold) else "attack"

    def __repr__(self) -> str:
        return f"<Detector {self.method}: {self.crop}, threshold {self.threshold:.3f}>"
