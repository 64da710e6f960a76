"""The members that only version-1 ``robust`` and ``fast`` models contain. They score with torch."""

from collections.abc import Callable
from functools import cached_property
from typing import Any, ClassVar

import numpy as np
import timm
import torch
from torch import nn

from fasbook._utils.device import get_compute_dtype, get_device
from fasbook.data.face_detection import resize_image
from fasbook.models.hardened.members import Member
from fasbook.models.networks.network import Network
from fasbook.models.networks.runtime import apply_in_chunks


class _PooledFeatures(nn.Module):
    """The spatial means of a DINOv2's even blocks or a MobileNetV3's last four stages."""

    def __init__(self, network: Any) -> None:
        super().__init__()
        self.network = network

    def forward(self, pixels: torch.Tensor) -> torch.Tensor:
        if hasattr(self.network, "get_intermediate_layers"):
            layers = self.network.get_intermediate_layers(
                pixels, (3, 5, 7, 9, 11), return_prefix_tokens=True, norm=True
            )
            return torch.cat([tokens.float().mean(1) for layer in layers for tokens in layer], 1)
        maps, means = self.network.bn1(self.network.conv_stem(pixels)), []
        for stage in self.network.blocks:
            maps = stage(maps)
            means.append(maps.mean((2, 3)))
        return torch.cat(means[2:], 1)


class _StoredProbe(Member):
    """A fitted logistic regression on a frozen timm network."""

    architecture: ClassVar[str]
    input_size: ClassVar[int]
    weights_: dict[str, np.ndarray]
    coef_: np.ndarray
    intercept_: float

    def __init__(self, *, pretrained: bool = True, random_state: int = 0) -> None:
        self.pretrained = pretrained
        self.random_state = random_state

    @cached_property
    def _network(self) -> Network:
        is_transformer = self.architecture.startswith("vit")
        options: dict[str, Any] = {"img_size": self.input_size} if is_transformer else {}
        dtype = get_compute_dtype() if is_transformer else torch.float32
        with torch.device("meta"):
            model = timm.create_model(self.architecture, num_classes=0, **options)
        model.conv_head = nn.Identity()
        weights = {key: torch.tensor(array, dtype=dtype) for key, array in self.weights_.items()}
        model.load_state_dict(weights, assign=True)
        network = Network(_PooledFeatures(model), nn.Identity(), self.input_size)
        return network.to(get_device()).eval().requires_grad_(False)

    def extract_features(self, images: np.ndarray) -> np.ndarray:
        return apply_in_chunks(self._network.extract_features, images)

    def score_features(self, features: np.ndarray) -> np.ndarray:
        return (features * self.coef_).sum(axis=1) + self.intercept_

    def get_differentiable_scorer(self, surrogate_factory: Any) -> Callable[[Any], Any]:
        network, intercept = self._network, self.intercept_
        return lambda pixels: (
            network.extract_features(pixels) @ pixels.new_tensor(self.coef_) + intercept
        )


class TransformerMember(_StoredProbe):
    """DINOv2-small at 112 px."""

    name = "transformer"
    architecture = "vit_small_patch14_dinov2"
    input_size = 112


class MobileNetMember(_StoredProbe):
    """MobileNetV3-Small at 128 px."""

    name = "mobilenet"
    architecture = "mobilenetv3_small_100"
    input_size = 128

    def extract_features(self, images: np.ndarray) -> np.ndarray:
        """Resize by area averaging first, as version 1 did."""
        size = self.input_size
        return super().extract_features(np.array([resize_image(x, size, size) for x in images]))
