"""A dataset, settings, and the result rows measured on them."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd

from fasbook._utils.validation import FasbookError, validate_choice
from fasbook.data.crops import CropConfig
from fasbook.data.dataset import Dataset
from fasbook.data.degrade import Degradation
from fasbook.data.faces import FaceCrops, crop_faces
from fasbook.data.manifest import get_relative_path
from fasbook.data.splits import hold_out_dev_split
from fasbook.evaluation.metrics import evaluate
from fasbook.experiments.conditions import Condition, format_condition, parse_condition
from fasbook.experiments.datasets import open_datasets
from fasbook.experiments.run_directory import RESULT_COLUMNS, RunDirectory
from fasbook.models.detector import Detector
from fasbook.models.methods import find_method
from fasbook.models.settings import Settings, make_settings
from fasbook.models.training import train

_KEY_COLUMNS = RESULT_COLUMNS[:5]
_SCORE_COLUMNS = ["path", "label", "subject", "species", "attack_type", "score", "threshold"]
_SPLITS = ("train", "dev", "test", "train+dev")


@dataclass
class Experiment:
    """Trains and tests methods on a dataset, and collects the results. All work is cached.

    Parameters
    ----------
    dataset : Dataset
        The dataset to train and test on.
    settings : Settings, optional
        The ``quick`` preset by default.
    datasets : sequence of Dataset, optional
        All datasets for protocols and cross-dataset tests; ``[dataset]`` by default.
    chapter : str, default=""
        The value of the results' ``chapter`` column.
    run : RunDirectory, optional
        Where to write results and scores as they are recorded.

    Examples
    --------
    >>> experiment = Experiment.from_data(preset="smoke")
    >>> rows = experiment.test(experiment.train("lbp-rf"))
    >>> rows.loc[0, ["dataset", "method", "color", "metric"]].tolist()
    ['synthetic-sample', 'lbp-rf', 'ycbcr', 'eer']
    """

    dataset: Dataset
    settings: Settings = field(default_factory=make_settings)
    datasets: Sequence[Dataset] = ()
    chapter: str = ""
    run: RunDirectory | None = None
    # Both are shared with the copies that `with_dataset` makes.
    _results: dict[tuple[str, ...], pd.DataFrame] = field(
        default_factory=dict, repr=False, kw_only=True
    )
    _scores: dict[tuple[str, ...], pd.DataFrame] = field(
        default_factory=dict, repr=False, kw_only=True
    )

    def __post_init__(self) -> None:
        self.datasets = self.datasets or [self.dataset]

    @classmethod
    def from_data(
        cls,
        data: str | Path | Sequence[str | Path] | None = None,
        protocol: str | None = None,
        *,
        preset: str = "quick",
        bona_fide: str | None = None,
        layout: str | None = None,
        **overrides: Any,
    ) -> Self:
        """Read datasets and start an experiment on the first.

        Parameters
        ----------
        data : path or sequence of paths, optional
            The synthetic sample by default.
        protocol, bona_fide, layout : str, optional
            As in `fasbook.data.read_dataset`. ``protocol`` applies to the first dataset.
        preset : {"smoke", "quick", "paper"}, default="quick"
        **overrides
            Fields of `Settings`.
        """
        settings = make_settings(preset, **overrides)
        datasets = open_datasets(data, protocol, bona_fide, layout, tiny=preset == "smoke")
        return cls(datasets[0], settings, datasets)

    def with_dataset(self, dataset: Dataset) -> Self:
        """Return this experiment on another dataset. Both add to the same `results`."""
        return replace(self, dataset=dataset)

    def make_validation_experiment(self) -> Self:
        """Return an experiment for model selection: it tests on ``dev``, and writes no results."""
        files = self.manifest.query("split in ('train', 'dev')").replace({"split": {"dev": "test"}})
        dataset = replace(self.dataset, manifest=files)
        return replace(self, dataset=dataset, datasets=(), run=None, _results={}, _scores={})

    @cached_property
    def manifest(self) -> pd.DataFrame:
        """The dataset's manifest, with a ``dev`` split held out of ``train`` if it has none."""
        return hold_out_dev_split(
            self.dataset.manifest, self.settings.seed, self.settings.holdout_fraction
        )

    def get_crop_config(self, method: str) -> CropConfig:
        """Return the crop that the named method takes on this dataset with these settings."""
        return find_method(method).get_crop_config(self.settings, self.dataset.manifest)

    def faces(
        self, split: str, crop: CropConfig, max_files: int = 0, degrade: Degradation | None = None
    ) -> FaceCrops:
        """Load the face crops of a split.

        Parameters
        ----------
        split : {"train", "dev", "test", "train+dev"}
        crop : CropConfig
        max_files : int, default=0
            The size of a seeded subset, balanced over classes and species. 0 takes all files.
        degrade : callable, optional
            Applied to each frame before face detection.
        """
        validate_choice("split", split, _SPLITS)
        files = self.dataset.manifest if split == "test" else self.manifest
        files = files[files["split"].isin(split.split("+"))]
        if 0 < max_files < len(files):
            files = files.sample(frac=1, random_state=self.settings.seed)
            files = files.iloc[np.argsort(files.groupby("species").cumcount(), kind="stable")]
            files = files.iloc[np.argsort(files.groupby("label").cumcount(), kind="stable")]
            files = files[: max(max_files, 2)].sort_index()
        settings = self.settings
        return crop_faces(files, crop, settings.frames, degrade, scheduler=settings.scheduler)

    def train(
        self,
        method: Any,
        *,
        name: str | None = None,
        crop: CropConfig | None = None,
        **changes: Any,
    ) -> Detector:
        """Train a method on the dataset, without reading its test split.

        Parameters
        ----------
        method : str, estimator or torch.nn.Module
            A registered name, ``module:name``, or any estimator of uint8 RGB crops.
        name : str, optional
            The method's name in the results.
        crop : CropConfig, optional
            Replaces the method's own crop.
        **changes
            Fields of `Settings` to replace for this call, or the ``apcer`` or ``bpcer`` target.
        """
        targets = {key: changes.pop(key) for key in ("apcer", "bpcer") if key in changes}
        settings = replace(self.settings, **changes)
        return train(method, self.dataset.manifest, settings, name=name, crop=crop, **targets)

    def test(
        self, detector: Detector, condition: Condition = "", faces: FaceCrops | None = None
    ) -> pd.DataFrame:
        """Score the test split, or other ``faces``, and return the rows of `record_scores`."""
        faces = self.faces("test", detector.crop) if faces is None else faces
        condition = get_detector_condition(detector) | parse_condition(condition)
        scores = detector.score_faces(faces)
        return self.record_scores(detector.method, scores, detector.threshold, condition)

    def record_scores(
        self, method: str, scores: pd.DataFrame, threshold: float, condition: Condition = ""
    ) -> pd.DataFrame:
        """Evaluate a score table, and record it with its metrics.

        Parameters
        ----------
        method : str
        scores : DataFrame
            One row per file, as `Detector.score_faces` returns.
        threshold : float
            Chosen on other data.
        condition : mapping or str, optional
            Such as ``{"attack": "fgsm", "epsilon": 8}``.

        Returns
        -------
        DataFrame
            One row per metric, with the columns of `results`.
        """
        metrics = evaluate(scores, threshold, seed=self.settings.seed).reset_index()
        rows = self.record_rows(method, metrics, condition)
        key = _get_key(rows)
        self._scores[key] = scores = scores.assign(threshold=threshold)
        if self.run:
            decisions = np.where(scores["score"] >= threshold, "bona_fide", "attack")
            table = scores[_SCORE_COLUMNS].assign(
                path=[get_relative_path(path, self.dataset.root) for path in scores["path"]],
                decision=scores["status"].mask(scores["status"] == "ok", decisions),
            )
            self.run.write_scores(self.chapter, " ".join(key[1:]), table)
        return rows

    def record_rows(
        self, method: str, rows: pd.DataFrame, condition: Condition = ""
    ) -> pd.DataFrame:
        """Record ``rows`` of ``metric``, ``value`` and optionally ``low`` and ``high``.

        They replace earlier rows with the same dataset, protocol, method and condition. The return
        value has the columns of `results`.
        """
        condition = parse_condition(condition)
        if reserved := sorted(condition.keys() & RESULT_COLUMNS):
            raise FasbookError(f"The condition key {reserved[0]!r} is the name of a result column.")
        dataset = self.dataset
        key = (self.chapter, dataset.name, dataset.protocol, method, format_condition(condition))
        rows = rows.assign(**dict(zip(_KEY_COLUMNS, key, strict=True)))
        is_repeat = key in self._results
        self._results[key] = rows = rows.reindex(columns=RESULT_COLUMNS).assign(**condition)
        if self.run and is_repeat:
            self.run.write_results(self.chapter, self.results)
        elif self.run:
            self.run.append_results(rows)
        return rows

    def get_scores(self, rows: pd.DataFrame) -> pd.DataFrame:
        """Return the score table behind one test's result ``rows``, with a ``threshold`` column."""
        return self._scores[_get_key(rows)]

    @property
    def results(self) -> pd.DataFrame:
        """All recorded rows: the columns of ``results.csv``, then one for each condition key."""
        tables = list(self._results.values()) or [pd.DataFrame(columns=RESULT_COLUMNS)]
        return pd.concat(tables, ignore_index=True)


def get_detector_condition(detector: Detector) -> dict[str, Any]:
    """Return the condition that identifies a detector's variant: its color space, if it has one."""
    color = getattr(detector.classifier, "color", None)
    return {"color": color} if isinstance(color, str) else {}


def _get_key(rows: pd.DataFrame) -> tuple[str, ...]:
    keys = set(rows[_KEY_COLUMNS].itertuples(index=False, name=None))
    if len(keys) != 1:
        raise FasbookError(f"rows must be the results of one test, not of {len(keys)}.")
    return keys.pop()
