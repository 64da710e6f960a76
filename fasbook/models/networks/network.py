"""Modules that map pixels from 0 to 1 to one logit of bona fide per image."""

import torch
from torch import nn
from torch.nn import functional

from fasbook._utils.validation import FasbookError

IMAGENET = ((0.485, 0.456, 0.406), (0.229, 0.224, 0.225))


class LogitModule(nn.Module):
    """The base class of the modules that `train_network` accepts."""

    def compute_loss(self, pixels: torch.Tensor, labels: torch.Tensor) -> torch.Tensor:
        """Return the training loss of each image."""
        return functional.binary_cross_entropy_with_logits(self(pixels), labels, reduction="none")


class LogitAdapter(LogitModule):
    """Reduces the one or two logits of any module to one: class 1 minus class 0."""

    def __init__(self, module: nn.Module) -> None:
        super().__init__()
        self.module = module

    def forward(self, pixels: torch.Tensor) -> torch.Tensor:
        """Return float32 logits of shape (n,)."""
        # A module that calls Tensor.view fails on channels-last input.
        logits, count = self.module(pixels.contiguous()), len(pixels)
        shape = tuple(logits.shape) if isinstance(logits, torch.Tensor) else type(logits).__name__
        # Tensor.squeeze drops the batch axis of a single image.
        if shape not in [(count,), (count, 1), (count, 2), *([(), (2,)] if count == 1 else [])]:
            raise FasbookError(
                f"module must return a tensor with one or two logits per image, but returned "
                f"{shape} for {count} images. With timm, pass num_classes=1."
            )
        logits = logits.float().reshape(count, -1)
        return logits[:, 0] if logits.shape[1] == 1 else logits[:, 1] - logits[:, 0]


class Network(LogitModule):
    """A backbone and a head, with resizing to ``size`` and (mean, std) ``normalization`` inside."""

    mean: torch.Tensor
    std: torch.Tensor

    def __init__(
        self,
        backbone: nn.Module,
        head: nn.Module,
        size: int,
        normalization: tuple[tuple[float, ...], tuple[float, ...]] = IMAGENET,
    ) -> None:
        super().__init__()
        self.backbone, self.head, self.size = backbone, head, size
        self.register_buffer("mean", torch.tensor(normalization[0]).view(1, 3, 1, 1))
        self.register_buffer("std", torch.tensor(normalization[1]).view(1, 3, 1, 1))

    def normalize(self, pixels: torch.Tensor) -> torch.Tensor:
        """Standardize resized pixels."""
        return (pixels - self.mean) / self.std

    def preprocess(self, pixels: torch.Tensor) -> torch.Tensor:
        """Return the backbone's input."""
        if pixels.shape[-2:] != (self.size, self.size):
            pixels = functional.interpolate(pixels, self.size, mode="bilinear", antialias=True)
        dtype = next(self.backbone.parameters()).dtype
        return self.normalize(pixels).to(dtype, memory_format=torch.channels_last)

    def extract_features(self, pixels: torch.Tensor) -> torch.Tensor:
        """Return the backbone's output in float32."""
        return self.backbone(self.preprocess(pixels)).float()

    def forward(self, pixels: torch.Tensor) -> torch.Tensor:
        """Return float32 logits of shape (n,)."""
        features = self.extract_features(pixels)
        # In bfloat16, different crops would get equal scores.
        with torch.autocast(pixels.device.type, enabled=False):
            return self.head(features).flatten(1).mean(1)
