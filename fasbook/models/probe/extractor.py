"""The frozen feature extractors, and their conversion to ONNX. This module imports torch."""

from contextlib import ExitStack
from functools import reduce
from itertools import product
from math import gcd
from typing import Any

import numpy as np
import timm
import torch
from scipy.linalg import hadamard
from torch import nn
from torch.nn import functional

from fasbook._utils.cache import cached
from fasbook.models.checkpoints import fetch_weights
from fasbook.models.probe.backbones import Backbone

_MIN_FREQUENCY = 0.1  # cycles per pixel; the face itself dominates below
_PEAK_COUNT = 16
_HADAMARD_SIZE = 32
_MAX_INT8_WEIGHT = 63  # larger products saturate 16 bits on AVX2 processors


class Periodicity(nn.Module):
    """The mean log ratio of peak to local spectral power, over a square image's highest peaks.

    Skin has a smooth spectrum. A screen's pixel grid, its moiré and a halftone add peaks.
    """

    cosines: torch.Tensor
    sines: torch.Tensor
    is_searched: torch.Tensor

    def __init__(self, size: int) -> None:
        super().__init__()
        # The DFT as matrices, with a square-root Hann window. Half of the spectrum suffices.
        frequencies = torch.arange(-size // 2, size // 2) / size
        angles = 2 * torch.pi * frequencies[:, None] * torch.arange(size)
        window = torch.hann_window(size).sqrt() / size**0.5
        self.row_count = size // 2 + 8
        radii = torch.hypot(frequencies[: size // 2 + 1, None], frequencies)
        self.register_buffer("cosines", angles.cos() * window)
        self.register_buffer("sines", angles.sin() * window)
        # JPEG's 8 px blocks add peaks at multiples of 1/8, in bona fide frames too.
        is_harmonic = (frequencies - (8 * frequencies).round() / 8).abs() < 1.5 / size
        is_block_peak = is_harmonic[: size // 2 + 1, None] & is_harmonic
        self.register_buffer("is_searched", ((radii > _MIN_FREQUENCY) & ~is_block_peak).float())

    def forward(self, pixels: torch.Tensor) -> torch.Tensor:
        """Map pixels of shape (n, 3, size, size), from 0 to 1, to values of shape (n,)."""
        gray = 85 * (pixels[:, :1] + pixels[:, 1:2] + pixels[:, 2:])
        residual = gray - _apply_box_filter(gray, 5)
        # Local contrast normalization keeps strong edges from masking a faint pattern.
        residual = residual / (_apply_box_filter(residual * residual, 5) + 1).sqrt()
        even, odd = (basis[: self.row_count] @ residual for basis in (self.cosines, self.sines))
        real = even @ self.cosines.T - odd @ self.sines.T
        imaginary = even @ self.sines.T + odd @ self.cosines.T
        power = real * real + imaginary * imaginary + 1e-3
        ratios = _apply_box_filter(power, 3) / _apply_box_filter(power, 15)
        ratios = ratios[:, 0, : len(self.is_searched)] * self.is_searched
        return (ratios.flatten(1).topk(_PEAK_COUNT).values + 1e-6).log().mean(1)


def _apply_box_filter(maps: torch.Tensor, size: int) -> torch.Tensor:
    """Average over a square window. In ONNX Runtime, sums of slices are faster than pooling."""
    maps = functional.pad(maps, [size // 2] * 4, mode="reflect")
    # A window of 15 is five adjacent windows of 3, which takes 6 additions in place of 14.
    passes = [(3, 1), (size // 3, 3)] if size % 3 == 0 else [(size, 1)]
    for axis, (count, step) in product((2, 3), passes):
        length = maps.shape[axis] - (count - 1) * step
        maps = reduce(torch.add, [maps.narrow(axis, i * step, length) for i in range(count)])
    return maps / size**2


class _TransformerEncoder(nn.Module):
    """Returns the class token and the mean patch token after each of ``blocks``."""

    def __init__(self, network: Any, blocks: tuple[int, ...]) -> None:
        super().__init__()
        network.blocks = network.blocks[: blocks[-1] + 1]
        self.network: Any = network
        self.blocks = list(blocks)

    def forward(self, pixels: torch.Tensor) -> list[torch.Tensor]:
        features = []
        options = {"return_prefix_tokens": True, "output_fmt": "NLC", "intermediates_only": True}
        for tokens in self.network.forward_intermediates(pixels, self.blocks, **options):
            patches, prefix = (functional.layer_norm(t, t.shape[-1:]) for t in tokens)
            features += [prefix[:, 0], patches.mean(1)]
        return features


class _MobileNetEncoder(nn.Module):
    """Returns the channel means inside and after each block, then the network's embedding."""

    def __init__(self, network: Any) -> None:
        super().__init__()
        self.network: Any = network

    def forward(self, pixels: torch.Tensor) -> list[torch.Tensor]:
        features: list[torch.Tensor] = []

        def record_means(module: nn.Module, inputs: Any, maps: torch.Tensor) -> None:
            features.append(functional.adaptive_avg_pool2d(maps, 1).flatten(1))

        blocks = [block for stage in self.network.blocks for block in stage]
        # bn2 follows the depthwise convolution. The first three blocks' maps are too large to pool.
        layers = blocks + [block.bn2 for block in blocks[3:-1]]
        with ExitStack() as hooks:
            for layer in layers:
                hooks.enter_context(layer.register_forward_hook(record_means))
            embedding = self.network(pixels)
        return [*features, embedding]


class FeatureExtractor(nn.Module):
    """Maps crops to the backbone's features of the context view and the detail view's periodicity.

    The input has shape (n, 3, size, 2 * size) and values from 0 to 1. The periodicity is the last
    output column.
    """

    mean: torch.Tensor
    std: torch.Tensor
    resampling: torch.Tensor

    def __init__(self, backbone: Backbone, size: int, pretrained: bool, seed: int) -> None:
        super().__init__()
        overlay = {"file": fetch_weights(backbone.checkpoint)} if pretrained else {}
        options: dict[str, Any] = {"img_size": backbone.input_size} if backbone.blocks else {}
        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(seed)
            network: Any = timm.create_model(
                backbone.architecture,
                pretrained=pretrained,
                pretrained_cfg_overlay=overlay,
                num_classes=0,
                **options,
            )
        self.encoder = (
            _TransformerEncoder(network, backbone.blocks)
            if backbone.blocks
            else _MobileNetEncoder(network)
        )
        self.size, self.periodicity = size, Periodicity(size)
        for name in "mean", "std":
            values = torch.tensor(network.pretrained_cfg[name])
            self.register_buffer(name, values.view(3, 1, 1))
        # The matrix of area averaging is block-diagonal, so one block serves the whole side.
        self.input_size, block_count = backbone.input_size, gcd(size, backbone.input_size, 4)
        identity = torch.eye(size // block_count)
        resampling = functional.adaptive_avg_pool1d(identity, self.input_size // block_count)
        self.register_buffer("resampling", resampling)
        self.eval().requires_grad_(False)

    def forward(self, pixels: torch.Tensor) -> torch.Tensor:
        """Return features of shape (n, d + 1)."""
        context, detail = pixels[..., : self.size], pixels[..., self.size :]
        block_size = len(self.resampling)
        context = self.resampling.T @ context.reshape(-1, block_size, self.size)
        context = context.reshape(-1, block_size) @ self.resampling
        context = (context.reshape(-1, 3, self.input_size, self.input_size) - self.mean) / self.std
        return torch.cat([*self.encoder(context), self.periodicity(detail)[:, None]], 1)


class _Int8Linear(nn.Module):
    """A linear layer that exports as ONNX's dynamic int8 matrix product. It cannot run in torch.

    A transformer's inputs have outlier channels, which would take up the whole 8-bit range. A
    block-wise Hadamard rotation of inputs and weights spreads them out, and cancels in the product.
    """

    rotation: torch.Tensor
    weight: torch.Tensor
    scale: torch.Tensor

    def __init__(self, layer: nn.Linear) -> None:
        super().__init__()
        rotation = torch.tensor(hadamard(_HADAMARD_SIZE) / _HADAMARD_SIZE**0.5, dtype=torch.float32)
        self.register_buffer("rotation", rotation)
        weight = self._rotate(layer.weight).T
        self.register_buffer("scale", weight.abs().amax(0).clamp(min=1e-12) / _MAX_INT8_WEIGHT)
        self.register_buffer("weight", (weight / self.scale).round().to(torch.int8).contiguous())
        self.bias = layer.bias

    def _rotate(self, rows: torch.Tensor) -> torch.Tensor:
        return (rows.reshape(-1, _HADAMARD_SIZE) @ self.rotation).reshape(rows.shape)

    def forward(self, inputs: torch.Tensor) -> torch.Tensor:
        quantized, scale, zero_point = torch.onnx.ops.symbolic_multi_out(
            "DynamicQuantizeLinear",
            [self._rotate(inputs)],
            dtypes=[torch.uint8, torch.float32, torch.uint8],
            shapes=[inputs.shape, (), ()],
        )
        integers = torch.onnx.ops.symbolic(
            "MatMulInteger",
            [quantized, self.weight, zero_point],
            dtype=torch.int32,
            shape=(*inputs.shape[:-1], len(self.scale)),
        )
        return integers.float() * (scale * self.scale) + self.bias


@cached
def export_extractor(backbone: Backbone, size: int, pretrained: bool, seed: int) -> np.ndarray:
    """Return the bytes of an ONNX `FeatureExtractor`, from "pixels" to "features".

    A transformer's linear layers become int8. The graph takes one crop, because dynamic
    quantization would couple the crops of a batch.
    """
    extractor = FeatureExtractor(backbone, size, pretrained, seed)
    blocks = extractor.encoder.network.blocks
    for name, layer in list(blocks.named_modules()):
        if isinstance(layer, nn.Linear):
            blocks.set_submodule(name, _Int8Linear(layer).eval())
    program: Any = torch.onnx.export(
        extractor,
        (torch.zeros(1, 3, size, 2 * size),),
        input_names=["pixels"],
        output_names=["features"],
        verbose=False,
    )
    model = program.model_proto
    for node in model.graph.node:
        del node.metadata_props[:]  # stack traces, with this machine's paths
    return np.frombuffer(model.SerializeToString(), np.uint8)
