from contextlib import nullcontext

import huggingface_hub.constants
import pytest
import timm
import torch
from torch.nn import functional

from fasbook._utils.validation import FasbookError
from fasbook.models.checkpoints import fetch_weights
from fasbook.models.networks import ARCHITECTURES
from fasbook.models.networks.adapter import add_adapters
from fasbook.models.networks.cdcn import CentralDifference


def test_central_difference_equals_two_convolutions():
    torch.manual_seed(0)
    layer, maps = CentralDifference(3, 5), torch.randn(2, 3, 9, 9)
    plain = functional.conv2d(maps, layer.weight, padding=1)
    center = functional.conv2d(maps, layer.weight.sum((2, 3), keepdim=True))
    assert torch.allclose(layer(maps), plain - 0.7 * center, atol=1e-5)


def test_adapters_start_at_zero_and_freeze_transformer():
    torch.manual_seed(0)
    transformer = timm.create_model("vit_tiny_patch16_224", depth=2, img_size=64).eval()
    pixels = torch.rand(2, 3, 64, 64)
    before, frozen = transformer(pixels), list(transformer.parameters())
    add_adapters(transformer)
    assert torch.allclose(transformer(pixels), before)
    transformer(pixels).square().sum().backward()
    assert all(parameter.grad is None for parameter in frozen)
    assert transformer.blocks[0].attn.up.weight.grad.abs().sum() > 0


def test_resnet50_uses_published_recipe():
    recipe = ARCHITECTURES["resnet50"].recipe
    (group,) = recipe.make_optimizer([torch.zeros(1, requires_grad=True)]).param_groups
    assert (group["lr"], group["momentum"], group["weight_decay"]) == (1e-2, 0.9, 5e-4)
    assert group["lr"] * recipe.decay**99 == pytest.approx(1e-8)


@pytest.mark.parametrize("name", ARCHITECTURES)
def test_loss_reaches_every_trainable_parameter(name, monkeypatch):
    monkeypatch.setattr(torch, "autocast", lambda *_, **__: nullcontext())  # no meta support
    architecture = ARCHITECTURES[name]
    with torch.device("meta"):
        network = architecture.build(architecture.checkpoint_name, False).train()
        pixels, labels = torch.empty(2, 3, 128, 128), torch.empty(2)
    network.compute_loss(pixels, labels).sum().backward()
    assert all(p.grad is not None for p in network.parameters() if p.requires_grad)


def test_download_error_names_checkpoint_and_cache(monkeypatch, tmp_path):
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_OFFLINE", True)
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_CACHE", str(tmp_path))
    with pytest.raises(FasbookError, match="resnet50.tv_in1k.*HF_HOME"):
        fetch_weights("resnet50.tv_in1k")
