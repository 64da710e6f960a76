"""An experiment that is configured by a chapter's parameters and presented on its page."""

import os
from collections.abc import Mapping
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, Self

from fasbook._utils.device import select_device
from fasbook._utils.hashing import compute_digest
from fasbook._utils.validation import FasbookError
from fasbook.book.formatting import Paragraph, format_list, format_paragraph
from fasbook.book.plots import use_style
from fasbook.data.benchmarks.base import DEFAULT
from fasbook.experiments.datasets import (
    compute_dataset_digest,
    has_videos,
    load_sample_dataset,
    open_datasets,
)
from fasbook.experiments.experiment import Experiment
from fasbook.experiments.run_directory import RunDirectory
from fasbook.models.settings import OVERRIDES, make_settings

_DATA_PARAMETERS = ("data", "protocol", "bona_fide", "layout")


@dataclass
class Study(Experiment):
    """One chapter's `Experiment`. Create it with `open`.

    Attributes
    ----------
    preset : str
        The name of the preset that `settings` came from.
    show_faces : bool
        Whether a page may show faces and names from `dataset`.
    parameter_names : tuple of str
        The parameters that the chapter passed.
    """

    preset: str = "quick"
    show_faces: bool = False
    parameter_names: tuple[str, ...] = ()

    @classmethod
    def open(
        cls, chapter: str, parameters: Mapping[str, Any] | None = None, **keywords: Any
    ) -> Self:
        """Start a chapter: read its data, set the plot style and prepare its output directory.

        Parameters
        ----------
        chapter : str
            The chapter's name in ``results.csv``, such as ``"07_benchmarks"``.
        parameters : mapping, optional
            Parameters by name. Keys that are not parameters are ignored.
        **keywords
            ``data``, ``protocol``, ``bona_fide``, ``layout``, ``preset``, ``out``, ``show_faces``
            and the fields of `Settings`. ``None`` defers to ``parameters``, then to the default.
        """
        known_names = (*_DATA_PARAMETERS, "preset", "out", "show_faces", *OVERRIDES)
        options = {k: v for k, v in (parameters or {}).items() if k in known_names}
        options |= {k: v for k, v in keywords.items() if v is not None or k not in options}
        names, out = tuple(options), options.pop("out", None)
        preset, show_faces = options.pop("preset", "quick"), options.pop("show_faces", False)
        if not isinstance(show_faces, bool):
            raise FasbookError(f"show_faces must be True or False, not {show_faces!r}.")
        source = {name: options.pop(name, None) for name in _DATA_PARAMETERS}
        options["scheduler"] = options.get("scheduler") or os.getenv("FASBOOK_SCHEDULER") or None
        settings = make_settings(preset, **options)
        select_device(settings.device)
        # A chapter's errors are stored in its notebook, so they must not name files or people.
        redact = bool(chapter) and not show_faces
        datasets = open_datasets(**source, tiny=preset == "smoke", redact=redact)
        run = None if out is None else RunDirectory(Path(str(out)))
        if run:
            data = [(x.name, x.protocol, compute_dataset_digest(x)) for x in datasets]
            run.start_chapter(chapter, compute_digest(data, asdict(settings) | {"scheduler": None}))
        use_style()
        show_faces = show_faces or source["data"] is None
        return cls(datasets[0], settings, datasets, chapter, run, preset, show_faces, names)

    def format_run_summary(self, *, all_datasets: bool = False) -> Paragraph:
        """Describe the data, their warnings and the reduced settings, without naming any file.

        Parameters
        ----------
        all_datasets : bool, default=False
            Cover every one of `datasets`, for a page that uses more than the first.
        """
        datasets = self.datasets if all_datasets else [self.dataset]
        titles = [
            dataset.name
            + (
                ""
                if all_datasets or dataset.protocol == DEFAULT
                else f" (protocol {dataset.protocol})"
            )
            for dataset in datasets
        ]
        sentences = [f"This page was run on {format_list(titles)} with the {self.preset} preset."]
        sentences += [
            (f"{dataset.name}: " if len(datasets) > 1 else "") + warning.summary
            for dataset in datasets
            for warning in dataset.warnings
            if warning.affects_results
        ]
        uses_videos = any(map(has_videos, datasets))
        names = set(self.parameter_names) - (set() if uses_videos else {"frames"})
        if reductions := self.settings.describe_nondefault_values(names):
            sentences.append(f"These settings differ from the full ones: {'; '.join(reductions)}.")
        if not self.settings.paper_crops and "layers" in names:
            crop = self.get_crop_config("deep-forest")
            sentences.append(f"The forest's crop is not its paper's: {crop}.")
        unit = "files: a video gets the mean score of its frames" if uses_videos else "images"
        return format_paragraph(*sentences, f"Test rates count {unit}.")

    def gallery(self) -> Self:
        """Return a study whose faces a page may show: this one, or one on the synthetic sample."""
        return self if self.show_faces else self.with_dataset(load_sample_dataset(tiny=True))
