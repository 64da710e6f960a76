import numpy as np
import pytest

from fasbook.models import fit_calibration


def test_calibration_recovers_the_likelihood_ratio_for_imbalanced_classes():
    # For unit Gaussians at ±1 the log likelihood ratio is 2x.
    rng = np.random.default_rng(0)
    labels = (rng.random(60_000) < 0.2).astype(int)
    calibration = fit_calibration(rng.normal(2 * labels - 1), labels)
    assert (calibration.slope, calibration.intercept) == pytest.approx((2, 0), abs=0.05)


@pytest.mark.parametrize("values", [[-2, -1, 1, 2], [2, 1, -1, -2], [5, 5, 5, 5]])
def test_calibration_is_finite_and_monotonic(values):
    calibration = fit_calibration(np.array(values, float), np.array([0, 0, 1, 1]))
    assert 0 < calibration.slope < 10
    assert np.isfinite(calibration.intercept)
