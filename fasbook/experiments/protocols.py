"""Training and testing on every official protocol and fold."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any

import pandas as pd

from fasbook._utils.validation import FasbookError
from fasbook.data.dataset import Dataset, read_dataset
from fasbook.data.splits import hold_out_dev_split, require_both_classes
from fasbook.evaluation.metrics import COUNT_METRICS, summarise_folds
from fasbook.experiments.conditions import parse_condition
from fasbook.experiments.experiment import Experiment
from fasbook.experiments.run_directory import RESULT_COLUMNS
from fasbook.experiments.trials import Methods, SkippedTest, record_failure, run_trials
from fasbook.models.settings import Settings


def get_base_protocol(protocol: str) -> str:
    """Return the protocol that a fold belongs to: ``"3"`` for ``"3.2"``."""
    return protocol.partition(".")[0]


def require_testable(dataset: Dataset, settings: Settings) -> None:
    """Raise a `FasbookError` if the train, dev or test split of ``dataset`` lacks a class."""
    for split in ("train", "test"):
        require_both_classes(dataset.manifest, split)
    require_both_classes(
        hold_out_dev_split(dataset.manifest, settings.seed, settings.holdout_fraction), "dev"
    )


def list_folds(
    experiment: Experiment,
    protocol: str | None = None,
    *,
    datasets: Iterable[Dataset] | None = None,
    skipped: list[SkippedTest] | None = None,
) -> list[Dataset]:
    """Read every official protocol and fold of an experiment's datasets.

    Parameters
    ----------
    experiment : Experiment
    protocol : str, optional
        Restricts the first dataset to one fold (``"3.2"``) or one protocol's folds (``"3"``).
    datasets : iterable of Dataset, optional
        Replaces ``experiment.datasets``.
    skipped : list, optional
        Collects a `SkippedTest` for each fold that lacks a class. Without it, such a fold raises.

    Returns
    -------
    list of Dataset
        One for each fold.
    """
    folds = []
    for index, dataset in enumerate(datasets or experiment.datasets):
        # OULU-NPU's "all" is its three directories, not an official protocol.
        names = [name for name in dataset.protocols if name != "all"]
        if protocol is not None and index == 0:
            names = [name for name in names if str(protocol) in (name, get_base_protocol(name))]
        for name in names or [dataset.protocol]:
            try:
                fold = dataset if name == dataset.protocol else read_dataset(dataset.root, name)
                require_testable(fold, experiment.settings)
                folds.append(fold)
            except FasbookError as error:
                record_failure(skipped, error, replace(dataset, protocol=name))
    if skipped and not folds:
        raise FasbookError(f"No protocol can be tested. {skipped[-1].reason}")
    return folds


def evaluate_protocols(
    experiment: Experiment,
    methods: Methods | None = None,
    folds: Sequence[Dataset] | None = None,
    *,
    skipped: list[SkippedTest] | None = None,
    **changes: Any,
) -> pd.DataFrame:
    """Train and test methods on each fold, with a separate model and threshold for each.

    Parameters
    ----------
    experiment : Experiment
        Records the results. If its settings have a ``scheduler``, folds run on the cluster.
    methods : list or dict, optional
        Registered names, ``module:name`` strings, estimators or torch modules. A dict's keys are
        their names in the results. ``experiment.settings.methods`` by default.
    folds : sequence of Dataset, optional
        ``list_folds(experiment)`` by default.
    skipped : list, optional
        Collects a `SkippedTest` for each `FasbookError`. Without it, the first one is raised.
    **changes
        Fields of `Settings` to replace, such as ``color="hsv"``.

    Returns
    -------
    DataFrame
        The result rows of every fold. `average_folds` reduces them to one per protocol.

    Examples
    --------
    >>> rows = evaluate_protocols(Experiment.from_data(preset="smoke"), ["lbp-rf"], color="hsv")
    >>> rows["condition"].unique().tolist()
    ['color=hsv']
    """
    folds = list_folds(experiment, skipped=skipped) if folds is None else folds
    return run_trials(experiment, methods, [[fold] for fold in folds], skipped, changes)


def average_folds(experiment: Experiment, results: pd.DataFrame) -> pd.DataFrame:
    """Average the rates in ``results`` over the folds of each protocol.

    A protocol with several folds, none of them missing, is also recorded in ``experiment`` under
    the conditions ``folds=mean`` and ``folds=std``.

    Parameters
    ----------
    experiment : Experiment
    results : DataFrame
        Result rows. Those that are not on a fold of ``experiment.datasets`` are ignored.

    Returns
    -------
    DataFrame
        ``dataset, protocol, method, condition, metric``, the mean as ``value``, ``std`` (ddof=1),
        ``low`` and ``high`` (for a single fold), ``fold_count`` and ``is_complete``.
    """
    datasets = {dataset.name: dataset for dataset in experiment.datasets}
    fold_keys = [(name, protocol) for name in datasets for protocol in datasets[name].protocols]
    is_fold = pd.MultiIndex.from_frame(results[["dataset", "protocol"]]).isin(fold_keys)
    results = results[is_fold & ~results["metric"].isin(COUNT_METRICS)]
    keys = ["dataset", results["protocol"].map(get_base_protocol), "method", "condition"]
    summaries = []
    for key, rows in results.groupby(keys, sort=False):
        name, protocol, method, condition = map(str, key)
        folds = [fold.set_index("metric") for _, fold in rows.groupby("protocol")]
        expected_count = list(map(get_base_protocol, datasets[name].protocols)).count(protocol)
        summary = summarise_folds(folds)
        if len(folds) == 1:
            summary = summary.join(folds[0][["low", "high"]])
        summary = summary.reset_index()
        for statistic in ("mean", "std") if len(folds) == expected_count > 1 else ():
            experiment.with_dataset(replace(datasets[name], protocol=protocol)).record_rows(
                method,
                summary.assign(value=summary[statistic]),
                parse_condition(condition) | {"folds": statistic},
            )
        summary = summary.assign(**dict(zip(RESULT_COLUMNS[1:5], key, strict=True)))
        summaries.append(summary.assign(is_complete=len(folds) == expected_count))
    table = pd.concat(summaries, ignore_index=True)
    table = table.rename(columns={"mean": "value", "folds": "fold_count"})
    return table.reindex(columns=[*RESULT_COLUMNS[1:], "std", "fold_count", "is_complete"])
