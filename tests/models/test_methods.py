"""The registry, and training of built-in and user-defined methods."""

import json
import os
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
from PIL import Image
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

from fasbook import FasbookError
from fasbook._utils.hashing import compute_digest
from fasbook.data import CropConfig, crop_faces
from fasbook.models import (
    METHODS,
    DeepForest,
    combine_manifests,
    compute_decision_values,
    find_method,
    load_model,
    make_settings,
    register_method,
    save_model,
    train,
)

SMOKE = make_settings("smoke")
PAPER = make_settings("paper")

RELOAD = """
import json, sys, fasbook
paths = json.loads(sys.argv[1])
scores = {m: [v.score for v in fasbook.load_model(m).score_files(paths)] for m in sys.argv[2:]}
print(json.dumps(scores))
"""

USER_MODULE = """
from helper import SIGN

class Classifier:
    def fit(self, images, y):
        pass

    def decision_function(self, images):
        return SIGN * images[:, 0, 0, 0].astype(float) + {offset}

def build():
    return Classifier()

def build_network():
    from torch import nn
    return nn.Sequential(nn.AdaptiveAvgPool2d(2), nn.Flatten(), nn.Linear(12, 2))
"""


def compute_channel_means(images):
    return images.mean(axis=(1, 2)) / 255


class SubjectCounter:
    def fit(self, images, y, groups):
        self.groups_ = groups

    def predict_proba(self, images):
        return compute_channel_means(images)[:, 0]


@pytest.fixture
def user_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    (tmp_path / "my_models.py").write_text(USER_MODULE.format(offset=1))
    (tmp_path / "helper.py").write_text("SIGN = +1")
    return tmp_path


@pytest.mark.slow
def test_saved_methods_give_the_same_scores_in_a_new_process(sample, tmp_path):
    paths = sample.manifest.query("split == 'test'")["path"][::10].tolist()
    frames = np.stack([Image.open(path) for path in paths])
    # The other networks share the class of fass-svm's, and the detectors have their own tests.
    methods = ["fass-svm", "quality-rf", "galbally", "costa-pazo", "deep-forest", "gsm-forest"]
    expected = {}
    for method in methods:
        detector = train(method, sample.manifest, SMOKE)
        save_model(detector, tmp_path / method)
        expected[method] = detector.decision_function(frames)
        assert np.ptp(expected[method]) > 0, method

    command = [sys.executable, "-c", RELOAD, json.dumps(paths), *methods]
    process = subprocess.run(command, cwd=tmp_path, capture_output=True, check=True)
    for method, scores in json.loads(process.stdout).items():
        assert scores == pytest.approx(expected[method], abs=1e-4), method


@pytest.mark.parametrize(
    "method", ["deep-forest", "ida", pytest.param("fass-rf-sweep", marks=pytest.mark.slow)]
)
def test_test_labels_do_not_affect_the_detector(sample, method, tmp_path, monkeypatch):
    manifest = sample.manifest.replace({"split": {"dev": "train"}})  # so that subjects are held out
    flipped = manifest["label"].map({"attack": "bona_fide", "bona_fide": "attack"})
    changed = manifest.assign(label=manifest["label"].mask(manifest["split"] == "test", flipped))
    digests = []
    for name, rows in ("original", manifest), ("flipped", changed):
        monkeypatch.setenv("FASBOOK_CACHE", str(tmp_path / name))
        digests.append(compute_digest(train(method, rows, SMOKE, crop=CropConfig("frame", 128))))
    assert digests[0] == digests[1]


@pytest.mark.parametrize("preset", ["smoke", "quick"])
def test_every_method_uses_mtcnn_outside_the_paper_preset(preset):
    crops = [method.get_crop_config(make_settings(preset)) for method in METHODS.values()]
    assert {crop.face_detector for crop in crops} == {"mtcnn"}


def test_paper_preset_uses_the_papers_crops(sample):
    names = ["deep-forest", "fass-rf", "robust"]
    crops = [find_method(name).get_crop_config(PAPER, sample.manifest) for name in names]
    assert [crop.face_detector for crop in crops] == ["viola-jones", "mtcnn", "mtcnn"]
    assert [crop.full_resolution for crop in crops] == [False, True, False]


def test_train_takes_whole_frames_from_the_manifest(sample):
    manifest = sample.manifest.assign(whole_frame=True)
    detector = train("deep-forest", manifest, make_settings("paper", trees=2, layers=1))
    assert detector.crop == CropConfig("frame", 128)
    assert detector.classifier.cascade_.min_samples_leaf == DeepForest().min_samples_leaf == 1
    assert find_method("fass-rf").get_crop_config(PAPER, manifest).face_detector == "mtcnn"


@pytest.mark.parametrize(("settings", "training_count"), [(SMOKE, 4), (PAPER, 3)])
def test_paper_preset_holds_out_half_of_the_subjects(sample, settings, training_count):
    manifest = sample.manifest.query("split != 'test'").assign(split="train", camera="")
    assert manifest["subject"].nunique() == 6
    detector = train(SubjectCounter(), manifest.assign(recording=""), settings)
    assert len(set(detector.classifier.groups_)) == training_count


@pytest.mark.parametrize("estimator", [LogisticRegression(), RandomForestClassifier(5)])
def test_train_takes_a_scikit_learn_pipeline(sample, estimator):
    pipeline = make_pipeline(FunctionTransformer(compute_channel_means), estimator)
    detector = train(pipeline, sample.manifest, SMOKE)
    faces = crop_faces(sample.manifest.query("split == 'train'"), detector.crop, 1)
    values = compute_decision_values(detector.classifier, faces.images)
    assert ((values > 0) == detector.classifier.predict(faces.images)).all()
    assert (detector.method, detector.classifier[-1].random_state) == ("Pipeline", 0)
    assert not hasattr(estimator, "classes_")


def test_registered_method_receives_settings_and_its_crop(sample, monkeypatch):
    monkeypatch.setitem(METHODS, "mine", None)  # removes the entry after the test
    register_method(
        "mine",
        lambda settings: make_pipeline(
            FunctionTransformer(compute_channel_means), RandomForestClassifier(settings.trees)
        ),
        crop=CropConfig("frame", 32),
    )
    detector = train("mine", sample.manifest, replace(SMOKE, trees=3))
    assert (detector.method, detector.crop.size, len(detector.classifier[-1])) == ("mine", 32, 3)


def test_edited_module_is_reloaded(sample, user_directory):
    def train_and_score():
        classifier = train("my_models:build", sample.manifest, SMOKE).classifier
        return classifier.decision_function(np.full((1, 1, 1, 3), 10)).item()

    def edit_module(name, text):
        status = (user_directory / name).stat()
        (user_directory / name).write_text(text)  # the same size and modification time
        os.utime(user_directory / name, ns=(status.st_atime_ns, status.st_mtime_ns))

    assert train_and_score() == 11
    edit_module("my_models.py", USER_MODULE.format(offset=2))
    assert train_and_score() == 12
    edit_module("helper.py", "SIGN = -1")
    assert train_and_score() == -8


def test_network_factory_is_seeded(user_directory):
    build = find_method("my_models:build_network").build
    digests = [compute_digest(build(replace(SMOKE, seed=seed)).module) for seed in (0, 0, 1)]
    assert digests[0] == digests[1] != digests[2]


@pytest.mark.slow
def test_bare_torch_module_trains_and_loads_without_its_code(sample, user_directory):
    detector = train("my_models:build_network", sample.manifest, SMOKE)
    faces = crop_faces(sample.manifest.query("split == 'test'"), detector.crop, 1)
    expected = detector.score_crops(faces.images)
    assert np.ptp(expected) > 1e-4
    save_model(detector, "model")
    (user_directory / "my_models.py").unlink()
    assert load_model("model").score_crops(faces.images) == pytest.approx(expected, abs=1e-6)


@pytest.mark.parametrize(
    ("method", "message"),
    [
        ("lbp-fr", "Did you mean 'lbp-rf'"),
        ("missing:build", "Cannot import missing"),
        ("my_models:missing", "no function or class named 'missing'"),
        ("./my_models.py:build", "form module:name"),
        (FunctionTransformer(), "decision_function or predict_proba"),
        (LogisticRegression, "decision_function or predict_proba"),
    ],
)
def test_invalid_method_is_refused(sample, user_directory, method, message):
    with pytest.raises(FasbookError, match=message):
        train(method, sample.manifest, SMOKE)


def test_non_finite_decision_values_are_refused():
    with pytest.raises(FasbookError, match="2 non-finite"):
        compute_decision_values(SubjectCounter(), np.full((2, 1, 1, 3), np.nan))


def test_combined_datasets_share_no_subject_or_camera(sample):
    first = sample.manifest
    second = first.assign(path=first["path"] + "2").query("split != 'dev'")
    combined = combine_manifests([first, second])
    for column in "subject", "camera":
        assert combined[column].nunique() == first[column].nunique() + second[column].nunique()
    assert set(combined["split"]) == {"train", "test"}
    with pytest.raises(FasbookError, match="more than one dataset"):
        combine_manifests([first, first])


def test_one_class_training_set_is_refused(sample):
    manifest = sample.manifest.query("split != 'train' or label == 'attack'")
    with pytest.raises(FasbookError, match="only one class.*Add bona fide"):
        train("lbp-rf", manifest, SMOKE)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"tress": 5}, "Did you mean 'trees'"),
        ({"trees": 0}, "at least 1"),
        ({"epochs": "many"}, "must be an integer"),
        ({"color": "lab"}, "Unknown color"),
        ({"margin": "wide"}, "must be a number"),
        ({"pretrained": "no"}, "True or False"),
        ({"holdout_fraction": 1.0}, "between 0 and 1"),
        ({"preset": "fast"}, "Unknown preset"),
    ],
)
def test_invalid_settings_are_refused(arguments, message):
    with pytest.raises(FasbookError, match=message):
        make_settings(**arguments)
