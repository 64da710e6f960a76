"""Decision thresholds and the error rates at them.

Labels are 1 for bona fide and 0 for attack. A score at or above the threshold is accepted. A NaN
score marks a file with no face: it is rejected at every threshold and counts in its class's total.
Callers leave unreadable files out. Rates are in percent.
"""

from collections.abc import Callable

import numpy as np
from numpy.typing import ArrayLike

from fasbook._utils.validation import FasbookError

__all__ = [
    "ErrorCounts",
    "Sweep",
    "compute_eer",
    "compute_error_curve",
    "compute_error_rates",
    "eer_threshold",
    "is_accepted",
    "threshold_at_apcer",
    "threshold_at_bpcer",
]


def is_accepted(scores: ArrayLike, threshold: float) -> np.ndarray:
    """Return the decision for each score as booleans. NaN scores give ``False``.

    Parameters
    ----------
    scores : array of shape (n,)
        Higher is more bona fide. NaN is rejected at every threshold.
    threshold : float
        The lowest score that is accepted.

    Returns
    -------
    bool array of shape (n,)
    """
    if not np.isfinite(threshold):
        raise FasbookError(f"threshold must be finite, not {threshold}.")
    return np.asarray(scores, dtype=np.float64) >= threshold


def compute_error_rates(
    labels: ArrayLike, scores: ArrayLike, threshold: float
) -> tuple[float, float]:
    """Return the false acceptance and false rejection rates at one threshold.

    Parameters
    ----------
    labels : array of shape (n,)
        1 for bona fide, 0 for attack. Both must occur.
    scores : array of shape (n,)
        Finite, or NaN for a file that could not be scored.
    threshold : float
        The lowest score that is accepted.

    Returns
    -------
    far, frr : float
        In percent. They equal the pooled APCER and the BPCER.

    Examples
    --------
    >>> compute_error_rates([0, 0, 1, 1], [0.1, 0.6, 0.7, 0.9], 0.5)
    (50.0, 0.0)
    """
    bona_fide, scores = _validate_inputs(labels, scores)
    accepted = is_accepted(scores, threshold)
    return float(100 * accepted[~bona_fide].mean()), float(100 * (~accepted[bona_fide]).mean())


def compute_error_curve(
    labels: ArrayLike, scores: ArrayLike
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return ``thresholds, far, frr`` at every distinct operating point, in percent.

    The thresholds are finite and rise: the lowest score, the midpoints between neighboring
    distinct scores, and a value just above the highest.

    Parameters
    ----------
    labels : array of shape (n,)
        1 for bona fide, 0 for attack. Both must occur.
    scores : array of shape (n,)
        Higher is more bona fide. NaN is rejected at every threshold.

    Returns
    -------
    thresholds, far, frr : float arrays of shape (steps,)
    """
    sweep = Sweep(labels, scores)
    far, frr = sweep.count_errors().compute_rates(np.arange(len(sweep.thresholds)))
    return sweep.thresholds, far, frr


def eer_threshold(labels: ArrayLike, scores: ArrayLike) -> float:
    """Return the threshold of `compute_error_curve` at which FAR and FRR are closest.

    This is bob.measure's rule. Nothing is interpolated, and of two equally close thresholds the
    higher wins, unless it rejects a whole class.

    Parameters
    ----------
    labels : array of shape (n,)
        1 for bona fide, 0 for attack. Both must occur.
    scores : array of shape (n,)
        Higher is more bona fide. NaN is rejected at every threshold.

    Returns
    -------
    float
        The lowest score to accept.

    Examples
    --------
    >>> eer_threshold([0, 0, 1, 1], [1, 2, 5, 6])
    3.5
    """
    sweep = _make_scored_sweep(labels, scores)
    return sweep.thresholds[sweep.count_errors().find_eer_step()].item()


def compute_eer(labels: ArrayLike, scores: ArrayLike) -> float:
    """Return the mean of FAR and FRR at `eer_threshold`, in percent."""
    return float(np.mean(compute_error_rates(labels, scores, eer_threshold(labels, scores))))


def threshold_at_apcer(
    labels: ArrayLike, scores: ArrayLike, percent: float, species: ArrayLike | None = None
) -> float:
    """Return the lowest threshold that accepts at most ``percent`` of the attacks.

    Parameters
    ----------
    labels : array of shape (n,)
        1 for bona fide, 0 for attack. Both must occur.
    scores : array of shape (n,)
        Higher is more bona fide. NaN is rejected at every threshold.
    percent : float
        The maximum APCER, from 0 to 100.
    species : array of shape (n,), optional
        With it, the limit holds for every attack species, as in ISO/IEC 30107-3. Otherwise the
        attacks are pooled.

    Returns
    -------
    float
        The lowest score to accept.
    """
    sweep = _make_scored_sweep(labels, scores)
    names = np.zeros(np.shape(labels)) if species is None else np.asarray(species, dtype=str)
    # Each species is one weighting of the attack rows.
    weights = (np.unique(names[sweep.attacks])[:, None] == names[sweep.attacks]).astype(np.int32)
    counts = ErrorCounts(sweep, weights, np.ones((len(weights), len(sweep.bona_fide)), np.int32))
    return sweep.thresholds[counts.find_step_at_apcer(percent).max()].item()


def threshold_at_bpcer(labels: ArrayLike, scores: ArrayLike, percent: float) -> float:
    """Return the highest threshold that rejects at most ``percent`` of the bona fide files.

    Parameters
    ----------
    labels : array of shape (n,)
        1 for bona fide, 0 for attack. Both must occur.
    scores : array of shape (n,)
        Higher is more bona fide. NaN is rejected at every threshold.
    percent : float
        The maximum BPCER, from 0 to 100.

    Returns
    -------
    float
        The lowest score to accept.

    Raises
    ------
    FasbookError
        If the unscored bona fide files alone exceed ``percent``.
    """
    sweep = _make_scored_sweep(labels, scores)
    _, frr = sweep.count_errors().compute_rates(np.arange(len(sweep.thresholds)))
    allowed = sweep.thresholds[frr <= _validate_percent(percent)]
    if not len(allowed):
        raise FasbookError(
            f"No threshold gives a BPCER of {percent:g}%, because {frr[0]:.3g}% of the bona fide "
            "files have no score. Raise the target, or list those files with `fasbook check`."
        )
    return float(allowed[-1])


class Sweep:
    """Scores sorted once, so that errors can be counted under many weightings of the files.

    Attributes
    ----------
    thresholds : float64 array of shape (steps,)
        As in `compute_error_curve`. An index into it is called a step.
    attacks, bona_fide : int arrays
        Each class's row numbers by rising score, unscored rows first.
    attack_cuts, bona_fide_cuts : int arrays of shape (steps,)
        How many of those rows each threshold rejects.
    """

    def __init__(self, labels: ArrayLike, scores: ArrayLike) -> None:
        bona_fide, scores = _validate_inputs(labels, scores)
        ranked = np.where(np.isnan(scores), -np.inf, scores)
        order = np.argsort(ranked, kind="stable")
        self.thresholds = _compute_candidate_thresholds(scores)
        self.attacks = order[~bona_fide[order]]
        self.bona_fide = order[bona_fide[order]]
        self.attack_cuts = np.searchsorted(ranked[self.attacks], self.thresholds)
        self.bona_fide_cuts = np.searchsorted(ranked[self.bona_fide], self.thresholds)

    def count_errors(self) -> ErrorCounts:
        """Count every file once."""
        ones = np.ones((1, len(self.attacks) + len(self.bona_fide)), dtype=np.int32)
        return ErrorCounts(self, ones[:, self.attacks], ones[:, self.bona_fide])


class ErrorCounts:
    """The errors along a `Sweep`, for several weightings at once. Results have one value for each.

    Parameters
    ----------
    sweep : Sweep
    attack_weights, bona_fide_weights : int arrays of shape (weightings, files of that class)
        How often each file counts, in the sweep's order. A rate is NaN if its class has no weight.
    """

    def __init__(
        self, sweep: Sweep, attack_weights: np.ndarray, bona_fide_weights: np.ndarray
    ) -> None:
        self._sweep = sweep
        self._rows = np.arange(len(attack_weights))
        self._attack_sums = _compute_cumulative_sums(attack_weights)
        self._bona_fide_sums = _compute_cumulative_sums(bona_fide_weights)
        self._attacks = self._attack_sums[:, -1].astype(np.int64)
        self._bona_fide = self._bona_fide_sums[:, -1].astype(np.int64)

    def compute_rates(self, step: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return FAR and FRR in percent, each weighting at its own step."""
        accepted, rejected = self._count_errors(step)
        with np.errstate(invalid="ignore"):
            return 100 * (accepted / self._attacks), 100 * (rejected / self._bona_fide)

    def find_eer_step(self) -> np.ndarray:
        """Return the step that `eer_threshold` describes."""
        after = self._find_first_step(lambda step: self._compute_rate_gap(step) <= 0)
        before = np.maximum(after - 1, 0)
        accepted, rejected = self._count_errors(after)
        rejects_a_class = (accepted == 0) | (rejected == self._bona_fide)
        gain = self._compute_rate_gap(before) + self._compute_rate_gap(after)
        return np.where((gain > 0) | ((gain == 0) & ~rejects_a_class), after, before)

    def find_step_at_apcer(self, percent: float) -> np.ndarray:
        """Return the first step whose FAR is at most ``percent``."""
        allowed = _validate_percent(percent) / 100 * self._attacks
        return self._find_first_step(lambda step: self._count_errors(step)[0] <= allowed)

    def compute_auc(self) -> np.ndarray:
        """Return the percentage of pairs in which the bona fide file outscores the attack.

        A tie counts half. Unscored files tie with each other, below every score.
        """
        # The area grows only at the scores that bona fide files have.
        attack_cuts = np.append(0, self._sweep.attack_cuts)
        bona_fide_cuts = np.append(0, self._sweep.bona_fide_cuts)
        rises = np.flatnonzero(np.diff(bona_fide_cuts))
        heights = np.diff(self._bona_fide_sums.take(np.append(0, bona_fide_cuts[rises + 1]), 1))
        widths = self._attack_sums.take(attack_cuts[rises], 1)
        widths += self._attack_sums.take(attack_cuts[rises + 1], 1)
        area = np.einsum("ij,ij->i", heights, widths, dtype=np.int64)
        with np.errstate(invalid="ignore"):
            return 50 * (area / (self._attacks * self._bona_fide))

    def _count_errors(self, step: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        rejected_attacks = self._attack_sums[self._rows, self._sweep.attack_cuts[step]]
        rejected = self._bona_fide_sums[self._rows, self._sweep.bona_fide_cuts[step]]
        return self._attacks - rejected_attacks, rejected

    def _compute_rate_gap(self, step: np.ndarray) -> np.ndarray:
        """FAR - FRR over a common denominator, so that rounding never decides a tie."""
        accepted, rejected = self._count_errors(step)
        return accepted * self._bona_fide - rejected * self._attacks

    def _find_first_step(self, predicate: Callable[[np.ndarray], np.ndarray]) -> np.ndarray:
        """Bisect for a condition that stays true once true, and holds at the last step."""
        last = len(self._sweep.thresholds) - 1
        low, high = np.zeros_like(self._rows), np.full_like(self._rows, last)
        for _ in range(last.bit_length()):
            middle = (low + high) >> 1
            found = predicate(middle)
            low, high = np.where(found, low, middle + 1), np.where(found, middle, high)
        return high


def _validate_inputs(labels: ArrayLike, scores: ArrayLike) -> tuple[np.ndarray, np.ndarray]:
    """Return the mask of bona fide rows, and the scores as floats."""
    labels, scores = np.asarray(labels), np.asarray(scores)
    if scores.dtype != np.float32:
        scores = scores.astype(np.float64)
    if labels.ndim != 1 or labels.shape != scores.shape:
        raise FasbookError(
            f"Labels have shape {labels.shape} and scores {scores.shape}. Give one score per label."
        )
    bona_fide = labels == 1
    if not (bona_fide | (labels == 0)).all():
        raise FasbookError("Labels must be 1 for bona fide and 0 for attack.")
    if (np.abs(scores) >= np.finfo(scores.dtype).max).any():
        raise FasbookError(
            "Some scores are infinite. Clip them, or use NaN for a file that has no score."
        )
    if bona_fide.all() or not bona_fide.any():
        missing = "attack" if bona_fide.any() else "bona fide"
        raise FasbookError(
            f"There are no {missing} files. Thresholds and error rates need files of both classes."
        )
    return bona_fide, scores


def _make_scored_sweep(labels: ArrayLike, scores: ArrayLike) -> Sweep:
    """Return a `Sweep`, after checking that both classes have at least one finite score."""
    sweep = Sweep(labels, scores)
    for name, cuts in ("attack", sweep.attack_cuts), ("bona fide", sweep.bona_fide_cuts):
        if cuts[0] == cuts[-1]:
            raise FasbookError(
                f"No {name} file has a score, so no threshold can be set. "
                "Check that the files are readable and that faces are found in them."
            )
    return sweep


def _compute_candidate_thresholds(scores: np.ndarray) -> np.ndarray:
    # Working in the scores' own precision makes float32 and float64 comparisons agree.
    levels = np.unique(scores[~np.isnan(scores)])
    if not len(levels):
        return np.zeros(1)  # any threshold rejects everything
    above = np.nextafter(levels, np.inf)
    midpoints = np.maximum(levels[:-1] / 2 + levels[1:] / 2, above[:-1])
    return np.concatenate([levels[:1], midpoints, above[-1:]], dtype=np.float64)


def _validate_percent(percent: float) -> float:
    """Return a target rate plus a tolerance, so that 7 errors in 100 meet 7% despite rounding."""
    if not 0 <= percent <= 100:
        raise FasbookError(f"percent must be a percentage from 0 to 100, not {percent}.")
    return percent + 1e-10


def _compute_cumulative_sums(weights: np.ndarray) -> np.ndarray:
    sums = np.zeros((len(weights), weights.shape[1] + 1), dtype=weights.dtype)
    np.cumsum(weights, axis=1, dtype=weights.dtype, out=sums[:, 1:])
    return sums
