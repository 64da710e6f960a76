import cv2
import numpy as np
import pytest
from scipy.stats import mannwhitneyu

from fasbook.experiments import compute_layer_curve, compute_lbp_tables
from fasbook.models import DeepForest, fit_estimator
from fasbook.models.texture import LbpCascade


def make_representations(seed):
    random = np.random.default_rng(seed)
    labels = random.integers(0, 2, 120)
    return [random.normal(shift * labels[:, None], size=(120, 4)) for shift in (0.5, 1)], labels


def test_layer_curve_matches_cascades_fitted_to_each_depth():
    training, (tables, labels) = make_representations(0), make_representations(1)
    cascades = [
        DeepForest(9, n_forests=1, max_layers=depth, random_state=0).fit(*training)
        for depth in (1, 2, 3)
    ]
    curve = compute_layer_curve(cascades[-1], tables, labels)
    assert curve.index.tolist() == [1, 2, 3]
    for depth, cascade in enumerate(cascades, start=1):
        scores = cascade.predict_proba(tables)[:, 1]
        bona_fide, attacks = scores[labels == 1], scores[labels == 0]
        columns = np.concatenate([nodes[:, 0] // 256 for nodes, *_ in cascade.layers_[-1]])
        expected = {
            "oof_accuracy": np.mean((cascade.oof_proba_[:, 1] > 0.5) == training[1]),
            "test_accuracy": cascade.score(tables, labels),
            "test_auc": mannwhitneyu(bona_fide, attacks).statistic / len(bona_fide) / len(attacks),
            "class_vector_splits": np.mean(columns < 4) if depth > 1 else 0,
        }
        assert (curve.loc[depth] / 100).to_dict() == pytest.approx(expected)


def test_lbp_cascade_shares_its_cache_entry_with_a_bare_deep_forest(monkeypatch):
    images = np.random.default_rng(0).integers(256, size=(12, 32, 32, 3), dtype=np.uint8)
    y, groups = np.arange(12) % 2, np.column_stack([np.arange(12) // 2, np.arange(12) // 4])
    expected = fit_estimator(LbpCascade("hsv", trees=2, layers=2), images, y, groups).cascade_
    monkeypatch.setattr(cv2, "transpose", None)  # binning, the first step of fitting, needs it
    cascade = DeepForest(2, max_layers=2, keep_dropped=True, random_state=0)
    actual = fit_estimator(cascade, compute_lbp_tables(images, "hsv"), y, groups)
    assert np.array_equal(actual.oof_proba_, expected.oof_proba_)
