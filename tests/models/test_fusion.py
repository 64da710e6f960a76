import numpy as np
import pytest
from scipy.special import expit

from fasbook import FasbookError
from fasbook.evaluation import eer
from fasbook.models import (
    CropClassifier,
    Fusion,
    LabeledImages,
    compute_cached_decision_values,
    find_method,
    fit_estimator,
    make_settings,
    select_alpha,
)


class ChannelClassifier(CropClassifier):
    """Scores an image by the mean of one channel."""

    def __init__(self, channel):
        self.channel = channel

    def fit(self, images, y, groups=None):
        self.fit_id_ = np.random.default_rng().random()
        return self

    def decision_function(self, images):
        return images[..., self.channel].mean(axis=(1, 2)) / 255 - 0.5


class DifferentiableClassifier(ChannelClassifier):
    def get_differentiable_scorer(self, surrogate_factory):
        return lambda pixels: pixels[:, self.channel].mean((1, 2)) - 0.5


def make_images(seed):
    """Channels 0 and 1 carry the label with independent noise. Channel 2 is noise."""
    labels = np.arange(2000) % 2
    values = np.random.default_rng(seed).normal(110 + np.outer(labels, [40, 40, 0]), 20)
    return LabeledImages(values.clip(0, 255).astype(np.uint8)[:, None, None], labels)


TRAIN, DEV, TEST = map(make_images, range(3))


@pytest.mark.parametrize("preset", ["smoke", "quick", "paper"])
def test_fass_uses_the_papers_alpha_unless_the_sweep_is_named(preset):
    for name in "fass-rf", "fass-svm":
        assert find_method(name).build(make_settings(preset)).alpha == 0.75
        assert find_method(f"{name}-sweep").build(make_settings(preset)).alpha == "sweep"


def test_default_fusion_is_the_weighted_sum_even_if_one_part_is_noise():
    fusion = Fusion(ChannelClassifier(2), ChannelClassifier(0)).fit(*TRAIN, dev=DEV)
    network, quality = (
        calibration(part.decision_function(TEST.images))
        for part, calibration in zip(fusion.parts_, fusion.calibrations_, strict=True)
    )
    expected = 0.75 * network + 0.25 * quality
    assert expit(fusion.decision_function(TEST.images)) == pytest.approx(expected)


def test_swept_fusion_of_independent_parts_outperforms_each_part():
    fusion = Fusion(ChannelClassifier(0), ChannelClassifier(1), "sweep").fit(*TRAIN, dev=DEV)
    fused, *parts = (
        eer(TEST.labels, model.decision_function(TEST.images)) for model in (fusion, *fusion.parts_)
    )
    assert fusion.alpha_ == pytest.approx(0.5, abs=0.15)
    assert fused < min(parts) - 4


def test_choose_alpha_selects_informative_scores():
    labels = np.arange(400) % 2
    informative, noise = 0.5 + 0.01 * (2 * labels - 1), np.random.default_rng(0).random(400)
    assert select_alpha(labels, informative, noise) == 1
    assert select_alpha(labels, noise, informative) == 0


def test_choose_alpha_breaks_ties_by_brier_score():
    labels = np.array([0, 1])
    assert select_alpha(labels, np.array([0.1, 0.9]), np.array([0.4, 0.6])) == 1
    assert select_alpha(labels, np.array([0.4, 0.6]), np.array([0.1, 0.9])) == 0


def test_parts_are_shared_through_the_cache_only_when_the_caller_passes_it():
    groups = np.arange(2 * len(TRAIN.labels)).reshape(-1, 2)  # subjects and cameras
    standalone_estimator = fit_estimator(ChannelClassifier(0), *TRAIN, groups, DEV)
    fusion = Fusion(ChannelClassifier(0), ChannelClassifier(1))
    cached = fit_estimator(fusion, *TRAIN, groups, DEV)
    assert cached.parts_[0].fit_id_ == standalone_estimator.fit_id_
    assert fusion.fit(*TRAIN, dev=DEV).parts_[0].fit_id_ != standalone_estimator.fit_id_
    expected = fusion.decision_function(TEST.images)
    assert compute_cached_decision_values(cached, TEST.images) == pytest.approx(expected)


def test_differentiable_scorer_uses_a_surrogate_only_for_the_part_without_a_gradient():
    import torch

    fusion = Fusion(DifferentiableClassifier(0), ChannelClassifier(1)).fit(*TRAIN, dev=DEV)
    approximated = []

    def make_surrogate(part):
        approximated.append(part)
        return DifferentiableClassifier(part.channel).get_differentiable_scorer(None)

    pixels = torch.tensor(TEST.images / 255).permute(0, 3, 1, 2).requires_grad_()
    values = fusion.get_differentiable_scorer(make_surrogate)(pixels)
    values.sum().backward()
    assert approximated == [fusion.parts_[1]]
    assert values.detach().numpy() == pytest.approx(fusion.decision_function(TEST.images))
    assert (pixels.grad[:, :2] > 0).all()


@pytest.mark.parametrize(
    ("alpha", "dev", "message"), [(0.5, None, "dev="), (1.5, DEV, "alpha"), ("best", DEV, "alpha")]
)
def test_invalid_arguments_are_refused(alpha, dev, message):
    with pytest.raises(FasbookError, match=message):
        Fusion(ChannelClassifier(0), ChannelClassifier(1), alpha).fit(*TRAIN, dev=dev)
