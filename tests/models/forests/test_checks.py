"""Fitted state round-trips as plain arrays, and invalid state is rejected before a kernel runs."""

from contextlib import suppress

import numpy as np
import pytest
from sklearn.base import clone

from fasbook._utils.validation import FasbookError
from fasbook.models.forests import DeepForest, MultiGrainedScanner, RandomForest

RANDOM = np.random.default_rng(0)
IMAGES = RANDOM.integers(0, 256, (60, 8, 8, 3), np.uint8)
TABLE = IMAGES[:, 0, :, 0] * np.tile([1, 0.3], 4)
LABELS = RANDOM.integers(0, 2, 60)
CASES = {
    "forest": (RandomForest(3, min_samples_leaf=3), TABLE, "predict_proba"),
    "cascade": (
        DeepForest(2, n_forests=1, max_layers=3),
        [TABLE, TABLE[:, :3]],
        "predict_proba",
    ),
    "scanner": (MultiGrainedScanner((4,), 2), IMAGES, "transform"),
}


def copy_as_read_only(value):
    if isinstance(value, list):
        return [copy_as_read_only(item) for item in value]
    if isinstance(value, np.ndarray):
        return np.frombuffer(value.tobytes(), value.dtype).reshape(value.shape)
    assert type(value) is int
    return value


def restore_estimator(fitted):
    model = clone(fitted)
    vars(model).update(
        {k: copy_as_read_only(v) for k, v in vars(fitted).items() if k.endswith("_")}
    )
    return model


def iterate_state_entries(container):
    """Every (container, key) in the fitted state."""
    keys = range(len(container)) if isinstance(container, list) else list(container)
    for key in keys:
        if isinstance(key, int) or key.endswith("_"):
            yield container, key
            if isinstance(container[key], list):
                yield from iterate_state_entries(container[key])


@pytest.fixture(params=CASES)
def case(request):
    model, X, method = CASES[request.param]
    fitted = clone(model).set_params(random_state=0, n_jobs=1).fit(X, LABELS)
    return fitted, lambda model: getattr(model, method)(X)


def test_restored_state_gives_the_same_output(case):
    fitted, run = case
    model = restore_estimator(fitted)
    model.check_state()
    np.testing.assert_array_equal(run(model), run(fitted))


@pytest.mark.parametrize("replacement", [None, "text", -1, [], np.zeros((2, 2), np.int32)])
def test_check_state_rejects_replaced_prediction_state(case, replacement):
    fitted, run = case
    for index in range(len(list(iterate_state_entries(vars(fitted))))):
        model = restore_estimator(fitted)
        container, key = list(iterate_state_entries(vars(model)))[index]
        container[key] = replacement
        with suppress(FasbookError):
            model.check_state()
            assert key in ("layer_accuracy_", "oof_proba_", "class_vector_usage_")


@pytest.mark.parametrize(
    ("state", "array", "index", "value"),
    [
        ("trees_", 0, (0, 0), 8 << 8),  # a feature index out of range
        ("trees_", 0, (0, 0), -1),
        ("trees_", 0, (1, 1), 1),  # a node that is its own child
        ("trees_", 0, (2, 2), 0),  # a cycle through the root
        ("trees_", 0, (0, 2), 2**31 - 1),
        ("trees_", 0, (0, 1), -(2**31)),
        ("trees_", 1, 0, 10**6),
        ("trees_", 2, (0, 0), np.nan),
        ("binning_", 0, 0, np.nan),
        ("binning_", 1, -1, 8),
    ],
)
def test_check_state_rejects_corrupt_value(state, array, index, value):
    forest = RandomForest(3, min_samples_leaf=3, random_state=0).fit(TABLE, LABELS)
    getattr(forest, state)[array][index] = value
    with pytest.raises(FasbookError, match="damaged"):
        forest.check_state()


def test_check_state_rejects_unfitted_model(case):
    with pytest.raises(FasbookError, match="damaged"):
        clone(case[0]).check_state()
