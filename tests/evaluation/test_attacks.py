import numpy as np
import pytest
import torch
from torch import nn
from torch.nn import functional

from fasbook._utils.device import get_device
from fasbook.evaluation.attacks import (
    add_perturbation,
    add_random_signs,
    compute_gradient_signs,
    run_apgd_attack,
    run_pgd_attack,
    run_square_attack,
)
from fasbook.models.networks.runtime import apply_in_chunks, convert_to_tensor

RNG = np.random.default_rng(0)
IMAGES = RNG.integers(256, size=(4, 16, 16, 3), dtype=np.uint8)
WEIGHTS = torch.tensor(RNG.normal(size=(3, 16, 16)), dtype=torch.float32, device=get_device())


def score_pixels(pixels):
    return ((pixels - 0.5) * WEIGHTS).sum((1, 2, 3)) / 10


def score_images(images):
    return apply_in_chunks(score_pixels, images)


ATTACKS = {
    "noise": lambda e: add_random_signs(IMAGES, e),
    "fgsm": lambda e: add_perturbation(IMAGES, e * compute_gradient_signs(score_pixels, IMAGES)),
    "pgd": lambda e: run_pgd_attack(score_pixels, IMAGES, e),
    "apgd": lambda e: run_apgd_attack(score_pixels, score_images, IMAGES, np.inf, e, steps=10),
    "square": lambda e: run_square_attack(score_images, IMAGES, np.inf, e, queries=30),
}


@pytest.mark.parametrize("name", ATTACKS)
@pytest.mark.parametrize("epsilon", [0, 1, 8, 128])
def test_attack_returns_uint8_at_distance_epsilon(name, epsilon):
    attacked = ATTACKS[name](epsilon)
    assert attacked.dtype == np.uint8
    assert np.abs(attacked.astype(int) - IMAGES).max() == epsilon


def test_fgsm_matches_cross_entropy_formula():
    pixels = convert_to_tensor(IMAGES).requires_grad_()
    logits = score_pixels(pixels)
    functional.binary_cross_entropy_with_logits(logits, torch.zeros_like(logits)).backward()
    expected = (255 * (pixels + 8 / 255 * pixels.grad.sign()).clamp(0, 1)).round()
    assert np.array_equal(ATTACKS["fgsm"](8), expected.detach().permute(0, 2, 3, 1).cpu())


@pytest.mark.parametrize("name", ["pgd", "apgd"])
@pytest.mark.parametrize("epsilon", [1, 4, 26])
def test_iterative_attack_reaches_optimum_of_linear_model(name, epsilon):
    assert np.array_equal(ATTACKS[name](epsilon), ATTACKS["fgsm"](epsilon))


def test_apgd_reduces_step_size_to_reach_interior_optimum():
    target = add_perturbation(IMAGES[:1], RNG.integers(-10, 11, IMAGES[:1].shape))

    def score_tensor(pixels):
        return -(pixels - convert_to_tensor(target)).square().sum((1, 2, 3))

    attacked = run_apgd_attack(
        score_tensor, lambda x: apply_in_chunks(score_tensor, x), IMAGES[:1], 1, 16
    )
    assert np.abs(attacked.astype(int) - target).max() <= 1


def test_square_respects_query_budget_and_reaches_half_of_optimum():
    batch_sizes = []

    def count_queries(images):
        batch_sizes.append(len(images))
        return score_images(images)

    attacked = run_square_attack(count_queries, IMAGES, np.inf, 8, queries=1000)
    gain, optimum = (score_images(x) - score_images(IMAGES) for x in (attacked, ATTACKS["fgsm"](8)))
    assert sum(batch_sizes) == 1000 * len(IMAGES)
    assert (gain > 0.5 * optimum).all()


@pytest.mark.parametrize("use_gradient", [True, False])
def test_attack_stops_when_file_mean_is_accepted(use_gradient):
    scores, file_indices, batch_sizes = score_images(IMAGES), np.zeros(4, int), []
    threshold = scores.mean() + 0.2
    assert scores.max() > threshold  # this crop is accepted alone, and must still be attacked

    def count_queries(images):
        batch_sizes.append(len(images))
        return score_images(images)

    arguments = (count_queries, IMAGES, threshold, 8)
    if use_gradient:
        attacked = run_apgd_attack(score_pixels, *arguments, file_indices=file_indices)
    else:
        attacked = run_square_attack(*arguments, file_indices=file_indices)
    assert (score_images(attacked) > scores).all()
    assert score_images(attacked).mean() >= threshold
    assert len(batch_sizes) < 100


@pytest.mark.slow
def test_attacks_are_as_strong_as_adversarial_robustness_toolbox():
    evasion = pytest.importorskip("art.attacks.evasion")
    from art.estimators.classification import PyTorchClassifier

    torch.manual_seed(0)
    np.random.seed(0)  # noqa: NPY002 (the toolbox uses the global generator)
    layers = [nn.Conv2d(3, 8, 3), nn.ReLU(), nn.Conv2d(8, 8, 3, 2), nn.ReLU(), nn.Flatten()]
    network = nn.Sequential(*layers, nn.Linear(288, 2)).to(get_device()).requires_grad_(False)
    images = np.random.default_rng(0).integers(64, 192, (64, 16, 16, 3), dtype=np.uint8)
    pixels = np.ascontiguousarray(images.transpose(0, 3, 1, 2) / np.float32(255))

    def score_tensor(pixels):
        return network(pixels).diff()[:, 0]

    def score_batch(images):
        return apply_in_chunks(score_tensor, images)

    # The toolbox returns only misclassified crops, so compare success rates. The offset puts the
    # threshold where APGD succeeds for about half of the crops.
    offset = np.median(score_batch(run_pgd_attack(score_tensor, images, 4, steps=30)))
    network[-1].bias[0] += float(offset)
    oracle = PyTorchClassifier(network, nn.CrossEntropyLoss(), (3, 16, 16), 2, clip_values=(0, 1))
    labels, options = np.zeros(len(images), int), {"batch_size": len(images), "verbose": False}
    apgd = evasion.AutoProjectedGradientDescent(
        oracle, eps=4 / 255, eps_step=8 / 255, nb_random_init=1, **options
    )
    square = evasion.SquareAttack(oracle, eps=12 / 255, max_iter=300, p_init=0.3, **options)
    for reference, attacked in [
        (apgd, run_apgd_attack(score_tensor, score_batch, images, 0, 4)),
        (square, run_square_attack(score_batch, images, 0, 12, queries=300)),
    ]:
        expected = oracle.predict(reference.generate(pixels, labels)).argmax(axis=1).sum()
        actual = np.sum(score_batch(attacked) >= 0)
        assert np.sum(score_batch(images) >= 0) < expected < len(images)
        assert actual >= expected - 3
