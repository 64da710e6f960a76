import numpy as np
import pytest
import timm
import torch
from skimage.data import astronaut
from timm.data import IMAGENET_DEFAULT_MEAN, IMAGENET_DEFAULT_STD

from fasbook.evaluation import run_pgd_attack
from fasbook.models import convert_to_tensor
from fasbook.models.hardened import ForestMember
from fasbook.models.hardened.format_1 import MobileNetMember
from fasbook.models.hardened.layout import LayoutMember, PixelMember, compute_layout_maps


@pytest.fixture(scope="module")
def members(two_view_scenes):
    crops, labels, _ = two_view_scenes
    unfitted = [LayoutMember(epochs=60), PixelMember(epochs=60), ForestMember(trees=16)]
    return {member.name: member.fit(crops[:24], labels[:24]) for member in unfitted}


@pytest.mark.parametrize("name", ["layout", "pixel", "forest"])
def test_member_separates_unseen_crops_in_any_batch(members, two_view_scenes, name):
    crops, labels = (part[24:35] for part in two_view_scenes[:2])
    values = members[name].decision_function(crops)
    assert values[labels == 1].min() > values[labels == 0].max()
    unbatched_values = [members[name].decision_function(crop[None])[0] for crop in crops]
    assert unbatched_values == pytest.approx(values, abs=1e-4)


@pytest.mark.parametrize("name", ["layout", "pixel"])
def test_veto_resists_small_perturbations_without_masking_gradients(members, two_view_scenes, name):
    member, crops = members[name], two_view_scenes[0][24:32:2]
    scorer, clean = member.get_differentiable_scorer(None), member.decision_function(crops)
    assert scorer(convert_to_tensor(crops)).cpu().numpy() == pytest.approx(clean, abs=0.02)
    small, large = (member.decision_function(run_pgd_attack(scorer, crops, e)) for e in (4, 128))
    assert (clean < small).all() and (small < 0).all() and (large > 0).all()


def test_layout_maps_locate_an_edge_and_a_red_patch():
    crop = np.full((1, 128, 128, 3), 60, np.uint8)
    crop[:, :, 44:] = 200  # a vertical edge in the sixth column of cells
    crop[:, 96:104, 96:104, 0] = 255
    maps = compute_layout_maps(convert_to_tensor(crop))[0].cpu().numpy()
    direction, _, column = np.unravel_index(maps[:8].argmax(), (8, 16, 16))
    assert (direction, column) == (0, 5)
    assert np.unravel_index(maps[8].argmax(), (16, 16)) == (12, 12)


def test_layout_maps_gradient_equals_finite_difference():
    pixels = convert_to_tensor(astronaut()[None, 80:144, 190:254]).requires_grad_()
    step = 1e-3 * torch.tensor(np.random.default_rng(0).normal(size=pixels.shape)).to(pixels)
    (gradient,) = torch.autograd.grad(compute_layout_maps(pixels).sum(), pixels)
    difference = (compute_layout_maps(pixels + step) - compute_layout_maps(pixels - step)).sum()
    assert (gradient * step).sum().item() == pytest.approx(difference.item() / 2, rel=0.02)


def test_version_1_mobilenet_features_are_stage_means():
    oracle = timm.create_model("mobilenetv3_small_100", features_only=True).eval()
    member, means = MobileNetMember(), []
    member.weights_ = {key: value.float().numpy() for key, value in oracle.state_dict().items()}
    for stage in oracle.blocks[2:]:
        stage.register_forward_hook(lambda _, __, maps: means.append(maps.mean((2, 3))))
    crops = astronaut()[None, :128, 160:288]
    pixels = (crops / 255 - IMAGENET_DEFAULT_MEAN) / IMAGENET_DEFAULT_STD
    with torch.no_grad():
        oracle(torch.tensor(pixels, dtype=torch.float32).permute(0, 3, 1, 2))
    expected = torch.cat(means, 1).numpy()
    assert member.extract_features(crops) == pytest.approx(
        expected, abs=1e-3 * expected.std().item()
    )
