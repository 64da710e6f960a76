"""The samples that the detectors train on: training crops, augmented copies, simulated attacks."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Self

import numpy as np

from fasbook._utils.parallel import parallel_map, show_progress
from fasbook.data.folds import make_subject_splits
from fasbook.models.probe.augmentation import (
    add_noise,
    add_sign_noise,
    augment_crop,
    replace_background,
    warp_crop,
)
from fasbook.models.probe.simulation import simulate_attack

_BATCH_SIZE = 128
_NEW_BACKGROUND_FRACTION = 0.25  # of the samples made from bona fide crops
_CLOSE_UP_FRACTION = 0.25  # of the same; a dataset may have close-ups among its attacks alone
_HEAVY_NOISE_FRACTION = 0.2  # of the attacks
_PERTURBATION_PERIOD = 6  # one simulated attack in this many is only a perturbed bona fide crop


@dataclass(frozen=True)
class SamplePlan:
    """The origin of each sample. Pixels are generated on demand, to bound memory.

    The first ``crop_count`` samples are the unmodified training crops, in order.

    Attributes
    ----------
    sources, backgrounds : int arrays of shape (m,)
        The training crop of each sample, and a bona fide crop of the same fold to show behind it.
    labels : int array of shape (m,)
        1 for bona fide, 0 for a real or simulated attack.
    is_simulated : bool array of shape (m,)
    folds : int array of shape (m,)
        The fold that holds each sample out.
    train_masks : list of bool arrays of shape (m,)
        The samples of the final model, then those of each fold's model.
    """

    sources: np.ndarray
    backgrounds: np.ndarray
    labels: np.ndarray
    is_simulated: np.ndarray
    folds: np.ndarray
    train_masks: list[np.ndarray]
    crop_count: int
    augment: bool
    seed: int

    @classmethod
    def draw(
        cls,
        y: np.ndarray,
        groups: np.ndarray | None,
        count: int,
        *,
        augment: bool,
        simulate: bool,
        seed: int,
    ) -> Self:
        """Plan about ``count`` generated samples: bona fide, attack and simulated as 8 : 5 : 7.

        Without real attacks, half are simulated. At most ``count // 2`` unmodified crops of each
        class are trained on, so the cost of fitting does not grow with the dataset.
        """
        rng, is_live_only = np.random.default_rng(seed), bool(y.all())
        splits = make_subject_splits(y - y.min(), groups, seed)
        folds = np.empty(len(y), int)
        for fold, (_, test) in enumerate(splits):
            folds[test] = fold

        def draw_indices(label: int, sample_count: int) -> np.ndarray:
            indices = rng.permutation(np.flatnonzero(y == label))
            # One crop of each fold comes first, so that every training set has the class.
            firsts = np.unique(folds[indices], return_index=True)[1]
            indices = np.r_[indices[firsts], np.delete(indices, firsts)]
            return np.resize(indices, max(sample_count, len(firsts)) if len(indices) else 0)

        classes = np.unique(y)
        *fractions, simulated_fraction = (0, 0.5, 0.5) if is_live_only else (0.25, 0.4, 0.35)
        clean = np.concatenate([draw_indices(label, count // 2) for label in classes])
        augmented = [
            draw_indices(label, int(fractions[label] * count)) for label in classes if augment
        ]
        real = np.concatenate([np.arange(len(y)), *augmented])
        simulated = draw_indices(1, int(simulated_fraction * count)) if simulate else real[:0]
        sources = np.r_[real, simulated]
        is_simulated = np.arange(len(sources)) >= len(real)
        backgrounds = sources.copy()
        for fold in np.unique(folds[y == 1]):
            is_in_fold = folds[sources] == fold
            candidates = np.flatnonzero((folds == fold) & (y == 1))
            backgrounds[is_in_fold] = rng.choice(candidates, is_in_fold.sum())
        is_used = np.r_[np.isin(real[: len(y)], clean), np.ones(len(sources) - len(y), bool)]
        masks = [is_used, *(is_used & np.isin(sources, train) for train, _ in splits)]
        labels = y[sources] * ~is_simulated
        return cls(
            sources, backgrounds, labels, is_simulated, folds[sources], masks, len(y), augment, seed
        )

    def generate_sample(self, images: np.ndarray, index: int) -> np.ndarray:
        """Return one sample, from its own random stream. Only the first view is modified."""
        image = images[self.sources[index]]
        if index < self.crop_count:
            return image
        rng, side = np.random.default_rng([self.seed, index]), len(image)
        crop, is_simulated = np.ascontiguousarray(image[:, :side]), self.is_simulated[index]
        # A real attack keeps its background, which holds the evidence.
        has_live_source = self.labels[index] or is_simulated
        if self.augment and has_live_source and rng.random() < _NEW_BACKGROUND_FRACTION:
            crop = replace_background(crop, rng)
        if self.augment and has_live_source and rng.random() < _CLOSE_UP_FRACTION:
            crop = warp_crop(crop, 0, rng.uniform(1.1, 1.5))
        is_perturbed = self.augment and is_simulated and index % _PERTURBATION_PERIOD == 0
        if is_simulated and not is_perturbed:
            background = np.ascontiguousarray(images[self.backgrounds[index]][:, :side])
            crop = simulate_attack(crop, background, rng)
        if self.augment:
            crop = augment_crop(crop, rng)
            # Only attacks get more noise than a camera has, so that such noise never helps one.
            if is_perturbed:
                crop = add_sign_noise(crop, rng)
            elif not self.labels[index] and rng.random() < _HEAVY_NOISE_FRACTION:
                crop = add_noise(crop, rng.uniform(8, 28), rng, grain=rng.uniform(1, 4))
        return np.hstack([crop, image[:, side:]])

    def extract_features(
        self, images: np.ndarray, extractors: list[Callable[[np.ndarray], np.ndarray]]
    ) -> list[np.ndarray]:
        """Return each extractor's table of features, with one row for each sample."""
        indices, batches = range(len(self.sources)), []
        for start in show_progress(indices[::_BATCH_SIZE], "Extracting features"):
            generate = partial(self.generate_sample, images)
            samples = np.array(parallel_map(generate, indices[start : start + _BATCH_SIZE]))
            batches.append([extract(samples) for extract in extractors])
        return [np.vstack(tables) for tables in zip(*batches, strict=True)]

    def score_out_of_fold(
        self, features: np.ndarray, fold_scorers: list[Callable[[np.ndarray], np.ndarray]]
    ) -> np.ndarray:
        """Score each sample's features with the scorer of the fold that holds it out."""
        values = np.empty(len(features))
        for fold, score in enumerate(fold_scorers):
            values[self.folds == fold] = score(features[self.folds == fold])
        return values
