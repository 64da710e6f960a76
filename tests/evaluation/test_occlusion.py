import numpy as np
import pytest

from fasbook.evaluation.occlusion import compute_occlusion_map


@pytest.mark.parametrize("sign", [1, -1])
def test_map_is_nonzero_only_where_the_classifier_is_sensitive(sign):
    image = np.random.default_rng(0).integers(256, size=(96, 128, 3), dtype=np.uint8)
    evidence = compute_occlusion_map(lambda x: sign * x[:, 16:32, 80:96].std(axis=(1, 2, 3)), image)
    assert (
        sign * evidence[16:32, 80:96] > 60
    ).all()  # uniform noise has a standard deviation of 74
    assert not evidence[48:].any()
    assert not evidence[:, :64].any()
