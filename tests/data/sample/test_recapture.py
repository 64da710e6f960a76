import numpy as np
import pytest
from scipy.ndimage import center_of_mass
from skimage.data import astronaut

from fasbook._utils.validation import FasbookError
from fasbook.data.sample.recapture import SPECIES, recapture, recapture_steps

PHOTO = astronaut()[:256, 100:340]
BOX = (78, 65, 172, 180)


def make_rng(seed=0):
    return np.random.default_rng(seed)


@pytest.mark.parametrize("species", SPECIES)
def test_last_step_is_the_result_and_the_input_is_unchanged(species):
    photo = PHOTO.copy()
    attack, _ = recapture(photo, BOX, species, make_rng())
    steps = recapture_steps(photo, BOX, species, make_rng())
    assert (steps["border"] == attack).all()
    assert (photo == PHOTO).all()
    assert (attack != recapture(photo, BOX, species, make_rng(1))[0]).any()


@pytest.mark.parametrize("seed", range(8))
def test_box_is_transformed_with_the_image(seed):
    image = np.zeros((200, 300, 3), np.uint8)
    image[50:151, 170:251] = 255
    _, box = recapture(image, (170, 50, 250, 150), "print", make_rng(seed))
    face = recapture_steps(image, (170, 50, 250, 150), "print", make_rng(seed))["perspective"][
        ..., 0
    ]
    np.testing.assert_allclose(center_of_mass(face)[::-1], (box[:2] + box[2:]) / 2, atol=1)
    np.testing.assert_allclose(face.sum() / 255, np.prod(box[2:] - box[:2] + 1), rtol=0.02)


@pytest.mark.parametrize("seed", range(5))
def test_print_blurs_and_raises_black_level_and_glare_is_additive(seed):
    steps = recapture_steps(PHOTO, BOX, "print", make_rng(seed))
    steps = {name: image.astype(float) for name, image in steps.items()}
    assert np.diff(steps["blur"], axis=0).std() < np.diff(steps["perspective"], axis=0).std()
    assert steps["gamut"].min() > steps["blur"].min() + 5
    assert (steps["glare"] >= steps["halftone"]).all()


def test_screen_grid_above_nyquist_aliases_as_moire():
    gray = np.full((128, 128, 3), 128, np.uint8)
    contrasts = []
    for seed in range(20):
        # At 70 pixels across the face, every screen is at least as fine as the sensor.
        steps = recapture_steps(gray, (29, 20, 99, 108), "replay", make_rng(seed))
        assert np.ptp(steps["gamut"][..., 1]) <= 1
        contrasts.append(steps["moire"][..., 1].std())
    assert max(contrasts) > 1 and min(contrasts) < 0.5


@pytest.mark.parametrize("species", SPECIES)
def test_background_is_sometimes_visible_and_never_covers_the_face(species):
    green = np.full_like(PHOTO, (0, 255, 0))
    background_visibility = []
    for seed in range(15):
        attack, box = recapture(PHOTO, BOX, species, make_rng(seed), background=green)
        is_background = (attack == green).all(axis=2)
        left, top, right, bottom = box.astype(int)
        assert not is_background[top:bottom, left:right].any()
        background_visibility.append(is_background.any())
    assert any(background_visibility) and not all(background_visibility)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("seed", range(20))
def test_any_frame_and_box_give_valid_output(seed):
    rng = make_rng(seed)
    height, width = (2 ** rng.uniform(1, 9, 2)).astype(int)
    image = rng.integers(0, 256, (height, width, 3), np.uint8)[:, ::-1]
    corner = rng.uniform(-0.2, 0.9, 2) * (width, height)
    box = np.r_[corner, corner + 2 ** rng.uniform(0, 9)]
    attack, transformed_box = recapture(image, box, SPECIES[seed % 2], rng)
    assert (attack.shape, attack.dtype) == (image.shape, np.uint8)
    assert np.abs(transformed_box - box).max() < 0.15 * (box[2] - box[0])


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"species": "mask"}, "print, replay"),
        ({"image": PHOTO / 255}, "uint8 RGB"),
        ({"box": (10, 10, 10, 50)}, "with an area"),
        ({"box": [np.nan] * 4}, "with an area"),
        ({"background": PHOTO[:9]}, "background"),
    ],
)
def test_invalid_argument_error_names_the_cause(changes, cause):
    with pytest.raises(FasbookError, match=cause):
        recapture(**{"image": PHOTO, "box": BOX, "species": "print", "rng": make_rng(), **changes})
