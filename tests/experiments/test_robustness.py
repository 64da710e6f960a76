from dataclasses import replace

import matplotlib.pyplot as plt
import numpy as np
import pytest
import timm
import torch
from torch import nn

from fasbook._utils.validation import FasbookError
from fasbook.book import plot_attack_suite
from fasbook.data.crops import CropConfig
from fasbook.evaluation import attacks
from fasbook.evaluation.surrogates import find_gradient_source
from fasbook.experiments import Experiment, attack_suite
from fasbook.models import TorchClassifier, make_settings
from fasbook.models.fusion import Fusion
from fasbook.models.texture import LbpForest

CROP = CropConfig("frame", 32)


class Brightness(nn.Module):
    """Scores by mean brightness. The gradient is multiplied by ``gradient_factor``."""

    def __init__(self, gradient_factor=1.0):
        super().__init__()
        self.gradient_factor = gradient_factor

    def forward(self, pixels):
        mean = pixels.mean((1, 2, 3))
        return mean.detach() + self.gradient_factor * (mean - mean.detach())


@pytest.fixture
def experiment(sample):
    return Experiment(sample, make_settings("smoke", adaptive_files=4, steps=3, queries=40))


def make_detector(experiment, module, name="brightness"):
    """Return a detector that rejects every clean file, by less than 8 gray levels for some."""
    detector = experiment.train(TorchClassifier(module, epochs=0), name=name, crop=CROP)
    faces = experiment.faces("test", CROP, 8)
    brightest = faces.images[faces.labels == 0].mean((1, 2, 3)).max()
    threshold = detector.calibration(np.array([(brightest + 3) / 255])).item()
    return replace(detector, threshold=threshold)


def get_values(rows, metric):
    return rows[rows["metric"] == metric].set_index(["attack", "epsilon"])["value"]


def test_suite_records_counts_intervals_and_worst_case_per_file(experiment):
    detector = make_detector(experiment, Brightness())
    rows = attack_suite(experiment, detector, [detector], (0, 8, 255))
    counts = get_values(rows, "accepted_attacks").unstack()
    assert (counts[0].dropna() == 0).all()
    assert 0 < counts.loc["apgd", 8] == counts.loc["fgsm-brightness", 8]
    assert counts.loc["apgd", 255] == get_values(rows, "attack_files")["apgd", 255] == 4
    assert np.isnan(counts.loc["square", 255])  # APGD left no file for it
    scores = {
        name: experiment.get_scores(group).set_index("label")["score"]
        for name, group in rows[rows["epsilon"] == 8].groupby("attack")
    }
    worst = scores.pop("worst")
    np.testing.assert_allclose(worst, np.max(list(scores.values()), axis=0))
    np.testing.assert_array_equal(worst["bona_fide"], scores["noise"]["bona_fide"])
    assert set(rows.query("attack == 'apgd'")["gradient"]) == {"own"}
    assert rows.query("metric == 'apcer_pooled'")["high"].notna().all()
    assert "eer" not in set(experiment.results["metric"])


@pytest.mark.parametrize(("gradient_factor", "expected"), [(1.0, 0), (-1.0, 1)])
def test_failed_white_box_attack_is_flagged(experiment, gradient_factor, expected):
    detector = make_detector(experiment, Brightness(gradient_factor))
    rows = attack_suite(experiment, detector, epsilons=(4,))
    assert get_values(rows, "white_box_failed")["apgd", 4] == expected
    plot_attack_suite(rows)
    cells = [text.get_text() for text in plt.gca().texts]
    plt.close()
    assert ("0/4†" in cells) == bool(expected)


def test_transfer_from_surrogate_near_chance_is_uninformative(experiment):
    constant = nn.Sequential(nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(3, 1))
    nn.init.zeros_(constant[2].weight)
    surrogate = make_detector(experiment, constant, "constant")
    detector = make_detector(experiment, Brightness())
    rows = attack_suite(experiment, detector, [surrogate], (8,), white_box=False)
    assert set(rows["attack"]) == {"noise", "fgsm-constant", "pgd-constant", "worst"}
    assert get_values(rows, "surrogate_eer").tolist() == [50, 50]
    assert get_values(rows, "uninformative").tolist() == [1, 1]


def test_condition_names_surrogate_of_model_without_gradient(experiment):
    detector = experiment.train(LbpForest(trees=4), name="forest", crop=CROP)
    rows = attack_suite(experiment, detector, epsilons=(8,), square_epsilons=())
    (condition,) = set(rows.query("attack == 'apgd'")["condition"])
    assert "gradient=lbp-surrogate" in condition


def test_fusion_is_attacked_through_its_network(experiment):
    fusion = Fusion(TorchClassifier(Brightness(), epochs=0), LbpForest(trees=4))
    fitted = experiment.train(fusion, name="fusion", crop=CROP).classifier
    images = np.array(experiment.faces("train", CROP).images)
    assert find_gradient_source(fitted, images).name == "own+lbp-surrogate"
    fitted.alpha_ = 1.0
    scorer, name = find_gradient_source(fitted, images)
    assert name == "own"
    assert (attacks.compute_gradient_signs(scorer, images[:2]) == 1).all()


@pytest.mark.parametrize("epsilons", [(8 / 255,), (-1,), (256,), ()])
def test_invalid_epsilons_are_refused(experiment, epsilons):
    with pytest.raises(FasbookError, match="integer gray levels"):
        attack_suite(experiment, make_detector(experiment, Brightness()), epsilons=epsilons)


@pytest.mark.slow
def test_white_box_attack_defeats_timm_network(sample):
    torch.manual_seed(0)
    experiment = Experiment(sample, make_settings("smoke", adaptive_files=12, steps=10))
    module = timm.create_model("resnet18.a1_in1k", pretrained=True, num_classes=2)
    classifier = TorchClassifier(module, epochs=3, batch_size=8)
    detector = experiment.train(classifier, name="timm", crop=CropConfig("frame", 64))
    rows = attack_suite(experiment, detector, epsilons=(0, 8), square_epsilons=())
    apcer = get_values(rows, "apcer_pooled")["apgd"]
    assert apcer[0] < 70
    assert apcer[8] > 90
