"""These tests run on the default device, which is a GPU where there is one."""

import pickle
from copy import deepcopy
from dataclasses import replace

import numpy as np
import pytest
import torch
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer
from torch import nn

from fasbook._utils.validation import FasbookError
from fasbook.models.estimators import LabeledImages
from fasbook.models.networks import ARCHITECTURES, NetworkClassifier, TorchClassifier

LABELS = np.arange(12) % 2
NOISE = np.random.default_rng(0).integers(60, size=(12, 32, 32, 3))
IMAGES = (NOISE + 150 * LABELS[:, None, None, None]).astype(np.uint8)
PIXELS = torch.tensor(IMAGES).permute(0, 3, 1, 2).contiguous() / 255


class SmallNetwork(nn.Module):
    def __init__(self, logit_count=1):
        super().__init__()
        torch.manual_seed(0)
        self.layers = nn.Sequential(nn.Conv2d(3, 4, 8, 8), nn.BatchNorm2d(4), nn.Dropout(0.1))
        self.head = nn.Linear(64, logit_count)

    def forward(self, pixels):
        return self.head(self.layers(pixels).view(len(pixels), -1)).squeeze()


@pytest.fixture(scope="module")
def alexnet():
    return NetworkClassifier("alexnet-bn", epochs=1, batch_size=6).fit(IMAGES, LABELS)


@pytest.mark.parametrize("logit_count", [1, 2])
def test_torch_classifier_learns_without_modifying_module(logit_count):
    module = SmallNetwork(logit_count)
    weights, rng_state = deepcopy(module.state_dict()), torch.get_rng_state()
    classifier = TorchClassifier(module, 20, learning_rate=0.01).fit(IMAGES, LABELS)
    assert classifier.score(IMAGES, LABELS) == 1
    torch.testing.assert_close(module.state_dict(), weights, atol=0, rtol=0)
    assert module.training
    assert all(p.requires_grad and p.grad is None for p in module.parameters())
    assert torch.equal(torch.get_rng_state(), rng_state)


@pytest.mark.parametrize("count", [1, 2, 9])
def test_zero_epochs_evaluates_module_unchanged(count):
    module = SmallNetwork(2)
    actual = TorchClassifier(module, epochs=0).fit(IMAGES, LABELS).decision_function(IMAGES[:count])
    expected = module.eval()(PIXELS).diff().detach()[:count, 0]
    np.testing.assert_allclose(actual, expected, atol=1e-3)


def test_torch_classifier_follows_estimator_contract():
    classifier = TorchClassifier(SmallNetwork(), 20, learning_rate=0.01)
    with pytest.raises(NotFittedError):
        classifier.decision_function(IMAGES)
    pipeline = make_pipeline(FunctionTransformer(np.fliplr), classifier)
    assert cross_val_score(pipeline, IMAGES, LABELS, cv=2, scoring="roc_auc").tolist() == [1, 1]
    expected = classifier.fit(IMAGES, LABELS).decision_function(IMAGES)
    for other in (pickle.loads(pickle.dumps(classifier)), clone(classifier).fit(IMAGES, LABELS)):
        np.testing.assert_allclose(other.decision_function(IMAGES), expected, atol=0.05)
    assert classifier.fit(IMAGES, 1 - LABELS).score(IMAGES, 1 - LABELS) == 1


@pytest.mark.parametrize(
    ("classifier", "images", "labels", "message"),
    [
        (TorchClassifier(SmallNetwork(5)), IMAGES, LABELS, "one or two logits"),
        (TorchClassifier(SmallNetwork), IMAGES, LABELS, "must be a torch.nn.Module"),
        (TorchClassifier(SmallNetwork()), IMAGES / 255, LABELS, "must be uint8"),
        (TorchClassifier(SmallNetwork()), IMAGES, LABELS + 1, "0 or 1"),
        (TorchClassifier(SmallNetwork()), IMAGES, 0 * LABELS, "both classes"),
        (NetworkClassifier("resnet"), IMAGES, LABELS, "Unknown architecture"),
    ],
)
def test_invalid_input_is_refused(classifier, images, labels, message):
    with pytest.raises(FasbookError, match=message):
        classifier.fit(images, labels)


def test_early_stopping_restores_best_epoch():
    classifier = TorchClassifier(SmallNetwork(), 25, learning_rate=0.01, patience=2)
    classifier.fit(IMAGES, LABELS, dev=LabeledImages(IMAGES, 1 - LABELS))
    dev_losses = classifier.history_[:, 1]
    assert len(dev_losses) == classifier.best_epoch_ + 2 < 25
    loss = np.logaddexp(0, (2 * LABELS - 1) * classifier.decision_function(IMAGES)).mean()
    assert loss == pytest.approx(dev_losses.min(), abs=0.02)


def test_single_crop_is_not_padded_and_scores_as_in_batch(alexnet):
    expected, batch_sizes = alexnet.decision_function(IMAGES), []
    with alexnet.network.register_forward_pre_hook(lambda _, x: batch_sizes.append(len(x[0]))):
        actual = alexnet.decision_function(IMAGES[9:10])
    assert batch_sizes == [1]
    np.testing.assert_allclose(actual, expected[9:10], atol=0.02)
    assert alexnet.decision_function(IMAGES[:0]).shape == (0,)


def test_folded_network_agrees_with_plain_float32(alexnet):
    plain = ARCHITECTURES["alexnet-bn"].build("", False).eval()
    plain.load_state_dict({name: torch.tensor(w) for name, w in alexnet.weights_.items()})
    assert not any(isinstance(layer, nn.BatchNorm2d) for layer in alexnet.network.modules())
    np.testing.assert_allclose(alexnet.decision_function(IMAGES), plain(PIXELS).detach(), atol=0.02)


def test_last_stage_training_runs_frozen_stages_once(monkeypatch):
    torch.manual_seed(0)
    architecture, image_counts = ARCHITECTURES["resnet18"], []
    network = architecture.build(architecture.checkpoint_name, False)
    initial = deepcopy(network.state_dict())
    network.backbone.conv1.register_forward_pre_hook(lambda _, x: image_counts.append(len(x[0])))
    monkeypatch.setitem(ARCHITECTURES, "resnet18", replace(architecture, build=lambda *_: network))
    classifier = NetworkClassifier("resnet18", epochs=3, last_stage_frames=8).fit(IMAGES, LABELS)
    changed = [k for k, v in classifier.weights_.items() if not np.array_equal(v, initial[k])]
    assert classifier.trains_last_stage_only
    assert {name.split(".")[1] for name in changed} == {"layer4", "weight", "bias"}
    assert sum(image_counts) == 8
    assert classifier.history_[-1, 0] < classifier.history_[0, 0]


def test_long_training_uses_no_compiler_or_graph_capture(monkeypatch):
    monkeypatch.delattr(torch, "compile")
    monkeypatch.delattr(torch.cuda, "CUDAGraph")
    for batch_size in (2, 3):
        classifier = TorchClassifier(SmallNetwork(), 2000, batch_size=batch_size, patience=1)
        classifier.fit(IMAGES, LABELS, dev=LabeledImages(IMAGES, 1 - LABELS))
        assert np.isfinite(classifier.history_).all()


@pytest.mark.slow
def test_onnx_graph_matches_decision_function(alexnet):
    onnxruntime = pytest.importorskip("onnxruntime")
    for classifier in (alexnet, TorchClassifier(SmallNetwork(2), 0).fit(IMAGES, LABELS)):
        session = onnxruntime.InferenceSession(classifier.to_onnx((32, 32, 3)).SerializeToString())
        actual = [session.run(["logit"], {"pixels": PIXELS[[i]].numpy()})[0][0] for i in range(2)]
        np.testing.assert_allclose(actual, classifier.decision_function(IMAGES[:2]), atol=0.02)
