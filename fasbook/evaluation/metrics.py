"""Error rates of a presentation attack detector, with bootstrap intervals.

A *score table* is a DataFrame with one row per file and the columns ``label`` (``"bona_fide"`` or
``"attack"``) and ``score`` (higher is more bona fide; NaN for a file without one). It may also have
``subject``, and ``attack_type`` or ``species``. A row whose ``status`` or ``decision`` is
``"unreadable"`` is excluded from every rate; any other NaN score is a rejection. Rates are in
percent.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Literal

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy import sparse, special

from fasbook._utils.validation import FasbookError, validate_choice
from fasbook.models.thresholds import (
    ErrorCounts,
    Sweep,
    compute_error_curve,
    compute_error_rates,
    is_accepted,
)

APCER_TARGETS = (1, 5)
#: A model with this EER in percent, or a higher one, counts as near chance.
NEAR_CHANCE_EER = 30
COUNT_METRICS = (
    *("bona_fide_files", "attack_files", "unscored_bona_fide", "unscored_attacks"),
    *("unreadable_bona_fide", "unreadable_attacks"),
)
_MAX_BATCH_WEIGHTS = 2**19  # files x resamples per batch; bounds memory use
_TAIL_PROBABILITY = 0.025
# With fewer, all subjects favor one of two equal systems with a probability above that tail's.
_MIN_VERDICT_SUBJECTS = 6


def evaluate(
    scores: pd.DataFrame, threshold: float | None = None, *, resamples: int = 1000, seed: int = 0
) -> pd.DataFrame:
    """Compute a score table's metrics, with 95% bootstrap intervals over subjects.

    Parameters
    ----------
    scores : DataFrame
        A score table with both classes. A file with no subject is resampled on its own.
    threshold : float, optional
        Chosen beforehand on other data. It stays fixed in every resample.
    resamples : int, default=1000
        0 skips the intervals.
    seed : int, default=0
        Seeds the resampling.

    Returns
    -------
    DataFrame indexed by ``metric``, with the columns ``value, low, high``
        ``eer, auc, bpcer_at_apcer_1, bpcer_at_apcer_5``, all with attacks pooled. Given a
        threshold, ``apcer`` (the worst species), ``apcer_pooled, bpcer, acer`` (from the worst
        species) and ``hter``. Then, without intervals, ``bpcer_no_face`` (the part of any BPCER
        that files without a face cause) and the counts of `COUNT_METRICS`. A rate has no interval
        either if it depends on a class that comes from a single subject. An interval reaches at
        least the exact binomial bound for zero errors.

    Examples
    --------
    >>> table = pd.DataFrame({"label": [0] * 50 + [1] * 50, "score": range(100)})
    >>> evaluate(table, threshold=49.5).loc["bpcer"].round(1).tolist()
    [0.0, 0.0, 7.1]
    """
    all_labels, all_values = _get_labels_and_scores(scores)
    unreadable = is_unreadable(scores)
    readable = drop_unreadable(scores)
    labels, values = all_labels[~unreadable], all_values[~unreadable]
    subjects = _encode_subjects(readable, np.lexsort((np.nan_to_num(values, nan=-np.inf), labels)))
    metrics = _resample_metrics(readable, threshold, subjects, resamples, seed)
    bounds = _compute_zero_error_bounds(labels, _encode_species(readable))
    rows = {}
    for name, rates in metrics.items():
        low, high = _compute_interval(rates[1:], name, labels, subjects)
        rows[name] = (rates[0], np.minimum(low, 100 - bounds[name]), np.maximum(high, bounds[name]))
    rows["bpcer_no_face"] = (100 * np.isnan(values[labels == 1]).mean(), np.nan, np.nan)
    masks = (True, np.isnan(all_values) | unreadable, unreadable)
    counts = [np.sum(mask & (all_labels == label)) for mask in masks for label in (1, 0)]
    rows |= {name: (n, np.nan, np.nan) for name, n in zip(COUNT_METRICS, counts, strict=True)}
    index = pd.Index(list(rows), name="metric")
    return pd.DataFrame(np.array(list(rows.values())), index, ["value", "low", "high"])


@dataclass(frozen=True)
class Comparison:
    """The result of `compare_scores`. As text: ``-2.1 points (95% interval -4.0 to -0.3)``.

    Attributes
    ----------
    metric : str
        The name of the compared metric.
    value, baseline_value : float
        Each system's metric, in percent.
    difference, low, high : float
        ``value - baseline_value`` and its 95% interval, in percentage points. The interval is NaN
        if a class that the metric depends on has one subject.
    verdict : {"holds", "fails", "undecided"}
        On the claim that the system is better than the baseline.
    has_enough_subjects : bool
        Whether a verdict other than "undecided" is possible.
    """

    metric: str
    value: float
    baseline_value: float
    difference: float
    low: float
    high: float
    verdict: Literal["holds", "fails", "undecided"]
    has_enough_subjects: bool = True

    def __str__(self) -> str:
        interval = f"95% interval {self.low:+.1f} to {self.high:+.1f}"
        interval += "" if self.has_enough_subjects else "; too few subjects for a verdict"
        return (
            f"{self.difference:+.1f} points ({'no interval' if np.isnan(self.low) else interval})"
        )


def compare_scores(
    scores: pd.DataFrame,
    baseline_scores: pd.DataFrame,
    metric: str = "eer",
    *,
    tolerance: float = 0,
    resamples: int = 1000,
    seed: int = 0,
) -> Comparison:
    """Compare ``scores`` with ``baseline_scores`` by a paired bootstrap over subjects.

    Parameters
    ----------
    scores, baseline_scores : DataFrame
        Score tables of the same files, paired by ``path``, or by row if either has no such column.
        A file that is unreadable in either is excluded from both.
    metric : str, default="eer"
        A rate of `evaluate`. For one that needs a threshold, each table needs a constant
        ``threshold`` column.
    tolerance : float, default=0
        Changes the claim to "worse than the baseline by less than ``tolerance`` points".
    resamples : int, default=1000
        The number of bootstrap resamples.
    seed : int, default=0
        Seeds the resampling.

    Returns
    -------
    Comparison
        The claim holds or fails if the whole interval is on one side, and is otherwise undecided.
        It is also undecided if a class that the metric depends on has fewer than 6 subjects.

    Examples
    --------
    >>> perfect = pd.DataFrame({"label": [0] * 20 + [1] * 20, "score": range(40)})
    >>> compare_scores(perfect, perfect.assign(score=[0, 1] * 20)).verdict
    'holds'
    >>> compare_scores(perfect, perfect).verdict
    'undecided'
    """
    tables = [scores, baseline_scores]
    if has_paths := all("path" in table for table in tables):
        tables = [table.sort_values("path", kind="stable") for table in tables]
    labels, baseline_labels = (_get_labels_and_scores(table)[0] for table in tables)
    if not np.array_equal(labels, baseline_labels) or (
        has_paths and not np.array_equal(*(table["path"] for table in tables))
    ):
        raise FasbookError(
            f"scores ({len(scores):,} rows) and baseline_scores ({len(baseline_scores):,} rows) "
            "must have the same files and labels."
        )
    readable = ~(is_unreadable(tables[0]) | is_unreadable(tables[1]))
    tables, labels = [table[readable] for table in tables], labels[readable]
    subjects = _encode_subjects(tables[0], np.arange(len(labels)))
    rates = []
    for table in tables:
        threshold = table["threshold"].max() if "threshold" in table else None
        metrics = _resample_metrics(table, threshold, subjects, resamples, seed)
        validate_choice(
            "metric" if threshold is not None else "threshold-free metric", metric, metrics
        )
        rates.append(metrics[metric])
    differences = (rates[0] - rates[1]).round(9)  # equal rates may differ by rounding error
    low, high = _compute_interval(differences[1:], metric, labels, subjects).tolist()
    best, worst = (-high, -low) if metric == "auc" else (low, high)
    has_enough_subjects = bool(_count_subjects(metric, labels, subjects) >= _MIN_VERDICT_SUBJECTS)
    if not has_enough_subjects:
        best, worst = -np.inf, np.inf
    return Comparison(
        metric=metric,
        value=float(rates[0][0]),
        baseline_value=float(rates[1][0]),
        difference=float(differences[0]),
        low=low,
        high=high,
        verdict="holds" if worst < tolerance else "fails" if best > tolerance else "undecided",
        has_enough_subjects=has_enough_subjects,
    )


def eer(labels: ArrayLike, scores: ArrayLike) -> float:
    """Return the mean of FAR and FRR where they are closest.

    Parameters
    ----------
    labels : array of shape (n,)
        ``"bona_fide"`` and ``"attack"``, or 1 and 0.
    scores : array of shape (n,)
        Higher is more bona fide. NaN is rejected at every threshold.

    Returns
    -------
    float
        In percent.

    Examples
    --------
    >>> eer([0, 0, 0, 0, 1, 1, 1, 1], [1, 2, 4, 6, 3, 5, 7, 8])
    25.0
    """
    return _compute_eer(Sweep(binary_labels(labels), scores).count_errors()).item()


def hter(labels: ArrayLike, scores: ArrayLike, threshold: float) -> float:
    """Return the mean of the pooled APCER and the BPCER at ``threshold``.

    Parameters
    ----------
    labels : array of shape (n,)
        ``"bona_fide"`` and ``"attack"``, or 1 and 0.
    scores : array of shape (n,)
        Higher is more bona fide. NaN is rejected at every threshold.
    threshold : float
        The lowest score that is accepted.

    Returns
    -------
    float
        In percent.
    """
    return sum(compute_error_rates(binary_labels(labels), scores, threshold)) / 2


def acer(
    labels: ArrayLike, scores: ArrayLike, threshold: float, species: ArrayLike | None = None
) -> float:
    """Return the mean of the worst species' APCER and the BPCER at ``threshold``.

    Parameters
    ----------
    labels : array of shape (n,)
        ``"bona_fide"`` and ``"attack"``, or 1 and 0.
    scores : array of shape (n,)
        Higher is more bona fide. NaN is rejected at every threshold.
    threshold : float
        The lowest score that is accepted.
    species : array of shape (n,), optional
        Entries of bona fide files are ignored. Without it, the result equals `hter`.

    Returns
    -------
    float
        In percent.
    """
    if species is None:
        return hter(labels, scores, threshold)
    columns = {"label": labels, "score": scores, "species": species}
    table = pd.DataFrame({name: np.asarray(column) for name, column in columns.items()})
    return float(evaluate(table, threshold, resamples=0).at["acer", "value"])


def det_curve(scores: pd.DataFrame) -> pd.DataFrame:
    """Return a score table's ``threshold, apcer, bpcer`` by rising threshold, attacks pooled.

    Parameters
    ----------
    scores : DataFrame
        A score table: one row per file, with the columns ``label`` and ``score``.

    Returns
    -------
    DataFrame
        One row per distinct operating point, with rates in percent. Unreadable files are excluded.
    """
    thresholds, far, frr = compute_error_curve(*_get_labels_and_scores(drop_unreadable(scores)))
    return pd.DataFrame({"threshold": thresholds, "apcer": far, "bpcer": frr})


def errors_by(scores: pd.DataFrame, threshold: float, column: str) -> pd.DataFrame:
    """Break a score table's errors down by one of its columns, such as species or subject.

    Parameters
    ----------
    scores : DataFrame
        A score table: one row per file, with the columns ``label`` and ``score``.
    threshold : float
        The lowest score that is accepted.
    column : str
        The column of ``scores`` to group by.

    Returns
    -------
    DataFrame with the columns ``column, label, files, unscored, errors, error_rate``
        One row for each value and class that occur together. The rate is an APCER in the attack
        rows and a BPCER in the bona fide rows. Unreadable files are excluded.
    """
    scores = drop_unreadable(scores)
    labels, values = _get_labels_and_scores(scores)
    _require_columns(scores, column)
    outcomes = pd.DataFrame(
        {
            column: scores[column].to_numpy(),
            "label": np.where(labels, "bona_fide", "attack"),
            "files": 1,
            "unscored": np.isnan(values),
            "errors": is_accepted(values, threshold) != labels,
        }
    )
    keys = list(dict.fromkeys([column, "label"]))
    totals = outcomes.groupby(keys, dropna=False, as_index=False).sum()
    return totals.assign(error_rate=100 * totals["errors"] / totals["files"])


def summarise_folds(folds: Iterable[pd.DataFrame]) -> pd.DataFrame:
    """Combine one `evaluate` result per fold into ``mean, std, folds``, indexed by metric.

    ``std`` divides by the number of folds minus one (``ddof=1``), so it is NaN for a single fold.

    Parameters
    ----------
    folds : iterable of DataFrame
        At least one result of `evaluate`.

    Returns
    -------
    DataFrame indexed by ``metric``, with the columns ``mean, std, folds``
    """
    values = [fold["value"] for fold in folds]
    if not values:
        raise FasbookError("folds is empty. Pass one evaluate() result per fold.")
    by_metric = pd.concat(values).groupby(level="metric", sort=False)
    return by_metric.agg(mean="mean", std="std", folds="count")


def binary_labels(labels: ArrayLike) -> np.ndarray:
    """Convert ``"bona_fide"`` and ``"attack"``, or 1 and 0, to an int array of 1 and 0.

    Parameters
    ----------
    labels : array of shape (n,)
        ``"bona_fide"`` and ``"attack"``, or 1 and 0.

    Returns
    -------
    int array of shape (n,)
        1 for bona fide, 0 for attack.
    """
    codes, names = pd.factorize(np.asarray(labels), use_na_sentinel=False)
    classes = {"bona_fide": 1, "attack": 0, 1: 1, 0: 0}
    if unknown := [name for name in names.tolist() if name not in classes]:
        raise FasbookError(
            f"Unknown label {unknown[0]!r}. Use 'bona_fide' and 'attack', or 1 and 0."
        )
    return np.array([classes[name] for name in names], dtype=int)[codes]


def is_unreadable(scores: pd.DataFrame) -> np.ndarray:
    """Return a mask of the rows whose ``status`` or ``decision`` is ``"unreadable"``."""
    return scores.filter(["status", "decision"]).isin(["unreadable"]).any(axis=1).to_numpy()


def drop_unreadable(scores: pd.DataFrame) -> pd.DataFrame:
    """Return a score table without its unreadable files, which must not be a whole class."""
    labels, unreadable = _get_labels_and_scores(scores)[0], is_unreadable(scores)
    for label in set(labels) - set(labels[~unreadable]):
        raise FasbookError(
            f"All {np.sum(labels == label):,} {'bona fide' if label else 'attack'} files are "
            "unreadable, so no error rate exists. `fasbook check` lists them."
        )
    return scores[~unreadable]


def _require_columns(scores: pd.DataFrame, *columns: str) -> None:
    for column in columns:
        if column not in scores:
            raise FasbookError(
                f"The score table needs a column {column!r}. It has {list(scores.columns)}."
            )


def _get_labels_and_scores(scores: pd.DataFrame) -> tuple[np.ndarray, np.ndarray]:
    _require_columns(scores, "label", "score")
    try:
        values = scores["score"].to_numpy(dtype=np.float64, na_value=np.nan)
    except ValueError as error:
        raise FasbookError(
            f"Scores must be numbers, or empty for a file with no score: {error}."
        ) from error
    return binary_labels(scores["label"]), values


def _encode_column(scores: pd.DataFrame, column: str) -> np.ndarray:
    """Encode a column as integers in sorted order. Empty cells or a missing column give -1."""
    if column not in scores:
        return np.full(len(scores), -1)
    return pd.factorize(scores[column].mask(scores[column] == ""), sort=True)[0]


def _encode_subjects(scores: pd.DataFrame, order: np.ndarray) -> np.ndarray:
    """Encode subjects from 0. Rows without one get unique codes, assigned in ``order``."""
    codes = _encode_column(scores, "subject")
    missing = order[codes[order] < 0]
    codes[missing] = codes.max(initial=-1) + 1 + np.arange(len(missing))
    return codes


def _draw_subject_weights(subjects: np.ndarray, resamples: int, seed: int) -> Iterator[np.ndarray]:
    """Yield draw counts in batches of shape (rows, subjects). The first row is all ones."""
    generator = np.random.default_rng(seed)
    count = subjects.max() + 1
    batch = max(1, _MAX_BATCH_WEIGHTS // len(subjects))
    for start in range(0, resamples + 1, batch):
        rows = min(batch, resamples + 1 - start)
        draws = generator.integers(count, size=(rows, count))
        draws += count * np.arange(rows)[:, None]
        weights = np.bincount(draws.ravel(), minlength=draws.size).reshape(rows, count)
        if start == 0:
            weights[0] = 1
        yield weights.astype(np.int32)


def _encode_species(scores: pd.DataFrame) -> np.ndarray:
    """Encode ``attack_type``, or else ``species``, from 1. Rows with neither get 0."""
    species = np.full(len(scores), -1)
    for column in ("attack_type", "species"):
        codes = _encode_column(scores, column)
        species = np.where((species < 0) & (codes >= 0), species.max() + 1 + codes, species)
    return species + 1


def _resample_metrics(
    scores: pd.DataFrame, threshold: float | None, subjects: np.ndarray, resamples: int, seed: int
) -> dict[str, np.ndarray]:
    """Return each metric's value on ``scores``, followed by its value on each resample."""
    if resamples < 0:
        raise FasbookError(f"resamples must be at least 0 (no intervals), not {resamples}.")
    labels, values = _get_labels_and_scores(scores)
    sweep = Sweep(labels, values)
    if threshold is not None:
        # File counts, one column per subject. Row 2k is correct and row 2k + 1 is errors, where
        # k is 0 for bona fide files and otherwise identifies the attack species.
        categories = np.where(labels == 1, 0, _encode_species(scores) + 1)
        rows = 2 * categories + (is_accepted(values, threshold) != labels)
        shape = (2 * categories.max() + 2, subjects.max() + 1)
        outcomes = sparse.csc_array((np.ones(len(rows), np.int32), (rows, subjects)), shape=shape)
    batches = []
    for weights in _draw_subject_weights(subjects, resamples, seed):
        class_weights = (weights.take(subjects[i], 1) for i in (sweep.attacks, sweep.bona_fide))
        batches.append(_compute_curve_metrics(ErrorCounts(sweep, *class_weights)))
        if threshold is not None:
            batches[-1] |= _compute_threshold_metrics(outcomes @ weights.T)
    return {name: np.concatenate([batch[name] for batch in batches]) for name in batches[0]}


def _compute_eer(counts: ErrorCounts) -> np.ndarray:
    far, frr = counts.compute_rates(counts.find_eer_step())
    return (far + frr) / 2


def _compute_curve_metrics(counts: ErrorCounts) -> dict[str, np.ndarray]:
    metrics = {"eer": _compute_eer(counts), "auc": counts.compute_auc()}
    for percent in APCER_TARGETS:
        far, frr = counts.compute_rates(counts.find_step_at_apcer(percent))
        metrics[f"bpcer_at_apcer_{percent}"] = np.where(np.isnan(far), np.nan, frr)
    return metrics


def _compute_threshold_metrics(outcome_counts: np.ndarray) -> dict[str, np.ndarray]:
    errors = outcome_counts[1::2]
    files = outcome_counts[::2] + errors
    with np.errstate(invalid="ignore"):
        rates = 100 * (errors / files)
        pooled = 100 * (errors[1:].sum(axis=0) / files[1:].sum(axis=0))
    bpcer = rates[0]
    worst = np.fmax.reduce(rates[1:])  # fmax ignores the NaN of a species absent from a resample
    return {
        "apcer": worst,
        "apcer_pooled": pooled,
        "bpcer": bpcer,
        "acer": (worst + bpcer) / 2,
        "hter": (pooled + bpcer) / 2,
    }


def _count_subjects(metric: str, labels: np.ndarray, subjects: np.ndarray) -> int:
    """Return the lowest subject count among the classes that ``metric`` depends on."""
    classes = {"apcer": [0], "apcer_pooled": [0], "bpcer": [1]}.get(metric, [0, 1])
    return min(len(np.unique(subjects[labels == label])) for label in classes)


def _compute_interval(
    rates: np.ndarray, metric: str, labels: np.ndarray, subjects: np.ndarray
) -> np.ndarray:
    """Return the expanded 95% percentile interval of the resampled ``rates`` that are not NaN."""
    rates, count = rates[~np.isnan(rates)], _count_subjects(metric, labels, subjects)
    # A class with one subject has zero bootstrap variance, so it gets no interval.
    if not len(rates) or count < 2:
        return np.full(2, np.nan)
    # Student's t and the factor n / (n - 1) correct the bootstrap's narrowness for few subjects.
    t_quantile = special.stdtrit(count - 1, _TAIL_PROBABILITY)
    tail = special.ndtr(np.sqrt(count / (count - 1)) * t_quantile)
    return np.quantile(rates, [tail, 1 - tail])


def _compute_zero_error_bounds(labels: np.ndarray, species: np.ndarray) -> dict[str, float]:
    """Return each rate's Clopper-Pearson upper bound for zero errors in its number of files."""
    species_counts = np.unique_counts(species[labels == 0]).counts
    file_counts = np.array([labels.sum(), species_counts.sum(), species_counts.min()])
    bpcer, pooled, worst = 100 * (1 - _TAIL_PROBABILITY ** (1 / file_counts))
    return {
        **dict.fromkeys(["bpcer", *(f"bpcer_at_apcer_{n}" for n in APCER_TARGETS)], bpcer),
        **dict.fromkeys(["eer", "hter"], (pooled + bpcer) / 2),
        "apcer": worst,
        "apcer_pooled": pooled,
        "acer": (worst + bpcer) / 2,
        "auc": max(pooled, bpcer),
    }
