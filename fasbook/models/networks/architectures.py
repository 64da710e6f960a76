"""The networks by name, and their pretrained weights."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial, reduce
from typing import Any

import timm
import torch
import torchvision
from torch import nn

from fasbook.models.checkpoints import fetch_weights
from fasbook.models.networks.adapter import add_adapters
from fasbook.models.networks.cdcn import CDCN
from fasbook.models.networks.network import Network
from fasbook.models.networks.training import TrainingRecipe, configure_adamw

_VIT = "vit_base_patch16_224.augreg2_in21k_ft_in1k"


def _build_timm_network(name: str, pretrained: bool, size: int = 224) -> Network:
    overlay = {"file": fetch_weights(name)} if pretrained else {}
    backbone: Any = timm.create_model(
        name, pretrained=pretrained, pretrained_cfg_overlay=overlay, num_classes=0
    )
    head = nn.Linear(backbone.head_hidden_size, 1)
    config = backbone.pretrained_cfg
    return Network(backbone, head, size, (config["mean"], config["std"]))


def _build_adapted_vit(name: str, pretrained: bool) -> Network:
    network = _build_timm_network(name, pretrained)
    add_adapters(network.backbone)
    return network


def _build_alexnet(name: str, pretrained: bool) -> Network:
    backbone = torchvision.models.alexnet()
    backbone.classifier[-1] = nn.Identity()
    for layer in backbone.features:
        if isinstance(layer, nn.Conv2d):
            nn.init.kaiming_normal_(layer.weight)  # under torch's default, activations vanish
    return Network(backbone, nn.Linear(4096, 1), 128)


class _BatchNormAlexNet(Network):
    """AlexNet's convolutions with batch normalization and global pooling, on high-pass input.

    The filter removes the lighting, so that it learns texture from a few hundred crops.
    """

    def __init__(self) -> None:
        backbone = nn.Sequential()
        with torch.device("meta"):
            layers = torchvision.models.alexnet().features[:-1]
        for layer in layers:
            backbone.append(layer.to_empty(device=torch.get_default_device()))
            if isinstance(layer, nn.Conv2d):
                layer.reset_parameters()
                backbone.append(nn.BatchNorm2d(layer.out_channels))
        backbone.extend([nn.AdaptiveAvgPool2d(1), nn.Flatten()])
        super().__init__(backbone, nn.Linear(256, 1), 128, ((0.0,) * 3, (0.05,) * 3))

    def normalize(self, pixels: torch.Tensor) -> torch.Tensor:
        if self.training:  # random 64 px patches, with random exposure and white balance
            corners = torch.randint(self.size - 63, (len(pixels), 2), device="cpu").tolist()
            patches = [pixels[i, :, y : y + 64, x : x + 64] for i, (y, x) in enumerate(corners)]
            noise = torch.randn(len(pixels), 4, 1, 1, device=pixels.device)
            gains = torch.exp(0.3 * noise[:, :1] + 0.08 * noise[:, 1:])
            pixels = (torch.stack(patches) * gains).clamp(0, 1)
        local_mean = _sum_windows(pixels) / _sum_windows(torch.ones_like(pixels[:1]))
        return super().normalize(pixels - local_mean)


def _sum_windows(maps: torch.Tensor) -> torch.Tensor:
    """Sum each zero-padded 5 × 5 window. On a CPU, ``avg_pool2d`` is several times slower."""
    height, width = maps.shape[2:]
    padded = nn.functional.pad(maps, (2, 2, 2, 2))
    rows = reduce(torch.add, (padded[:, :, i : i + height] for i in range(5)))
    return reduce(torch.add, (rows[..., i : i + width] for i in range(5)))


@dataclass(frozen=True)
class Architecture:
    """How to build and train one network."""

    build: Callable[[str, bool], Network]  # takes checkpoint_name, and whether to load it
    checkpoint_name: str  # timm's name, or "" for a network that trains from scratch
    recipe: TrainingRecipe


_build_128px_network = partial(_build_timm_network, size=128)
# FASS's recipe: SGD from 1e-2, decaying exponentially to 1e-8 in epoch 100.
_FASS_RECIPE = TrainingRecipe(
    partial(torch.optim.SGD, lr=1e-2, momentum=0.9, weight_decay=5e-4, fused=True),
    decay=1e-6 ** (1 / 99),
)
_ALEXNET_RECIPE = configure_adamw(5e-4, decay=0.9)

ARCHITECTURES = {
    "resnet50": Architecture(_build_timm_network, "resnet50.tv_in1k", _FASS_RECIPE),
    # The forest paper gives no recipe for its networks, so these are the usual learning rates.
    "alexnet": Architecture(_build_alexnet, "", configure_adamw(1e-4)),
    "alexnet-bn": Architecture(lambda *_: _BatchNormAlexNet(), "", _ALEXNET_RECIPE),
    "vgg16": Architecture(_build_128px_network, "vgg16.tv_in1k", configure_adamw(2e-5)),
    "resnet18": Architecture(_build_128px_network, "resnet18.a1_in1k", configure_adamw(5e-4)),
    "cdcn": Architecture(lambda *_: CDCN(), "", configure_adamw(1e-4, chunk_size=8)),
    "vit-b16": Architecture(_build_timm_network, _VIT, configure_adamw(2e-5, chunk_size=16)),
    "vit-s-adapter": Architecture(_build_adapted_vit, _VIT, configure_adamw(1e-3, chunk_size=16)),
}
