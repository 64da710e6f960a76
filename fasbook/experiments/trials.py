"""Independent train-and-test trials, run in this process or on the workers of a Dask cluster."""

import os
import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from threading import RLock
from typing import Any, NamedTuple

import pandas as pd
from threadpoolctl import threadpool_limits

from fasbook._utils.parallel import get_thread_count, parallel_imap
from fasbook._utils.validation import FasbookError
from fasbook.data.crops import CropConfig
from fasbook.data.dataset import Dataset
from fasbook.data.diagnostics import DatasetError
from fasbook.data.faces import crop_on_cluster
from fasbook.experiments.experiment import Experiment, get_detector_condition
from fasbook.experiments.run_directory import RESULT_COLUMNS
from fasbook.models.methods import Method, find_method
from fasbook.models.settings import Settings

type Methods = Sequence[Any] | Mapping[str, Any]

# A fit uses every core, and concurrent fits would share torch's global random generator.
_WORKER_LOCK = RLock()


@dataclass(frozen=True)
class SkippedTest:
    """A test that raised a `FasbookError`.

    Attributes
    ----------
    dataset, protocol : str
        As in result rows.
    method : str
        Empty if no method could be tested.
    reason : str
        The error message, without the names of files or subjects.
    """

    dataset: str
    protocol: str
    method: str
    reason: str


def record_failure(
    skipped: list[SkippedTest] | None, error: FasbookError, dataset: Dataset, method: str = ""
) -> None:
    """Append ``error`` to ``skipped``, or raise it if ``skipped`` is ``None``."""
    if skipped is None:
        raise error
    message = error.summary if isinstance(error, DatasetError) else str(error)
    reason = message.replace(str(dataset.root), dataset.name)
    skipped.append(SkippedTest(dataset.name, dataset.protocol, method, reason))


class _Trial(NamedTuple):
    name: str
    estimator: Any
    crop: CropConfig
    settings: Settings
    datasets: Sequence[Dataset]  # they have the same train and dev rows, and different test rows


def run_trials(
    experiment: Experiment,
    methods: Methods | None,
    groups: Sequence[Sequence[Dataset]],
    skipped: list[SkippedTest] | None,
    changes: Mapping[str, Any],
) -> pd.DataFrame:
    """Train each method once per group, and record its test on each dataset of the group."""
    scheduler = experiment.settings.scheduler
    settings = replace(experiment.settings, **changes, scheduler=None)
    # Names are resolved here, since a worker does not have this process's registered methods.
    resolved = _resolve_methods(settings.method_names if methods is None else methods)
    estimators = {name: method.build(settings) for name, method in resolved.items()}
    trials = [
        _Trial(
            name,
            estimators[name],
            method.get_crop_config(settings, group[0].manifest),
            settings,
            group,
        )
        for group in groups
        for name, method in resolved.items()
    ]
    # Folds share files, which each worker would otherwise crop again at the same time.
    for crop in dict.fromkeys(trial.crop for trial in trials) if scheduler else ():
        manifests = [d.manifest for trial in trials if trial.crop == crop for d in trial.datasets]
        files = pd.concat(manifests).drop_duplicates("path")
        crop_on_cluster(files, crop, settings.frames, str(scheduler))
    function = _run_trial_on_worker if scheduler else _run_trial
    outcomes = parallel_imap(function, trials, 1, label="Training and testing", scheduler=scheduler)
    tables = []
    for trial, outcome in zip(trials, outcomes, strict=True):
        if isinstance(outcome, FasbookError):
            record_failure(skipped, outcome, trial.datasets[0], trial.name)
            continue
        threshold, condition, score_tables = outcome
        for dataset, scores in zip(trial.datasets, score_tables, strict=True):
            fold_experiment = experiment.with_dataset(dataset)
            try:
                tables.append(
                    fold_experiment.record_scores(trial.name, scores, threshold, condition)
                )
            except FasbookError as error:
                record_failure(skipped, error, dataset, trial.name)
    if trials and skipped and not tables:
        raise FasbookError(f"No method could be tested. {skipped[-1].reason}")
    return pd.concat(tables or [pd.DataFrame(columns=RESULT_COLUMNS)], ignore_index=True)


def _resolve_methods(methods: Any) -> dict[str, Method]:
    """Return each method by its name in the results."""
    if not isinstance(methods, Mapping):
        # Not Iterable, which a Pipeline and an nn.Sequential are too.
        items = dict.fromkeys(methods) if isinstance(methods, list | tuple) else [methods]
        methods = {item if isinstance(item, str) else type(item).__name__: item for item in items}
        if len(methods) < len(items):
            raise FasbookError("Two methods have the same class. Pass a dict of name: method.")
    if not methods:
        raise FasbookError("methods is empty. Give at least one, such as 'lbp-rf'.")
    return {name: find_method(method) for name, method in methods.items()}


def _run_trial(trial: _Trial) -> tuple[float, dict, list[pd.DataFrame]] | FasbookError:
    """Return the threshold, condition and score tables, or the error for the caller."""
    try:
        experiments = [Experiment(dataset, trial.settings) for dataset in trial.datasets]
        detector = experiments[0].train(trial.estimator, name=trial.name, crop=trial.crop)
        tables = [detector.score_faces(each.faces("test", detector.crop)) for each in experiments]
    except FasbookError as error:
        return error
    return detector.threshold, get_detector_condition(detector), tables


def _run_trial_on_worker(trial: _Trial) -> Any:
    """Run a trial on all cores. `dask worker` starts its process with one thread per library."""
    thread_count = get_thread_count(-1)
    with _WORKER_LOCK, threadpool_limits(thread_count):
        # These apply to libraries that are not loaded yet.
        for library in ("OMP", "MKL", "OPENBLAS"):
            os.environ[f"{library}_NUM_THREADS"] = str(thread_count)
        if torch := sys.modules.get("torch"):
            torch.set_num_threads(thread_count)
        return _run_trial(trial)
