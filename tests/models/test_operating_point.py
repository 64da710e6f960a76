from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
import pytest
from PIL import Image

from fasbook import FasbookError
from fasbook.data import CropConfig, FaceCrops, load
from fasbook.models import Detector, calibrate, compute_error_rates, make_settings, train
from fasbook.models.operating_point import fit_operating_point

CROP = CropConfig("frame", 16)


@dataclass
class BrightnessClassifier:
    """Accepts images that are brighter than ``offset``."""

    offset: float = 128
    bpcer_budget: float = 0

    def decision_function(self, images):
        return (images.mean(axis=(1, 2, 3)) - self.offset) / 20


class RefittableClassifier(BrightnessClassifier):
    def refit_head(self, images, y):
        return replace(self, offset=images.mean())


class LiveOnlyClassifier(BrightnessClassifier):
    cross_validates = supports_live_only = True

    def fit(self, images, y):
        self.oof_decision_values_ = self.decision_function(images)


def fit(attacks, bona_fide, *, species=None, unscored=(), budget=0, **targets):
    """Return the fitted threshold as a decision value, and the error rates at it."""
    values = np.r_[attacks, bona_fide].astype(float)
    rows = [("attack", "ok")] * len(attacks) + [("bona_fide", "ok")] * len(bona_fide)
    files = pd.DataFrame([*rows, *unscored], columns=["label", "status"])
    files = files.assign(crops=(files["status"] == "ok").astype(int), species="print")
    files.loc[: len(attacks) - 1, "species"] = species or "print"
    faces = FaceCrops(np.zeros((len(values), *CROP.shape), np.uint8), files)
    detector = Detector("test", CROP, BrightnessClassifier(bpcer_budget=budget))
    detector = fit_operating_point(detector, faces, values, **targets)
    log_odds = np.log(detector.threshold / (1 - detector.threshold))
    threshold = (log_odds - detector.calibration.intercept) / detector.calibration.slope
    return threshold, compute_error_rates(
        faces.labels, detector.calibration(values), detector.threshold
    )


def write_dataset(directory, attacks=(), bona_fide=()):
    """Write one flat image for each gray level, and return the manifest."""
    for label, levels in ("fake", attacks), ("real", bona_fide):
        for level in levels:
            (directory / label).mkdir(parents=True, exist_ok=True)
            Image.new("RGB", (32, 32), (level,) * 3).save(directory / label / f"{level}.png")
    return load(directory)


def predict_levels(detector, levels):
    return detector.predict([np.full((32, 32, 3), level, np.uint8) for level in levels]).tolist()


def test_apcer_target_applies_to_worst_species():
    attacks = [*np.linspace(-9, -5, 99), 1.5]
    species = ["print"] * 95 + ["replay"] * 5
    assert fit(attacks, np.arange(1, 201), apcer=1)[0] < 1.5
    assert fit(attacks, np.arange(1, 201), species=species, apcer=1)[0] > 1.5


@pytest.mark.parametrize("budget", [0, 2])
@pytest.mark.parametrize("apcer", [0, 1, 10, 75])
def test_apcer_target_never_lowers_the_threshold(apcer, budget):
    rng = np.random.default_rng(0)
    values = rng.normal(-6 if budget else -1, 1, 200), rng.normal(1, 1, 200)
    assert fit(*values, budget=budget, apcer=apcer)[0] >= fit(*values, budget=budget)[0]


@pytest.mark.parametrize(
    ("attacks", "target", "expected"),
    [
        ([-4, -3, -2, -1], {"apcer": 50}, (0, 0)),
        ([-4, -3, -2, -1], {"bpcer": 50}, (0, 0)),
        ([-4, -3, 1.5, 2.5], {"apcer": 0}, (0, 50)),
        ([-4, -3, 1.5, 2.5], {"bpcer": 0}, (50, 0)),
        ([-4, -3, 1.5, 2.5], {"bpcer": 75}, (0, 50)),
    ],
)
def test_target_is_met_without_unnecessary_errors(attacks, target, expected):
    assert fit(attacks, [1, 2, 3, 4], **target)[1] == expected


@pytest.mark.parametrize("target", [{"apcer": 25}, {"bpcer": 25}])
def test_unreadable_files_do_not_affect_threshold(target):
    values = [-4, 1.5, 1.6, 1.7], [1, 1.55, 1.58, 4, 5, 6, 7, 8]
    unreadable = [("attack", "unreadable"), ("bona_fide", "unreadable")] * 8
    assert fit(*values, unscored=unreadable, **target) == fit(*values, **target)


def test_files_without_a_face_do_not_lower_the_default_threshold():
    threshold, _ = fit([-4, -3, -2, -1], [1, 2], unscored=[("bona_fide", "no_face")] * 2)
    assert -1 < threshold < 1


@pytest.mark.parametrize("target", ["apcer", "bpcer"])
def test_target_that_the_file_count_cannot_resolve_is_refused(target):
    with pytest.raises(FasbookError, match="needs at least 100 readable .* there are 99"):
        fit(np.full(99, -1), np.ones(99), **{target: 1})
    assert fit(np.full(100, -1), np.ones(100), **{target: 1})[1] == (0, 0)


def test_calibrate_refits_the_head_on_five_frames_of_each_class(tmp_path):
    detector = Detector("test", CROP, RefittableClassifier())
    adapted = calibrate(detector, write_dataset(tmp_path, range(20, 25), range(60, 65)))
    assert (detector.classifier.offset, adapted.classifier.offset) == (128, 42)
    assert predict_levels(adapted, [30, 55]) == [0, 1]


def test_calibrate_refuses_swapped_labels(tmp_path):
    manifest = write_dataset(tmp_path, range(200, 205), range(20, 25))
    with pytest.raises(FasbookError, match="EER 100%.*swapped"):
        calibrate(Detector("test", CROP, RefittableClassifier()), manifest)


def test_calibrate_refits_a_head_that_barely_inverts_the_classes(tmp_path):
    manifest = write_dataset(tmp_path, attacks=(63, 64), bona_fide=(61, 62))
    assert (
        calibrate(Detector("test", CROP, RefittableClassifier()), manifest).classifier.offset < 64
    )
    with pytest.raises(FasbookError, match="swapped"):
        calibrate(Detector("test", CROP, BrightnessClassifier()), manifest)


def test_calibrate_on_live_faces_sets_only_the_threshold(tmp_path):
    detector, levels = Detector("test", CROP, RefittableClassifier()), range(60, 160, 5)
    manifest = write_dataset(tmp_path, bona_fide=levels)
    for bpcer, rejected_count in (None, 1), (0, 0), (20, 4), (80, 16):
        adapted = calibrate(detector, manifest, bpcer=bpcer)
        assert predict_levels(adapted, levels).count(0) == rejected_count
        assert replace(adapted, threshold=0.5) == detector
    with pytest.raises(FasbookError, match="attack files"):
        calibrate(detector, manifest, apcer=10)


def test_live_only_training_requires_estimator_support(tmp_path):
    manifest = write_dataset(tmp_path, bona_fide=range(150, 170)).assign(split="train")
    detector = train(LiveOnlyClassifier(), manifest, crop=CROP)
    assert predict_levels(detector, [120, 135]) == [0, 1]
    with pytest.raises(FasbookError, match="only one class"):
        train("lbp-rf", manifest, make_settings("smoke"))


def test_live_files_with_attack_scores_require_explicit_bpcer(tmp_path):
    detector = Detector("test", CROP, BrightnessClassifier())
    manifest = write_dataset(tmp_path, bona_fide=[20, 21, 22, 200])
    with pytest.raises(FasbookError, match="score like attacks.*--bpcer"):
        calibrate(detector, manifest)
    assert predict_levels(calibrate(detector, manifest, bpcer=0), [19, 20]) == [0, 1]
