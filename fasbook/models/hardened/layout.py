"""Small adversarially trained networks on a crop's coarse layout. This module imports torch."""

from collections.abc import Callable
from copy import copy
from functools import cache, cached_property
from threading import Lock
from typing import Any, ClassVar, Self

import numpy as np
import torch
from torch import nn
from torch.nn import functional

from fasbook._utils.device import get_device, to_device
from fasbook._utils.parallel import parallel_map, show_progress
from fasbook.models.base import DifferentiableScorer
from fasbook.models.hardened.members import Member
from fasbook.models.networks.runtime import apply_in_chunks, convert_to_tensor

_INPUT_SIZE = 64  # edges are measured at this resolution
_CELL_COUNT = 16  # projections each side
_DIRECTION_COUNT = 8
_BATCH_SIZE = 32
_seed_lock = Lock()  # threads share the generator that draws a new network's weights


@cache
def _build_smoothing_matrix(length: int, count: int, width: float) -> np.ndarray:
    """Return the map from ``length`` values to ``count`` Gaussian means, ``width`` steps wide."""
    step = length / count
    offsets = np.arange(length) + 0.5 - step * (np.arange(count)[:, None] + 0.5)
    distances = np.abs(offsets) / (width * step)
    # The tails would be denormal numbers, which slow some processors a hundredfold.
    weights = np.exp(-(distances**2) / 2) * (distances < 5)
    return weights / weights.sum(axis=1, keepdims=True)


def _smooth_maps(maps: torch.Tensor, count: int, width: float) -> torch.Tensor:
    matrix = maps.new_tensor(_build_smoothing_matrix(maps.shape[-1], count, width))
    return matrix @ maps @ matrix.T


def _downsample_view(pixels: torch.Tensor) -> torch.Tensor:
    """Return the first square view of each crop, at `_INPUT_SIZE`."""
    return functional.adaptive_avg_pool2d(pixels[..., : pixels.shape[-2]], _INPUT_SIZE)


class _EighthPower(torch.autograd.Function):
    """x ** 8, in half the memory passes of three squarings and their gradients."""

    @staticmethod
    def forward(context: Any, values: torch.Tensor) -> torch.Tensor:
        seventh = values.square().add_(1e-6).pow_(3).mul_(values)  # both floors avoid denormals
        context.save_for_backward(seventh)
        return (seventh * values).add_(1e-6)

    @staticmethod
    def backward(context: Any, gradient: torch.Tensor) -> torch.Tensor:
        return (gradient * context.saved_tensors[0]).mul_(8)


def compute_layout_maps(pixels: torch.Tensor) -> torch.Tensor:
    """Return edge strength in eight directions, then redness, with shape (n, 9, 16, 16)."""
    planes = 255 * _downsample_view(pixels).contiguous()
    # Nearly a logarithm, so that an edge counts the same in shadow as in light.
    tones = (
        1000 * ((_smooth_maps(planes.mean(1, keepdim=True), _INPUT_SIZE, 0.7) + 30) / 140) ** 0.15
    )
    horizontal = tones[..., 1:-1, 2:] - tones[..., 1:-1, :-2]
    vertical = tones[..., 2:, 1:-1] - tones[..., :-2, 1:-1]
    # A direction gets the edge's strength times the eighth power of a cosine, which reaches little
    # past the next direction. The slopes are scaled so that one power gives both factors.
    slopes = torch.cat([horizontal, vertical], 1) * (
        horizontal * horizontal + vertical * vertical + 1
    ) ** (-7 / 16)
    angles = torch.arange(_DIRECTION_COUNT, device=pixels.device) * np.pi / _DIRECTION_COUNT
    projections = torch.stack([angles.cos(), angles.sin()], 1) @ slopes.flatten(2)
    edges = _smooth_maps(
        _EighthPower.apply(projections).unflatten(2, slopes.shape[2:]), _CELL_COUNT, 0.5
    )
    # Dividing by the contrast of a wide neighborhood keeps faint edges faint. The usual local
    # normalization would amplify a perturbation of a few gray levels on a plain wall.
    contrast = (_smooth_maps((edges * edges).sum(1, keepdim=True), _CELL_COUNT, 5) + 4).sqrt()

    colors = _smooth_maps(planes, _CELL_COUNT, 0.5)
    redness = (colors[:, :1] - colors[:, 1:2]) / (colors.mean(1, keepdim=True) + 40)
    redness = redness - redness.mean((2, 3), keepdim=True)
    return torch.cat([(edges / contrast + 0.15).sqrt() - 0.55, 2 * redness], 1)


class _LayoutNetwork(nn.Module):
    """Three convolutions and global average pooling."""

    def __init__(self) -> None:
        super().__init__()
        self.convolutions = nn.Sequential()
        for inputs, outputs, stride in (_DIRECTION_COUNT + 1, 32, 1), (32, 48, 2), (48, 64, 2):
            convolution = nn.Conv2d(inputs, outputs, 3, stride, 1, bias=False)
            self.convolutions.extend([convolution, nn.BatchNorm2d(outputs), nn.ReLU()])
        self.head = nn.Linear(64, 1)

    def forward(self, pixels: torch.Tensor) -> torch.Tensor:
        maps = compute_layout_maps(pixels).contiguous(memory_format=torch.channels_last)
        return self.head(self.convolutions(maps).mean((2, 3))).flatten()


class _PixelNetwork(nn.Module):
    """Six convolutions and global average pooling."""

    def __init__(self) -> None:
        super().__init__()
        self.convolutions, inputs = nn.Sequential(), 3
        for outputs, stride in (16, 2), (32, 2), (32, 1), (64, 2), (64, 1), (64, 2):
            convolution = nn.Conv2d(inputs, outputs, 3, stride, 1, bias=False)
            self.convolutions.extend([convolution, nn.BatchNorm2d(outputs), nn.ReLU()])
            inputs = outputs
        self.head = nn.Linear(inputs, 1)

    def forward(self, pixels: torch.Tensor) -> torch.Tensor:
        return self.head(self.convolutions(_downsample_view(pixels) - 0.5).mean((2, 3))).flatten()


class LayoutMember(Member):
    """A three-layer CNN on 16 x 16 edge-orientation and redness maps.

    It is adversarially trained with FGSM from a random start (Wong et al., 2020).

    Parameters
    ----------
    epsilon : float
        The L-infinity bound of the training perturbations, in gray levels. 0 disables them.
    epochs : int
    random_state : int
    """

    name = "layout"
    _network_class: ClassVar[type[nn.Module]] = _LayoutNetwork

    def __init__(self, *, epsilon: float = 8, epochs: int = 8, random_state: int = 0) -> None:
        self.epsilon = epsilon
        self.epochs = epochs
        self.random_state = random_state

    def extract_features(self, images: np.ndarray) -> np.ndarray:
        """Return the first view of each crop at 64 px, in float16."""
        pixels = 255 * _downsample_view(convert_to_tensor(images))
        return pixels.permute(0, 2, 3, 1).half().cpu().numpy()

    def fit_features(self, features: np.ndarray, y: np.ndarray) -> Self:
        """Train the network on class-balanced batches of perturbed crops."""
        rng = np.random.default_rng(self.random_state)
        steps = self.epochs * len(y) // _BATCH_SIZE + 1
        classes = [np.flatnonzero(y == label) for label in (0, 1)]
        labels = to_device(np.arange(2, dtype=np.float32).repeat(_BATCH_SIZE // 2))
        with _seed_lock, torch.random.fork_rng(devices=[]):
            torch.manual_seed(self.random_state)
            network = self._network_class().to(get_device())
        optimizer = torch.optim.AdamW(network.parameters(), weight_decay=0.05, fused=True)
        for step in show_progress(range(steps), "Training the veto"):
            progress = (step + 0.5) / steps
            optimizer.param_groups[0]["lr"] = 4e-3 * min(progress / 0.15, (1 - progress) / 0.85)
            indices = np.concatenate([rng.choice(rows, _BATCH_SIZE // 2) for rows in classes])
            crops = features[indices, :, ::-1] if step % 2 else features[indices]
            pixels = convert_to_tensor(crops.astype(np.float32))
            epsilon = self.epsilon / 255 * min(1, 2.5 * progress)  # warm-up
            pixels = _perturb_pixels(network.eval(), pixels, labels, epsilon, rng)
            # Softened targets bound the margins, so the folds' networks share one scale.
            targets = 0.02 + 0.96 * labels
            loss = functional.binary_cross_entropy_with_logits(network.train()(pixels), targets)
            optimizer.zero_grad()
            loss.backward()
            nn.utils.clip_grad_norm_(network.parameters(), 1)
            optimizer.step()
        self.weights_ = {name: w.cpu().numpy() for name, w in network.state_dict().items()}
        self.__dict__.pop("_network", None)
        return self

    def fit_subsets(
        self, features: np.ndarray, y: np.ndarray, masks: list[np.ndarray]
    ) -> list[Self]:
        """Train the networks in parallel on one thread each, as each is too small for several."""
        thread_count = torch.get_num_threads()
        torch.set_num_threads(1)
        try:
            return parallel_map(lambda m: copy(self).fit_features(features[m], y[m]), masks)
        finally:
            torch.set_num_threads(thread_count)

    @cached_property
    def _network(self) -> nn.Module:
        with torch.device("meta"):
            network = self._network_class()
        network.load_state_dict({k: torch.tensor(w) for k, w in self.weights_.items()}, assign=True)
        return network.to(get_device()).eval().requires_grad_(False)

    def score_features(self, features: np.ndarray) -> np.ndarray:
        """Return the logit of each row of `extract_features`."""
        return apply_in_chunks(self._network, features.astype(np.float32)).astype(float)

    def get_differentiable_scorer(
        self, surrogate_factory: Callable[[Any], DifferentiableScorer]
    ) -> DifferentiableScorer:
        """Return the network, which needs no surrogate."""
        return self._network


class PixelMember(LayoutMember):
    """A six-layer CNN on 64 px pixels, with the training and parameters of `LayoutMember`.

    It separates screens from faces on unseen cameras better, and is the veto of ``hardened``.
    """

    name = "pixel"
    uses_simulated_attacks = False  # at 64 px, many are within epsilon of a bona fide crop
    _network_class = _PixelNetwork


def _perturb_pixels(
    network: nn.Module,
    pixels: torch.Tensor,
    labels: torch.Tensor,
    epsilon: float,
    rng: np.random.Generator,
) -> torch.Tensor:
    """Take one FGSM step from a random start, within ``epsilon``."""
    change = epsilon * (to_device(rng.random(pixels.shape, np.float32)) - 0.5)
    start = (pixels + change).clamp(0, 1).requires_grad_()
    (gradient,) = torch.autograd.grad((network(start) * (1 - 2 * labels)).sum(), start)
    change = (change + 1.25 * epsilon * gradient.sign()).clamp(-epsilon, epsilon)
    return (pixels + change).clamp(0, 1)
