import cv2
import numpy as np
import pytest

from fasbook.models.probe.backbones import BACKBONES, Backbone
from fasbook.models.probe.classifier import LinearProbe


@pytest.fixture(scope="session")
def scenes():
    """Crops, labels and subjects. An attack's face is on a white sheet; backgrounds vary."""
    rng = np.random.default_rng(0)
    labels, subjects = np.tile([0, 1], 24), np.repeat(np.arange(6), 8)
    crops = np.empty((48, 64, 64, 3), np.uint8)
    for crop, label in zip(crops, labels, strict=True):
        crop[:] = rng.integers(50, 130) + rng.integers(-4, 5, crop.shape)
        x, y = rng.integers(29, 36, 2).tolist()
        if label:
            cv2.ellipse(crop, (x, 70), (30, 20), 0, 0, 360, (20, 20, 30), -1)
        else:
            cv2.rectangle(crop, (x - 20, y - 24), (x + 20, y + 24), (235, 235, 235), -1)
        cv2.ellipse(crop, (x, y), (11, 15), 0, 0, 360, (200, 150, 120), -1)
    crops.flags.writeable = False
    return crops, labels, subjects


@pytest.fixture(scope="session")
def two_view_scenes(scenes):
    """`scenes` with a detail view of noise."""
    crops, labels, subjects = scenes
    detail = np.random.default_rng(0).integers(120, 128, crops.shape, dtype=np.uint8)
    return np.concatenate([crops, detail], axis=2), labels, subjects


@pytest.fixture(scope="session")
def tiny_probe(two_view_scenes):
    """A `LinearProbe` on one random transformer block, fitted to the first four subjects."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setitem(BACKBONES, "tiny", Backbone("vit_tiny_patch16_224", "", 32, (0,)))
        probe = LinearProbe("tiny", examples=40, pretrained=False)
        yield probe.fit(*(part[:32] for part in two_view_scenes))
