"""Baseline implementations with standard libraries, following their documentation."""

from collections.abc import Callable
from functools import partial
from unittest.mock import patch

import cv2
import numpy as np
import torch
import torchvision
from facenet_pytorch import MTCNN
from skimage.feature import local_binary_pattern
from sklearn.ensemble import ExtraTreesClassifier, RandomForestClassifier
from torch.utils.data import DataLoader, TensorDataset

from fasbook.data.folds import assign_folds
from fasbook.features.color_spaces import convert_color_space
from fasbook.features.texture import SCALES

#: torchvision's names for the networks of the forest paper's Table 5, and for FASS's.
NETWORKS = {"resnet18": "resnet18", "vgg16": "vgg16", "vit-b16": "vit_b_16", "resnet50": "resnet50"}


def compute_skimage_lbp(images: np.ndarray) -> list[np.ndarray]:
    """Return the YCbCr window histograms of each of the three scales, from scikit-image's codes."""

    def count_codes(channel: np.ndarray, points: int, radius: int) -> list[np.ndarray]:
        codes = local_binary_pattern(channel, points, radius, "nri_uniform").astype(np.intp)
        windows = np.lib.stride_tricks.sliding_window_view(codes, (32, 32))[::16, ::16]
        bin_count = points * (points - 1) + 3
        return [np.bincount(window, minlength=bin_count) for window in windows.reshape(-1, 32 * 32)]

    channels = np.concatenate(convert_color_space(images, "ycbcr").transpose(0, 3, 1, 2))
    return [
        np.reshape([count_codes(channel, *scale) for channel in channels], (len(images), -1))
        for scale in SCALES
    ]


def compute_opencv_brisque(images: np.ndarray) -> list[np.ndarray]:
    """Return BRISQUE's 36 features of each image."""
    compute = cv2.quality.QualityBRISQUE_computeFeatures
    return [compute(cv2.cvtColor(image, cv2.COLOR_RGB2GRAY)) for image in images]


def fit_sklearn_cascade(
    table: np.ndarray, y: np.ndarray, trees: int, layers: int, n_jobs: int = -1
) -> np.ndarray:
    """Fit `DeepForest`'s cascade on scikit-learn's forests. Return its out-of-fold output."""
    table = inputs = table.astype(np.float32)  # once, or every forest would convert it
    for layer in range(layers):
        outputs = np.empty((8, len(y), 2), np.float32)
        for index, output in enumerate(outputs):
            options = {"n_jobs": n_jobs, "random_state": 8 * layer + index}
            if index < 4:
                forest = RandomForestClassifier(trees, **options)
            else:
                forest = ExtraTreesClassifier(trees, max_features=1, **options)
            folds = assign_folds(y, None, 3, options["random_state"])
            for is_test in (folds == fold for fold in np.unique(folds)):
                output[is_test] = forest.fit(inputs[~is_test], y[~is_test]).predict_proba(
                    inputs[is_test]
                )
        inputs = np.hstack([*outputs, table])
    return outputs.mean(axis=0)


def load_facenet_mtcnn(**options: float) -> MTCNN:
    """Load facenet-pytorch's face detector, whose weights need ``weights_only=False``."""
    with patch("torch.load", partial(torch.load, weights_only=False)):
        return MTCNN(**options)


def _build_network(name: str, device: str) -> torch.nn.Module:
    return torchvision.models.get_model(NETWORKS[name], num_classes=1).to(device)


def build_torchvision_scorer(name: str, device: str) -> Callable[[np.ndarray], torch.Tensor]:
    """Return torchvision's network in float32, as a function of uint8 images of 224 px."""
    network = _build_network(name, device).eval()

    @torch.inference_mode()
    def score_images(images: np.ndarray) -> torch.Tensor:
        pixels = torch.tensor(images).permute(0, 3, 1, 2).contiguous().to(device) / 255
        return network(pixels).cpu()  # the copy waits for a GPU to finish

    return score_images


def train_torchvision_resnet50(
    images: np.ndarray, y: np.ndarray, batch_size: int, device: str
) -> float:
    """Build ResNet-50 and train it for an epoch in float32. Return the last loss."""
    network = _build_network("resnet50", device)
    optimizer = torch.optim.SGD(network.parameters(), lr=1e-2, momentum=0.9, weight_decay=5e-4)
    examples = TensorDataset(torch.tensor(images).permute(0, 3, 1, 2), torch.tensor(y).float())
    for pixels, labels in DataLoader(examples, batch_size, shuffle=True):
        optimizer.zero_grad()
        logits = network(pixels.contiguous().to(device) / 255)[:, 0]
        loss = torch.nn.functional.binary_cross_entropy_with_logits(logits, labels.to(device))
        loss.backward()
        optimizer.step()
    return loss.item()
