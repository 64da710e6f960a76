import numpy as np
import pytest
from sklearn.linear_model import Ridge

from fasbook.models.probe.ridge import fit_ridge_heads


def fit_oracle(head, features, y, sample_weights):
    rows = np.c_[(features - head.mean) / head.scale, np.ones(len(y))]
    return Ridge(0.006, fit_intercept=False).fit(rows, 2 * y - 1, sample_weights).coef_


@pytest.fixture
def data():
    rng = np.random.default_rng(0)
    y = (rng.random(80) < 0.3).astype(int)
    return (rng.normal(y[:, None], 1, (80, 100)) * rng.uniform(1, 50, 100)).astype(np.float32), y


def test_each_head_equals_balanced_ridge_on_its_mask(data):
    features, y = data
    masks = [np.arange(80) < 70, np.arange(80) >= 30]
    for head, mask in zip(fit_ridge_heads(features, y, masks), masks, strict=True):
        expected = fit_oracle(head, features[mask], y[mask], 0.5 / np.bincount(y[mask])[y[mask]])
        assert head.weights == pytest.approx(expected, abs=1e-3)
        coefficients, intercept = head.get_linear_terms()
        assert head.compute_values(features) == pytest.approx(
            features @ coefficients + intercept, abs=1e-4
        )


def test_successive_refits_equal_one_fit_to_all_rows(data):
    features, y = data
    [head] = fit_ridge_heads(features[:50], y[:50], [np.ones(50, bool)])
    weights = [0.5 / np.bincount(y[:50])[y[:50]]]
    for rows in slice(50, 65), slice(65, 80):
        head = head.refit(features[rows], y[rows], 0.2)
        weights.append(0.1 / np.bincount(y[rows])[y[rows]])
    expected = fit_oracle(head, features, y, np.concatenate(weights))
    assert head.weights == pytest.approx(expected, abs=3e-3)
