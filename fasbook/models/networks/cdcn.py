"""The central difference convolutional network (Yu et al., 2020)."""

from itertools import pairwise

import torch
from torch import nn
from torch.nn import functional

from fasbook.models.networks.network import Network


class CentralDifference(nn.Conv2d):
    """A 3×3 convolution, minus θ times its response to the center pixel alone."""

    def __init__(self, in_channels: int, out_channels: int, theta: float = 0.7) -> None:
        super().__init__(in_channels, out_channels, 3, padding=1, bias=False)
        self.theta = theta

    def forward(self, maps: torch.Tensor) -> torch.Tensor:
        """Apply the convolution to maps of shape (n, channels, height, width)."""
        # The subtracted term is a 1×1 convolution, so it folds into the center tap.
        center = functional.pad(self.weight.sum((2, 3), keepdim=True), (1, 1, 1, 1))
        return functional.conv2d(maps, self.weight - self.theta * center, padding=1)


def _build_layers(*widths: int) -> list[nn.Module]:
    return [
        layer
        for n_in, n_out in pairwise(widths)
        for layer in (CentralDifference(n_in, n_out), nn.BatchNorm2d(n_out), nn.ReLU(True))
    ]


class _Backbone(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.stem = nn.Sequential(*_build_layers(3, 64))
        self.blocks = nn.ModuleList(
            nn.Sequential(*_build_layers(in_channels, 128, 196, 128), nn.MaxPool2d(3, 2, 1))
            for in_channels in (64, 128, 128)
        )
        self.merge = nn.Sequential(*_build_layers(384, 128, 64))

    def forward(self, pixels: torch.Tensor) -> torch.Tensor:
        maps, levels = self.stem(pixels), []
        for block in self.blocks:
            maps = block(maps)
            levels.append(functional.interpolate(maps, 32, mode="bilinear"))
        return self.merge(torch.cat(levels, 1))


class CDCN(Network):
    """Regresses a 32×32 map, and scores by its mean.

    The original regresses the face's depth, from labels that a second network makes. Here the
    target is 1 everywhere for a bona fide crop and 0 for an attack.
    """

    def __init__(self) -> None:
        head = nn.Sequential(CentralDifference(64, 1), nn.ReLU())
        super().__init__(_Backbone(), head, 256, ((0.5,) * 3, (0.5,) * 3))

    def forward(self, pixels: torch.Tensor) -> torch.Tensor:
        """Return the mean of the map minus 0.5."""
        return super().forward(pixels) - 0.5

    def compute_loss(self, pixels: torch.Tensor, labels: torch.Tensor) -> torch.Tensor:
        """Return the squared error plus the contrastive depth loss, over the eight neighbors."""
        errors = self.head(self.extract_features(pixels)).float() - labels.view(-1, 1, 1, 1)
        patches = functional.unfold(errors, 3)
        contrasts = (patches - patches[:, 4:5]).square().sum(1).mean(1) / 8
        return errors.square().mean((1, 2, 3)) + contrasts
