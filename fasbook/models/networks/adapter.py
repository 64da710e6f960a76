"""The statistical adapter for a frozen vision transformer (Cai et al., 2024)."""

import math

import torch
from torch import nn
from torch.nn import functional

from fasbook.models.networks.cdcn import CentralDifference


def _apply_quick_gelu(values: torch.Tensor) -> torch.Tensor:
    return values * torch.sigmoid(1.702 * values)


class _AdaptedLayer(nn.Module):
    """A frozen layer with a small trainable branch beside it."""

    def __init__(self, frozen: nn.Module, width: int, channels: int = 8) -> None:
        super().__init__()
        self.frozen = frozen
        self.down = nn.Linear(width, channels)
        self.convolution = CentralDifference(channels, channels)
        self.center = nn.Parameter(torch.zeros(channels, 1, 1))
        self.sharpness = nn.Parameter(torch.ones(channels, 1, 1))
        self.dropout = nn.Dropout(0.1)
        self.up = nn.Linear(channels, width)
        nn.init.dirac_(self.convolution.weight)
        # A zero-initialized branch leaves the pretrained output unchanged.
        nn.init.zeros_(self.up.weight)
        nn.init.zeros_(self.up.bias)

    def _compute_histogram(self, tokens: torch.Tensor) -> torch.Tensor:
        """Each token's soft count in one Gaussian bin per channel, over its 3×3 neighbors."""
        side = math.isqrt(tokens.shape[1])
        maps = self.convolution(tokens.transpose(1, 2).unflatten(2, (side, side)))
        membership = torch.exp(-(self.sharpness * (maps - self.center)).square())
        padded = functional.pad(membership, (1, 1, 1, 1))
        valid_mask = functional.pad(torch.ones_like(membership[:1, :1]), (1, 1, 1, 1))
        counts = functional.avg_pool2d(padded, 3, 1) / functional.avg_pool2d(valid_mask, 3, 1)
        return counts.flatten(2).transpose(1, 2)

    def forward(self, tokens: torch.Tensor, **options: object) -> torch.Tensor:
        projected = _apply_quick_gelu(self.down(tokens))
        counts = torch.cat(
            [self._compute_histogram(projected[:, :1]), self._compute_histogram(projected[:, 1:])],
            1,
        )
        return self.frozen(tokens, **options) + self.up(self.dropout(_apply_quick_gelu(counts)))


def add_adapters(transformer: nn.Module) -> None:
    """Freeze a timm vision transformer and put a branch beside each attention and MLP."""
    transformer.requires_grad_(False)
    for block in transformer.get_submodule("blocks").children():
        width = block.get_parameter("norm1.weight").numel()
        for name in ("attn", "mlp"):
            setattr(block, name, _AdaptedLayer(block.get_submodule(name), width))
