from itertools import product

import numpy as np
import pandas as pd
import pytest
from PIL import Image

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def ussa_run(run_edited_chapter, tmp_path_factory):
    """A run on five subjects in MSU USSA's layout, whose images are noise."""
    directory, random = tmp_path_factory.mktemp("ussa"), np.random.default_rng(0)
    root = directory / "MSU_USSA_Public"
    kinds = ["LiveSubjectsImages", "SpoofSubjectImages/Nexus_FrontCamera"]
    for kind, subject in product(kinds, range(1, 6)):
        (root / kind).mkdir(parents=True, exist_ok=True)
        image = Image.fromarray(random.integers(0, 256, (128, 128, 3), np.uint8))
        image.save(root / kind / f"{subject}.jpg")
    (root / "FiveFoldSubjectID").write_text("1\n2\n3\n4\n5\n")
    edits = {
        "overrides = None": "overrides = {'finder': 'frame'}",
        "tree_counts = None": "tree_counts = 8",
        "scan_windows = None": "scan_windows = 16",
        "# **Limits.**": "pd.DataFrame(comparisons.values()).to_csv('comparisons.csv')\n#",
    }
    rows = run_edited_chapter("05_deep_forest", directory, root, edits)
    return rows, pd.read_csv(directory / "comparisons.csv")


def test_msu_ussa_records_means_of_five_folds(ussa_run):
    rows = ussa_run[0].query("metric == 'eer' and method == 'deep-forest'")
    folds = rows[rows["condition"] == "color=hsv"]
    assert folds["protocol"].tolist() == [f"1.{fold}" for fold in range(1, 6)]
    mean = rows.loc[rows["condition"] == "color=hsv folds=mean", "value"].item()
    assert mean == pytest.approx(folds["value"].mean(), abs=1e-3)


def test_eer_differences_within_the_interval_are_undecided(ussa_run):
    comparisons = ussa_run[1].query("difference != 0 and low <= 0 <= high")
    assert set(comparisons["verdict"]) == {"undecided"}
