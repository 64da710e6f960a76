import numpy as np
import pandas as pd

from fasbook.book import sliders


def test_sliders_receive_rates_and_no_row_of_the_data(monkeypatch):
    bundles = []
    monkeypatch.setattr(sliders, "display", lambda bundle, raw: bundles.append(bundle))
    scores = pd.DataFrame(
        {
            "label": ["bona_fide", "bona_fide", "attack", "attack", "attack"],
            "score": [0.9, np.nan, 0.333, 0.1, np.nan],
            "status": ["ok", "no_face", "ok", "ok", "unreadable"],
            "subject": "ann-smith",
        }
    )
    attacked = scores.assign(epsilon=8, score=scores["score"] + 0.3)
    sliders.plot_interactive_scores(
        pd.concat([scores.assign(epsilon=0), attacked]), "epsilon", 7, threshold=0.333
    )
    model = bundles[0][sliders.MODEL_MIME_TYPE]
    index = model["thresholdIndex"]
    assert (model["values"], model["valueIndex"], model["thresholds"][index]) == ([0, 8], 1, 0.333)
    accepted = [
        {name: summary["accepted"][index] for name, summary in distribution.items()}
        for distribution in model["distributions"]
    ]
    assert accepted == [{"bona fide": 50, "attack": 50}, {"bona fide": 50, "attack": 100}]
    assert "ann-smith" not in str(bundles)
