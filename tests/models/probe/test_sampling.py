import numpy as np
import pytest

from fasbook.models.probe.augmentation import add_sign_noise, augment_crop, replace_background
from fasbook.models.probe.sampling import SamplePlan
from fasbook.models.probe.simulation import simulate_attack


def draw_plan(labels, groups, count, augment=True, simulate=True):
    return SamplePlan.draw(labels, groups, count, augment=augment, simulate=simulate, seed=0)


@pytest.mark.parametrize("side", [32, 224])
@pytest.mark.parametrize(
    "transform",
    [
        add_sign_noise,
        augment_crop,
        replace_background,
        lambda crop, rng: simulate_attack(crop, crop, rng),
    ],
)
def test_transform_is_deterministic_and_keeps_its_input(transform, side):
    crop = np.random.default_rng(0).integers(256, size=(side, side, 3), dtype=np.uint8)
    crop.flags.writeable = False
    for seed in range(16):
        first, second = (transform(crop, np.random.default_rng(seed)) for _ in range(2))
        assert (first.shape, first.dtype) == (crop.shape, np.uint8)
        assert np.array_equal(first, second) and not np.array_equal(first, crop)


def test_replace_background_keeps_face_and_chest():
    result = replace_background(np.zeros((128, 128, 3), np.uint8), np.random.default_rng(0))
    assert result[44:84, 48:80].max() <= 1 and result[120:, 40:88].max() <= 1
    assert result[:16, :16].mean() > 20


def test_sign_noise_has_one_amplitude_and_both_signs():
    noisy = add_sign_noise(np.full((64, 64, 3), 100, np.uint8), np.random.default_rng(0))
    low, high = np.unique(noisy).astype(int) - 100
    assert 7 <= high <= 20 and abs(low + high) <= 1
    assert np.mean(noisy > 100) == pytest.approx(0.5, abs=0.05)


def test_plan_balances_classes_and_caps_unmodified_crops():
    labels = np.r_[np.ones(10, int), np.zeros(990, int)]
    plan = draw_plan(labels, np.arange(1000) % 3, 100)
    assert [plan.labels[1000:].sum(), plan.is_simulated.sum(), len(plan.sources)] == [40, 35, 1100]
    assert plan.train_masks[0][:1000].sum() == 10 + 50
    assert labels[plan.sources[plan.is_simulated]].all()
    assert not plan.labels[plan.is_simulated].any()


def test_no_fold_trains_on_its_own_subjects():
    labels, subjects = np.arange(60) % 2, np.arange(60) // 10
    plan = draw_plan(labels, subjects, 100)
    for fold, mask in enumerate(plan.train_masks[1:]):
        training_subjects = subjects[np.r_[plan.sources[mask], plan.backgrounds[mask]]]
        assert not np.isin(subjects[plan.sources[plan.folds == fold]], training_subjects).any()


def test_smallest_plan_trains_every_fold_on_both_classes():
    plan = draw_plan(np.arange(600) % 2, np.repeat([0, 1, 2], [590, 6, 4]), 1, simulate=False)
    assert all(set(plan.labels[mask]) == {0, 1} for mask in plan.train_masks)


def test_plan_without_augmentation_or_simulation_yields_the_crops(scenes):
    crops, labels, subjects = scenes
    plan = draw_plan(labels, subjects, 1000, augment=False, simulate=False)
    assert np.array_equal(plan.extract_features(crops, [np.asarray])[0], crops)
