import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
import torch
from scipy.ndimage import uniform_filter
from skimage.data import astronaut

from fasbook._utils.validation import FasbookError
from fasbook.data.crops import CropConfig
from fasbook.evaluation import run_pgd_attack
from fasbook.models import Detector, convert_to_tensor, load_model, save_model
from fasbook.models.probe import classifier
from fasbook.models.probe.backbones import Backbone
from fasbook.models.probe.extractor import FeatureExtractor, Periodicity, _apply_box_filter


def test_unseen_and_out_of_fold_subjects_are_separated(tiny_probe, two_view_scenes):
    crops, labels, _ = two_view_scenes
    values = np.r_[tiny_probe.oof_decision_values_, tiny_probe.decision_function(crops[32:])]
    assert values[labels == 1].min() > values[labels == 0].max()


def test_values_do_not_depend_on_batch_or_thread_count(tiny_probe, two_view_scenes, monkeypatch):
    crops = two_view_scenes[0][:6]
    expected = tiny_probe.decision_function(crops)
    monkeypatch.setattr(classifier, "_MAX_THREADS_PER_CROP", 1)
    refitted = replace(tiny_probe).fit(*(part[:32] for part in two_view_scenes))
    assert [refitted.decision_function(crop[None])[0] for crop in crops] == list(expected)
    assert tiny_probe.decision_function(crops[:0]).shape == (0,)


def test_periodicity_responds_to_a_faint_grid_and_not_to_noise():
    face = astronaut()[10:234, 110:334].astype(float)
    grid = 1 + 0.03 * np.cos(2 * np.arange(224))[:, None]
    noise = np.random.default_rng(0).normal(0, 4, face.shape)
    images = np.array([face, face + noise, face * grid]).clip(0, 255).astype(np.uint8)
    clean, noisy, periodic = Periodicity(224)(convert_to_tensor(images).cpu()).tolist()
    assert max(clean, noisy) < 1.6 and periodic > 2.2


@pytest.mark.parametrize("size", [3, 5, 15])
def test_box_filter_matches_scipy(size):
    maps = np.random.default_rng(0).random((1, 1, 20, 33))
    expected = uniform_filter(maps, size, mode="mirror", axes=(2, 3))
    assert _apply_box_filter(torch.tensor(maps), size).numpy() == pytest.approx(expected)


@pytest.mark.parametrize("size", [56, 45])
def test_context_view_is_resampled_by_area_averaging(size):
    extractor = FeatureExtractor(Backbone("mobilenetv3_small_050", "", 40), size, False, 0)
    pixels, inputs = torch.rand(2, 3, size, 2 * size, generator=torch.manual_seed(0)), []
    extractor.encoder.register_forward_pre_hook(lambda _, arguments: inputs.extend(arguments))
    extractor(pixels)
    expected = torch.nn.functional.adaptive_avg_pool2d(pixels[..., :size], 40)
    assert torch.allclose(inputs[0] * extractor.std + extractor.mean, expected, atol=1e-5)


def test_periodicity_ignores_the_period_of_jpeg_blocks():
    face = astronaut()[10:234, 110:334].astype(float)
    grids = [1 + 0.03 * np.cos(2 * np.pi * f * np.arange(224))[:, None] for f in (0.25, 0.31)]
    images = np.array([face * grid for grid in grids]).clip(0, 255).astype(np.uint8)
    blocks, screen = Periodicity(224)(convert_to_tensor(images).cpu()).tolist()
    assert blocks < screen - 0.5


@pytest.mark.slow
def test_mobilenet_graph_matches_torch(two_view_scenes):
    crops, labels, subjects = two_view_scenes
    probe = classifier.LinearProbe("mobilenet", examples=20).fit(
        crops[:32], labels[:32], subjects[:32]
    )
    values = probe.decision_function(crops[32:])
    assert np.array_equal(values > 0, labels[32:])
    with torch.no_grad():
        expected = probe.get_differentiable_scorer()(convert_to_tensor(crops[32:])).cpu().numpy()
    assert values == pytest.approx(expected, abs=0.01)


def test_grid_in_detail_view_lowers_the_value(tiny_probe, two_view_scenes):
    crops = two_view_scenes[0][[33, 33]].copy()
    crops[1, :, 64::3] += 6
    clean, periodic = tiny_probe.decision_function(crops)
    assert periodic < clean - 0.5


def test_torch_scorer_matches_int8_graph_and_has_a_useful_gradient(tiny_probe, two_view_scenes):
    crops, scorer = two_view_scenes[0][32:40:2], tiny_probe.get_differentiable_scorer()
    expected = tiny_probe.decision_function(crops)
    with torch.no_grad():
        assert scorer(convert_to_tensor(crops)).cpu().numpy() == pytest.approx(expected, abs=0.05)
    assert (expected < 0).all()
    assert (tiny_probe.decision_function(run_pgd_attack(scorer, crops, 128)) > 0).all()


def test_refit_detects_new_and_previous_attacks(tiny_probe, two_view_scenes):
    crops, labels, _ = two_view_scenes
    new_crops, new_labels = crops[labels == 1][-8:].copy(), np.tile([0, 1], 4)
    new_crops[new_labels == 0, :, :64, 2] += 90
    before = tiny_probe.decision_function(new_crops)
    refitted = tiny_probe.refit_head(new_crops[:4], new_labels[:4])
    after = refitted.decision_function(new_crops)
    assert np.array_equal(after > 0, new_labels) and (after < before)[new_labels == 0].all()
    assert np.array_equal(refitted.decision_function(crops) > 0, labels)
    assert np.array_equal(tiny_probe.decision_function(new_crops), before)


def test_live_only_training_ranks_real_attacks_lower(tiny_probe, two_view_scenes):
    crops, labels, subjects = two_view_scenes
    is_live = labels == 1
    probe = replace(tiny_probe).fit(crops[is_live], labels[is_live], subjects[is_live])
    values = probe.decision_function(crops)
    assert np.median(values[~is_live]) < values[is_live].min()
    with pytest.raises(FasbookError, match="simulate=True"):
        replace(tiny_probe, simulate=False).fit(crops[is_live], labels[is_live])


def test_crops_without_detail_view_are_rejected(tiny_probe, scenes):
    with pytest.raises(FasbookError, match="detail_view=True"):
        tiny_probe.decision_function(scenes[0])


def test_saved_model_scores_without_torch_or_sklearn(tiny_probe, sample, tmp_path):
    detector = Detector("fast", CropConfig("mtcnn", 64, (2.7,), detail_view=True), tiny_probe)
    path, model_path = sample.manifest["path"].iloc[0], tmp_path / "model"
    save_model(detector, model_path)
    assert __file__.partition("tests")[0].encode() not in model_path.read_bytes()
    program = (
        "import sys, fasbook;"
        "[prediction] = fasbook.load_model(sys.argv[1]).score_files(sys.argv[2:]);"
        "print(prediction.score, {'torch', 'sklearn'}.isdisjoint(sys.modules))"
    )
    output = subprocess.check_output([sys.executable, "-c", program, model_path, path], text=True)
    [expected] = load_model(model_path).score_files([path])
    assert output.split() == [str(expected.score), "True"]
