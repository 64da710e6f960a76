"""The inputs of the benchmarks: crops, frames, files and detectors, prepared on first use."""

from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

import numpy as np

from fasbook.data import read_frames
from fasbook.data.decode import list_media_files
from fasbook.experiments import Experiment
from fasbook.models import save_model


@dataclass(frozen=True)
class Sizes:
    """The amount of work. The defaults are the sizes that the targets refer to."""

    images: int = 32  # per call of a feature extractor
    rows: int = 1746  # training rows of a forest
    trees: int = 500
    cascade_trees: int = 128
    cascade_layers: int = 3
    scoring_layers: int = 6  # of the deep forest that scores a batch
    batch_size: int = 16  # images per scoring call
    training_images: int = 96  # of ResNet-50; 64 times as many on a GPU
    video_frames: int = 150
    min_seconds: float = 1.0  # spent on repeating a call


TINY_SIZES = Sizes(
    images=2,
    rows=24,
    trees=4,
    cascade_trees=2,
    cascade_layers=2,
    scoring_layers=2,
    batch_size=2,
    training_images=2,
    video_frames=4,
    min_seconds=0,
)


@dataclass
class Workload:
    """A dataset, and the files that detectors are timed on."""

    experiment: Experiment
    preset: str
    sizes: Sizes
    frame_directory: Path
    max_files: int
    temporary_directory: Path
    methods: list[str]
    model_paths: dict[str, Path] = field(default_factory=dict)

    def load_crops(self, method: str, count: int) -> tuple[np.ndarray, np.ndarray]:
        """Return ``count`` crops for ``method`` and their alternating labels.

        If the dataset has too few, mirrored and shifted copies follow.
        """
        crop = self.experiment.get_crop_config(method)
        faces = self.experiment.faces("train+dev", crop, max(count, 16))
        rng = np.random.default_rng(0)
        indices_by_label = [rng.permutation(np.flatnonzero(faces.labels == y)) for y in (0, 1)]
        crops = np.empty((count, *faces.images.shape[1:]), np.uint8)
        for index in range(count):
            indices = indices_by_label[index % 2]
            repeat, offset = divmod(index // 2, len(indices))
            image = faces.images[indices[offset], :, :: -1 if repeat % 2 else 1]
            crops[index] = np.roll(image, (3 * (repeat // 2), 5 * (repeat // 2)), axis=(0, 1))
        return crops, np.arange(count) % 2

    @cached_property
    def paths(self) -> list[Path]:
        """At most `max_files` evenly spaced files of `frame_directory`."""
        paths = list_media_files(self.frame_directory)
        count = min(self.max_files or len(paths), len(paths))
        return [paths[index] for index in np.linspace(0, len(paths) - 1, count, dtype=int)]

    @cached_property
    def frames(self) -> list[np.ndarray]:
        """One decoded RGB frame of each of `paths`."""
        return [next(read_frames(path, 1))[1] for path in self.paths]

    def get_model_path(self, method: str) -> Path:
        """Return a model file: the one given for ``method``, or one trained on the dataset."""
        if method not in self.model_paths:
            self.model_paths[method] = self.temporary_directory / f"{len(self.model_paths)}.fasbook"
            save_model(self.experiment.train(method), self.model_paths[method])
        return self.model_paths[method]
