"""A manifest's files as labeled face crops."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from hashlib import sha1
from itertools import batched
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from fasbook._utils.cache import compute_file_digest, concatenate_on_disk, get_or_compute, is_cached
from fasbook._utils.hashing import compute_digest
from fasbook._utils.parallel import parallel_imap, parallel_map
from fasbook._utils.validation import FasbookError
from fasbook.data.annotations import EVERY_FRAME, frame_boxes
from fasbook.data.crops import CropConfig
from fasbook.data.degrade import Degradation
from fasbook.data.face_detection import Face
from fasbook.data.file_crops import FileCrops, crop_file


@dataclass(frozen=True)
class FaceCrops:
    """The largest face in each sampled frame of some files.

    Attributes
    ----------
    images : ndarray of shape (n, height, width, 3)
        Read-only uint8 RGB crops, in file order.
    files : DataFrame
        The manifest's rows, with ``status`` (``ok``, ``no_face`` or ``unreadable``) and the counts
        ``frames`` (sampled), ``crops`` (frames with a face) and ``faces`` (maximum in one frame).
    """

    images: np.ndarray
    files: pd.DataFrame

    def __len__(self) -> int:
        return len(self.images)

    @property
    def file_indices(self) -> np.ndarray:
        """For each crop, the index of its row in `files`."""
        return np.repeat(np.arange(len(self.files)), self.files["crops"])

    @property
    def labels(self) -> np.ndarray:
        """For each crop, 1 if bona fide and 0 if an attack."""
        return (self.files["label"] == "bona_fide").to_numpy(dtype=int)[self.file_indices]

    @property
    def subjects(self) -> np.ndarray:
        """For each crop, its subject."""
        return self.files["subject"].to_numpy(dtype=str)[self.file_indices]

    @property
    def groups(self) -> np.ndarray:
        """Shape (n, 2): each crop's subject, and its camera or, with one camera, its recording."""
        domains = self.files.reindex(columns=["camera", "recording"], fill_value="")
        column = "camera" if domains["camera"].nunique() > 1 else "recording"
        return np.column_stack([self.subjects, domains[column].to_numpy(str)[self.file_indices]])

    def aggregate_scores_by_file(self, scores: np.ndarray) -> pd.DataFrame:
        """Return `files` with ``score``: the mean over each file's crops, or NaN if it has none."""
        means = pd.Series(np.asarray(scores, dtype=float)).groupby(self.file_indices).mean()
        return self.files.assign(score=means)

    def _repr_html_(self) -> str:
        counts = pd.crosstab(self.files["label"], self.files["status"])
        height, width = self.images.shape[1:3]
        return f"<p>{len(self):,} crops of {width}×{height} px. Files:</p>{counts.to_html()}"


class _CropJob(NamedTuple):
    key: str
    detection_key: str  # shared by the crops that differ only in size and scales
    compute_crops: Callable[..., FileCrops]
    path: str
    file_digest: str  # empty if the file could not be read

    def get_crops(self) -> FileCrops:
        return get_or_compute(
            self.key,
            partial(self.compute_crops, load_faces=self.load_faces),
            # A read failure may be transient.
            should_store=lambda crops: not crops.error_message and self.is_file_unchanged(),
        )

    def load_faces(self, index: int, detect_faces: Callable[[], list[Face]]) -> list[Face]:
        key = f"{self.detection_key}-{index}"
        return get_or_compute(key, detect_faces, should_store=lambda _: self.is_file_unchanged())

    def is_file_unchanged(self) -> bool:
        return compute_file_digest(self.path) == self.file_digest


def _create_jobs(
    manifest: pd.DataFrame, crop: CropConfig, frames_per_video: int, degrade: Degradation | None
) -> list[_CropJob]:
    detection = replace(crop, size=128, scales=(1.0,), detail_view=False)
    digests = [compute_digest(crop_file, c, frames_per_video, degrade) for c in (crop, detection)]
    jobs = []
    for row in manifest.to_dict("records"):
        boxes = frame_boxes(row) if crop.face_detector == "given" else {}
        path, limit = row["path"], int(row["frame_limit"])
        file_digest = compute_file_digest(path)
        # The suffix determines whether the bytes are decoded as an image or as a video.
        source = repr((file_digest, Path(path).suffix, limit, boxes))
        key, detection_key = (sha1(f"{digest}{source}".encode()).hexdigest() for digest in digests)
        options: dict = {"limit": limit, "boxes": boxes, "default_box": boxes.get(EVERY_FRAME)}
        compute_crops = partial(crop_file, path, crop, frames_per_video, degrade=degrade, **options)
        jobs.append(_CropJob(key, detection_key, compute_crops, path, file_digest))
    return jobs


def _crop_on_worker(jobs: tuple[_CropJob, ...]) -> None:
    for job in jobs:
        if not job.is_file_unchanged():
            raise FasbookError(
                f"A worker cannot read {job.path}, or finds another file there. Keep the data in "
                "a directory that every machine mounts at the same path."
            )
        job.get_crops()


def _submit_crop_jobs(jobs: list[_CropJob], scheduler: str) -> None:
    batches = batched((job for job in jobs if not is_cached(job.key)), 8, strict=False)
    parallel_map(_crop_on_worker, batches, label="Cropping", scheduler=scheduler)


def crop_on_cluster(
    manifest: pd.DataFrame, crop: CropConfig, frames_per_video: int, scheduler: str
) -> None:
    """Store the crops of ``manifest`` in the cache, using the workers of ``scheduler``."""
    _submit_crop_jobs(_create_jobs(manifest, crop, frames_per_video, None), scheduler)


def crop_faces(
    manifest: pd.DataFrame,
    crop: CropConfig,
    frames_per_video: int = 5,
    degrade: Degradation | None = None,
    *,
    scheduler: str | None = None,
) -> FaceCrops:
    """Crop the largest face in every file of a manifest.

    Each file's crops are cached once, losslessly, under its content, so all splits and runs share
    them. A failure to read is never cached.

    Parameters
    ----------
    manifest : DataFrame
        Rows of the result of `load`.
    crop : CropConfig
    frames_per_video : int
        The number of evenly spaced frames taken from each video.
    degrade : Degradation, optional
        Applied to each whole frame before detection.
    scheduler : str, optional
        The address of a Dask scheduler whose workers do the cropping.

    Returns
    -------
    FaceCrops
    """
    jobs = _create_jobs(manifest, crop, frames_per_video, degrade)
    if scheduler:
        _submit_crop_jobs(jobs, scheduler)
    rows = [
        (result.status, result.frame_count, len(result.images), result.face_count)
        for result in parallel_imap(_CropJob.get_crops, jobs, label="Cropping faces")
    ]
    counts = pd.DataFrame(rows, columns=["status", "frames", "crops", "faces"])
    counts = counts.astype({"frames": int, "crops": int, "faces": int})

    def generate_chunks() -> Iterator[np.ndarray]:
        yield np.empty((0, *crop.shape), dtype=np.uint8)
        for job, crop_count in zip(jobs, counts["crops"], strict=True):
            if crop_count:
                images = job.get_crops().images
                if len(images) != crop_count:
                    raise FasbookError(f"{job.path} changed while it was read. Run this again.")
                yield images

    images = concatenate_on_disk(int(counts["crops"].sum()), generate_chunks())
    return FaceCrops(images, manifest.reset_index(drop=True).assign(**counts))
