from fractions import Fraction

import numpy as np
import pytest
from sklearn.metrics import roc_curve

from fasbook._utils.validation import FasbookError
from fasbook.models.thresholds import (
    compute_error_curve,
    compute_error_rates,
    eer_threshold,
    threshold_at_apcer,
    threshold_at_bpcer,
)


def concatenate_classes(attacks, bona_fide):
    return np.repeat([0, 1], [len(attacks), len(bona_fide)]), np.r_[attacks, bona_fide]


def make_tied_scores(seed, unscored=0):
    random = np.random.default_rng(seed)
    attacks = random.integers(0, 8, random.integers(1, 12))
    bona_fide = random.integers(2, 10, random.integers(1, 12))
    missing = [[np.nan] * random.integers(unscored + 1) for _ in range(2)]
    return concatenate_classes(np.r_[attacks, missing[0]], np.r_[bona_fide, missing[1]])


def find_reference_eer_threshold(labels, scores):
    """Apply the EER rule to each candidate threshold, in exact fractions."""
    levels = np.unique(scores[~np.isnan(scores)])
    best, smallest_gap = None, 2
    for candidate in [levels[0], *(levels[:-1] + levels[1:]) / 2, np.inf]:
        accepted = scores >= candidate
        far = Fraction(int(accepted[labels == 0].sum()), int((labels == 0).sum()))
        frr = 1 - Fraction(int(accepted[labels == 1].sum()), int(labels.sum()))
        if far == 0 or frr == 1:
            return candidate if abs(far - frr) < smallest_gap else best
        if abs(far - frr) <= smallest_gap:
            best, smallest_gap = candidate, abs(far - frr)
    raise AssertionError("the last candidate rejects everything")


@pytest.mark.parametrize(
    ("attacks", "bona_fide", "threshold", "rates"),
    [
        ([1, 2], [5, 6], 3.5, (0, 0)),
        ([1, 2, 4, 6], [3, 5, 7, 8], 4.5, (25, 25)),
        ([1, 3, 3, 6], [2, 3, 3, 7], 4.5, (25, 75)),
        ([1, 3], [3, 5], 2, (50, 0)),
        ([2, 2], [2, 2], 2, (100, 0)),
    ],
)
def test_eer_threshold_matches_bob_measure(attacks, bona_fide, threshold, rates):
    labels, scores = concatenate_classes(attacks, bona_fide)
    assert eer_threshold(labels, scores) == threshold
    assert compute_error_rates(labels, scores, threshold) == rates


@pytest.mark.parametrize("unscored", [0, 4])
def test_eer_threshold_matches_exhaustive_search(unscored):
    for seed in range(300):
        labels, scores = make_tied_scores(seed, unscored)
        assert eer_threshold(labels, scores) == find_reference_eer_threshold(labels, scores), seed


def test_curve_matches_scikit_learn():
    for seed in range(20):
        labels, scores = make_tied_scores(seed)
        _, far, frr = compute_error_curve(labels, scores)
        false_positives, true_positives, _ = roc_curve(labels, scores, drop_intermediate=False)
        np.testing.assert_allclose(far[::-1], 100 * false_positives)
        np.testing.assert_allclose(frr[::-1], 100 - 100 * true_positives)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_thresholds_separate_adjacent_floats(dtype):
    scores = 1 + np.finfo(dtype).eps * np.arange(6, dtype=dtype)
    labels = np.array([0, 1, 0, 1, 1, 0])
    thresholds, far, frr = compute_error_curve(labels, scores)
    assert [(scores >= value).sum() for value in thresholds.tolist()] == [6, 5, 4, 3, 2, 1, 0]
    for threshold, *rates in zip(thresholds, far, frr, strict=True):
        assert compute_error_rates(labels, scores, threshold) == pytest.approx(rates)


def test_unscored_files_are_rejections():
    labels, scores = concatenate_classes([np.nan, 1], [np.nan, 2, 3, 4])
    assert compute_error_rates(labels, scores, -1e300) == (50, 25)


@pytest.mark.parametrize("percent", [0, 10, 25, 50, 100])
def test_target_thresholds_are_optimal_subject_to_target(percent):
    for seed in range(40):
        labels, scores = make_tied_scores(seed)
        rates = [compute_error_rates(labels, scores, threshold) for threshold in range(11)]
        far, frr = compute_error_rates(labels, scores, threshold_at_apcer(labels, scores, percent))
        assert far <= percent
        assert frr == min(rejected for accepted, rejected in rates if accepted <= percent)
        far, frr = compute_error_rates(labels, scores, threshold_at_bpcer(labels, scores, percent))
        assert frr <= percent
        assert far == min(accepted for accepted, rejected in rates if rejected <= percent)


def test_target_equal_to_the_rate_is_met():
    labels, scores = concatenate_classes(np.arange(100), np.arange(100))
    for percent in range(1, 100):
        assert threshold_at_apcer(labels, scores, percent) == 99.5 - percent
        assert threshold_at_bpcer(labels, scores, percent) == percent - 0.5


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: eer_threshold([1, 1], [1, 2]), "no attack files"),
        (lambda: eer_threshold([], []), "no bona fide files"),
        (lambda: compute_error_rates([0, 0], [1, 2], 1), "no bona fide files"),
        (lambda: eer_threshold([0, 1], [np.nan, 2]), "No attack file has a score"),
        (lambda: eer_threshold([0, 1], [1, np.inf]), "infinite"),
        (lambda: eer_threshold([-1, 1], [1, 2]), "Labels must be"),
        (lambda: eer_threshold(["attack", "bona_fide"], [1, 2]), "Labels must be"),
        (lambda: eer_threshold([0, 1], [1, 2, 3]), "one score per label"),
        (lambda: compute_error_rates([0, 1], [1, 2], np.nan), "finite"),
        (lambda: threshold_at_apcer([0, 1], [1, 2], 101), "0 to 100"),
        (lambda: threshold_at_bpcer([0, 1, 1], [1, 2, np.nan], 5), "50% of the bona fide"),
    ],
)
def test_invalid_input_is_refused(call, message):
    with pytest.raises(FasbookError, match=message):
        call()
