"""Assignment of subjects to the training, development and test splits."""

from itertools import product

import numpy as np
import pandas as pd

from fasbook._utils.validation import FasbookError
from fasbook.data.folds import label_components
from fasbook.data.label_parsing import ATTACK, BONA_FIDE

SPLIT_TITLES = {"train": "training", "dev": "development", "test": "test"}


def require_both_classes(manifest: pd.DataFrame, split: str) -> None:
    """Raise `FasbookError` unless ``split`` has both bona fide and attack rows."""
    labels = set(manifest.loc[manifest["split"] == split, "label"])
    title = SPLIT_TITLES[split]
    if not labels:
        raise FasbookError(
            f"The {title} set is empty. Put bona fide and attack files in a directory or split "
            f"called {split!r}, or give no splits and at least three subjects of each class."
        )
    if len(labels) == 1:
        present, absent = (
            ("bona fide", "attack") if BONA_FIDE in labels else ("attack", "bona fide")
        )
        raise FasbookError(
            f"The {title} set has only one class: all its files are {present}. Add {absent} files "
            "to it, or correct the labels; `fasbook check` shows what was found."
        )


def hold_out_dev_split(manifest: pd.DataFrame, seed: int, fraction: float = 1 / 3) -> pd.DataFrame:
    """Make a development split from whole training subjects, unless there is one.

    Domains (cameras, or else recordings) are held out with their subjects. Where subjects span
    domains, only subjects are separated: separating both would discard half of the training rows.

    Parameters
    ----------
    manifest : DataFrame
        With ``label``, ``subject`` and ``split``, and optionally ``camera`` and ``recording``.
        Its test rows are not read.
    seed : int
    fraction : float
        The fraction of training subjects to hold out, adjusted to keep both classes on both sides.

    Returns
    -------
    DataFrame
        The same rows in the same order. Held-out rows have the split "dev".
    """
    if not 0 < fraction < 1:
        raise FasbookError(f"fraction must be between 0 and 1, not {fraction}.")
    if (manifest["split"] == "dev").any():
        return manifest
    require_both_classes(manifest, "train")
    is_training = (manifest["split"] == "train").to_numpy()
    rows = manifest[is_training]
    labels, subjects = rows["label"].to_numpy(), rows["subject"].to_numpy()
    is_dev = select_groups(labels, subjects, fraction, seed)
    if not is_dev.any():
        raise FasbookError(
            "No development set can be held out: that takes two training subjects with bona fide "
            "files and two with attacks. Add subjects, or give a dev split."
        )
    splits = np.where(is_dev, "dev", "train")
    column = next(
        (name for name in ("camera", "recording") if len(set(rows.get(name, ""))) > 1), ""
    )
    if column:
        domains = rows[column].fillna("").to_numpy()
        components = label_components(subjects, domains)
        in_dev_component = select_groups(labels, components, fraction, seed)
        if in_dev_component.any() and abs(in_dev_component.mean() - fraction) <= fraction / 2:
            splits = np.where(in_dev_component, "dev", "train")
    result = manifest.copy()
    result.loc[is_training, "split"] = splits
    return result


def select_groups(labels: np.ndarray, groups: np.ndarray, fraction: float, seed: int) -> np.ndarray:
    """Return a row mask of about ``fraction`` of the groups, with every class on both sides.

    The mask is all false if no such selection exists.
    """
    bona_fide, attack = (set(groups[labels == label]) for label in (BONA_FIDE, ATTACK))
    strata = [sorted(bona_fide & attack), sorted(bona_fide - attack), sorted(attack - bona_fide)]
    sizes = np.array([len(stratum) for stratum in strata])

    def has_every_class(counts: np.ndarray) -> bool:
        both, only_bona_fide, only_attack = counts
        return (both + only_bona_fide > 0 or not bona_fide) and (
            both + only_attack > 0 or not attack
        )

    # A valid selection, if any exists, is within one group of proportional in each stratum.
    ranges = [
        {min(max(round(fraction * size) + step, 0), size) for step in (-1, 0, 1)} for size in sizes
    ]
    candidates = [
        counts
        for counts in map(np.array, product(*map(sorted, ranges)))
        if has_every_class(counts) and has_every_class(sizes - counts)
    ]
    best = min(candidates, key=lambda x: np.abs(x - fraction * sizes).sum(), default=[0, 0, 0])
    random = np.random.default_rng(seed)
    selected = [
        stratum[index]
        for stratum, count in zip(strata, best, strict=True)
        for index in random.permutation(len(stratum))[:count]
    ]
    return pd.Series(groups).isin(selected).to_numpy()
