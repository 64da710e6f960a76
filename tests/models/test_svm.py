import numpy as np
import pytest
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC
from sklearn.utils.estimator_checks import parametrize_with_checks

from fasbook.models import SupportVectorMachine


def test_svm_matches_scikit_learn():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(150, 6)) * [1, 10, 100, 0.01, 1, 1]
    y = (X[:, 0] + X[:, 1] / 10 > 0.8).astype(int)
    reference = make_pipeline(StandardScaler(), SVC(class_weight="balanced")).fit(X[:100], y[:100])
    model = SupportVectorMachine().fit(X[:100], y[:100])
    assert model.decision_function(X[100:]) == pytest.approx(reference.decision_function(X[100:]))


@parametrize_with_checks([SupportVectorMachine()])
def test_svm_passes_estimator_checks(estimator, check):
    check(estimator)
