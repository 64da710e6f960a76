from itertools import product

import numpy as np
import pandas as pd
import pytest

from fasbook._utils.validation import FasbookError
from fasbook.data.splits import hold_out_dev_split, require_both_classes


def make_manifest(both=0, bona_fide=0, attack=0, split="train"):
    """Return two files per subject. ``both``, ``bona_fide`` and ``attack`` are subject counts."""
    kinds = (
        [("bona_fide", "attack")] * both
        + [("bona_fide",) * 2] * bona_fide
        + [("attack",) * 2] * attack
    )
    rows = [(str(subject), label, split) for subject, kind in enumerate(kinds) for label in kind]
    return pd.DataFrame(rows, columns=["subject", "label", "split"])


@pytest.mark.parametrize("fraction", [0.05, 1 / 3, 0.9])
def test_train_and_dev_have_both_classes_if_possible(fraction):
    for seed, (both, bona_fide, attack) in enumerate(product((0, 1, 2, 5), repeat=3)):
        manifest = make_manifest(both, bona_fide, attack)
        if min(both + bona_fide, both + attack) < 2:
            with pytest.raises(FasbookError):
                hold_out_dev_split(manifest, seed, fraction)
            continue
        split_manifest = hold_out_dev_split(manifest, seed, fraction)
        assert split_manifest.groupby("split")["label"].nunique().to_dict() == {
            "dev": 2,
            "train": 2,
        }
        assert split_manifest.groupby("subject")["split"].nunique().max() == 1
        assert (manifest["split"] == "train").all()


def test_fraction_counts_subjects_and_seed_selects_them():
    manifest = make_manifest(30)
    dev_selections = [
        set(hold_out_dev_split(manifest, seed).query("split == 'dev'")["subject"])
        for seed in (0, 0, 1)
    ]
    assert len(dev_selections[0]) == 10
    assert dev_selections[0] == dev_selections[1] != dev_selections[2]


def test_hold_out_ignores_test_rows_and_row_order():
    train = make_manifest(9)
    test = make_manifest(4, 3, 8, split="test")  # the same names as in training, as in NUAA
    mixed = pd.concat([train, test], ignore_index=True).sample(frac=1, random_state=0)
    split_manifest = hold_out_dev_split(mixed, seed=3).sort_index()["split"]
    assert np.array_equal(
        split_manifest, [*hold_out_dev_split(train, seed=3)["split"], *test["split"]]
    )


def test_explicit_dev_split_is_preserved():
    manifest = pd.concat([make_manifest(6), make_manifest(1, split="dev")])
    assert hold_out_dev_split(manifest, seed=0).equals(manifest)


def test_missing_class_or_split_is_reported():
    manifest = pd.concat([make_manifest(bona_fide=3), make_manifest(2, split="dev")])
    require_both_classes(manifest, "dev")
    with pytest.raises(FasbookError, match="training set has only one class.*Add attack files"):
        require_both_classes(manifest, "train")
    with pytest.raises(FasbookError, match="test set is empty"):
        require_both_classes(manifest, "test")


def test_cameras_are_held_out_with_their_subjects():
    manifest = make_manifest(12).assign(
        camera=lambda rows: (rows["subject"].astype(int) // 2).astype(str)
    )
    split_manifest = hold_out_dev_split(manifest, seed=0)
    assert split_manifest.groupby("camera")["split"].nunique().max() == 1
    assert split_manifest["split"].value_counts().to_dict() == {"train": 16, "dev": 8}


def test_subjects_that_span_recordings_keep_every_training_row():
    parts = [make_manifest(9).assign(recording=recording) for recording in "12"]
    split_manifest = hold_out_dev_split(
        pd.concat([*parts, make_manifest(2, split="test").assign(recording="3")]), 0
    )
    train, dev = (split_manifest[split_manifest["split"] == split] for split in ("train", "dev"))
    assert len(train) == 2 * len(dev) == 24
    assert set(train["subject"]).isdisjoint(dev["subject"])
