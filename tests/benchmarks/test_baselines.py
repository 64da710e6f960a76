"""A timing ratio is valid only if the baseline computes the same result."""

import numpy as np
import pytest

from benchmarks import baselines
from fasbook.features.texture import SCALES, lbp
from fasbook.models.forests import DeepForest


def test_skimage_baseline_matches_lbp_counts():
    images = np.random.default_rng(0).integers(0, 256, (2, 48, 64, 3), dtype=np.uint8)
    for expected, scale in zip(baselines.compute_skimage_lbp(images), SCALES, strict=True):
        np.testing.assert_array_equal(expected, lbp(images, *scale, "ycbcr"))


def test_scikit_learn_cascade_gives_equivalent_scores():
    y = np.arange(300) % 2
    table = np.random.default_rng(0).poisson(20 + 3 * y[:, None], (300, 9))
    expected = baselines.fit_sklearn_cascade(table, y, trees=8, layers=2, n_jobs=1)[:, 1]
    actual, reseeded = (
        DeepForest(8, max_layers=2, random_state=seed).fit(table, y).oof_proba_[:, 1]
        for seed in (0, 1)
    )
    assert np.corrcoef(actual, expected)[0, 1] > np.corrcoef(actual, reseeded)[0, 1] - 0.05
    # Either cascade's accuracy varies by up to 0.07 between seeds.
    assert np.mean((expected > 0.5) == y) == pytest.approx(np.mean((actual > 0.5) == y), abs=0.1)
