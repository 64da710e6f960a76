"""Tests across datasets or cameras, at the threshold of the source."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import pandas as pd

from fasbook._utils.validation import FasbookError
from fasbook.data.benchmarks.base import DEFAULT
from fasbook.data.dataset import Dataset
from fasbook.data.duplicates import find_duplicate_files
from fasbook.data.splits import hold_out_dev_split
from fasbook.experiments.experiment import Experiment
from fasbook.experiments.protocols import require_testable
from fasbook.experiments.trials import Methods, SkippedTest, record_failure, run_trials
from fasbook.models.settings import Settings, make_settings

MAX_CAMERAS = 8  # the number of tests is quadratic in this
_MAX_SOURCE_NAME_LENGTH = 100  # score files are named after the sources


@dataclass(frozen=True)
class Domain:
    """A source or target of a cross-dataset test.

    Parameters
    ----------
    dataset : Dataset
    camera : str, optional
        Restricts the domain to the files of one camera.
    """

    dataset: Dataset
    camera: str = ""

    @property
    def name(self) -> str:
        """The name in ``results.csv``: ``dataset`` or ``dataset/camera``."""
        return f"{self.dataset.name}/{self.camera}" if self.camera else self.dataset.name

    @property
    def label(self) -> str:
        """The camera's name, or else the dataset's."""
        return self.camera or self.dataset.name

    @property
    def manifest(self) -> pd.DataFrame:
        """The rows of the dataset's manifest that belong to the domain."""
        files = self.dataset.manifest
        return files[files["camera"] == self.camera] if self.camera else files


def list_domains(experiment: Experiment) -> list[Domain]:
    """Return an experiment's datasets as domains or, if it has only one, that dataset's cameras.

    A camera is a domain if it has both classes in every split. The eight with most files are
    kept. A dataset without two such cameras is returned as the only domain.

    Parameters
    ----------
    experiment : Experiment

    Returns
    -------
    list of Domain
    """
    if len(experiment.datasets) > 1:
        return [Domain(dataset) for dataset in experiment.datasets]
    dataset, domains = experiment.datasets[0], []
    for camera in filter(None, dataset.manifest["camera"].value_counts().index):
        domain = Domain(dataset, camera)
        with suppress(FasbookError):
            require_testable(replace(dataset, manifest=domain.manifest), experiment.settings)
            domains.append(domain)
    domains = sorted(domains[:MAX_CAMERAS], key=lambda domain: domain.camera)
    return domains if len(domains) > 1 else [Domain(dataset)]


def make_cross_dataset(
    sources: Sequence[Domain], target: Domain, settings: Settings | None = None
) -> Dataset:
    """Combine the train and dev files of ``sources`` with the test files of ``target``.

    Parameters
    ----------
    sources : sequence of Domain
    target : Domain
    settings : Settings, optional
        Its ``seed`` and ``holdout_fraction`` apply to a source without a dev split.

    Returns
    -------
    Dataset
        Named ``source>target`` or ``first+second>target``. Every method crops faces from it, also
        where a benchmark alone would be used in whole frames.
    """
    source_names = {source.dataset.name for source in sources}

    def select_rows(domain: Domain, *splits: str) -> pd.DataFrame:
        files = domain.manifest[domain.manifest["split"].isin(splits)]
        # Subject and camera names are unique only within one dataset.
        prefix = "" if source_names == {domain.dataset.name} else f"{domain.dataset.name}/"
        names = files[["subject", "camera", "recording"]]
        return files.assign(**names.mask(names != "", prefix + names), whole_frame=False)

    parts = [select_rows(source, "train", "dev") for source in sources]
    training_rows, test_rows = pd.concat(parts, ignore_index=True), select_rows(target, "test")
    parts_without_dev = [part for part in parts if not (part["split"] == "dev").any()]
    if 0 < len(parts_without_dev) < len(parts):
        # Otherwise the threshold would depend only on the sources that have a dev split.
        settings = settings or make_settings()
        parts = [
            hold_out_dev_split(part, settings.seed, settings.holdout_fraction) for part in parts
        ]
        training_rows = pd.concat(parts, ignore_index=True)
    if target.dataset.name not in source_names:  # read_dataset checks within a dataset
        _require_disjoint_files(training_rows, test_rows)

    prefix = "+".join(source.name for source in sources)
    datasets = [domain.dataset for domain in (*sources, target)]
    # Only a run's first dataset can have a protocol other than its default.
    protocol = next((d.protocol for d in datasets if d.protocol != d.protocols[0]), DEFAULT)
    return replace(
        target.dataset,
        name=f"{prefix if len(prefix) <= _MAX_SOURCE_NAME_LENGTH else 'others'}>{target.name}",
        protocol=protocol,
        protocols=(protocol,),
        manifest=pd.concat([training_rows, test_rows], ignore_index=True),
        warnings=(),
        terms="",
    )


def _require_disjoint_files(training_rows: pd.DataFrame, test_rows: pd.DataFrame) -> None:
    training_paths, test_paths = set(training_rows["path"]), set(test_rows["path"])

    def spans_splits(group: list[str]) -> bool:
        return not (training_paths.isdisjoint(group) or test_paths.isdisjoint(group))

    groups = find_duplicate_files(sorted(training_paths | test_paths), spans_splits)
    if leaked := test_paths & training_paths.union(*groups):
        raise FasbookError(
            f"The source's train or dev split contains {len(leaked):,} of the target's test files. "
            "Give datasets that share no files."
        )


def evaluate_cross_dataset(
    experiment: Experiment,
    methods: Methods | None = None,
    domains: Sequence[Domain] | None = None,
    *,
    skipped: list[SkippedTest] | None = None,
    **changes: Any,
) -> pd.DataFrame:
    """Train on each domain and test on every one. With three or more, also leave each one out.

    Parameters
    ----------
    experiment, methods, skipped, **changes
        As in `evaluate_protocols`.
    domains : sequence of Domain, optional
        ``list_domains(experiment)`` by default.

    Returns
    -------
    DataFrame
        Result rows, with the `Domain.label` of each test's ``source`` (``"all others"`` if there
        are several) and ``target``, and its ``source_count``. Empty for a single domain.
    """
    domains = list_domains(experiment) if domains is None else domains
    plan = [([domain], domains) for domain in domains] if len(domains) > 1 else []
    if len(domains) > 2:
        plan += [([other for other in domains if other != domain], [domain]) for domain in domains]
    groups, identities = [], []
    for sources, targets in plan:
        source, group = sources[0].label if len(sources) == 1 else "all others", []
        for target in targets:
            try:
                group.append(make_cross_dataset(sources, target, experiment.settings))
                identities.append((group[-1].name, source, target.label, len(sources)))
            except FasbookError as error:
                name = f"{source}>{target.label}"
                record_failure(skipped, error, replace(target.dataset, name=name))
        groups += [group] if group else []
    columns = ["dataset", "source", "target", "source_count"]
    results = run_trials(experiment, methods, groups, skipped, changes)
    return results.merge(pd.DataFrame(identities, columns=columns), on="dataset")
