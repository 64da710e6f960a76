import numpy as np
import pytest

from fasbook.evaluation.attacks import (
    add_random_signs,
    compute_gradient_signs,
    run_apgd_attack,
    run_square_attack,
)
from fasbook.evaluation.surrogates import _build_lbp_tables, compute_soft_lbp, fit_lbp_surrogate
from fasbook.experiments import Experiment
from fasbook.features.texture import compute_lbp_codes, lbp
from fasbook.models import convert_to_tensor, make_settings


def test_pattern_bins_match_lbp_codes():
    rows, columns = [1, 0, 0, 0, 1, 2, 2, 2], [2, 2, 1, 0, 0, 0, 1, 2]
    contrasts = np.tile([10, 100], 4)  # a diagonal sample is interpolated, so it needs more
    for pattern, actual in enumerate(_build_lbp_tables()[1]):
        image = np.full((3, 3), 128, np.uint8)
        image[rows, columns] = 128 + contrasts * (2 * (pattern >> np.arange(8) & 1) - 1)
        assert actual == compute_lbp_codes(image, 8, 1)[1, 1]


def test_soft_lbp_has_exact_value_and_ignores_incomplete_cells():
    images = np.random.default_rng(0).integers(100, 110, (2, 40, 50, 3), dtype=np.uint8)
    pixels = convert_to_tensor(images).requires_grad_()
    counts = compute_soft_lbp(pixels)
    np.testing.assert_array_equal(counts.detach().cpu(), lbp(images[:, :32, :48], 8, 1, "ycbcr"))
    counts.square().sum().backward()
    assert pixels.grad[..., :32, :48].any()
    assert not pixels.grad[..., 32:, :].any()


class RightViewClassifier:
    def select_view(self, images):
        return images[:, :, 32:]

    def decision_function(self, images):
        return lbp(self.select_view(images), 8, 1, "ycbcr")[:, 58].astype(float)


def test_surrogate_gradient_is_limited_to_selected_view():
    images = np.random.default_rng(0).integers(100, 110, (20, 32, 64, 3), dtype=np.uint8)
    signs = compute_gradient_signs(fit_lbp_surrogate(RightViewClassifier(), images), images)
    assert signs[:, :, 32:].any()
    assert not signs[:, :, :32].any()


@pytest.mark.slow
def test_surrogate_gradient_outperforms_square_and_noise_on_forest(sample):
    experiment = Experiment(sample, make_settings("smoke", trees=64))
    detector = experiment.train("lbp-rf")
    training, dev = (experiment.faces(split, detector.crop) for split in ("train", "dev"))
    images, score = dev.images[dev.labels == 0][:6], detector.score_crops
    scorer = fit_lbp_surrogate(detector.classifier, training.images)
    white_box = score(run_apgd_attack(scorer, score, images, np.inf, 4, steps=10))
    assert white_box.mean() > score(run_square_attack(score, images, np.inf, 4, queries=50)).mean()
    assert (white_box > np.maximum(score(images), score(add_random_signs(images, 4)))).all()
