"""A run of the book: validation, execution of the chapters, and their commits."""

import json
import platform
import sys
import time
from collections.abc import Mapping, Sequence
from contextlib import closing
from dataclasses import asdict
from hashlib import sha256
from pathlib import Path
from threading import Event
from typing import Any

from fasbook import __version__
from fasbook._utils.hashing import get_library_versions
from fasbook._utils.validation import FasbookError, validate_choice
from fasbook.book.execute import ExecutionResult, execute_chapter
from fasbook.book.latex import format_latex_table
from fasbook.book.scheduling import schedule_chapters, select_job_count
from fasbook.book.site.build import clear_site
from fasbook.book.source import (
    Chapter,
    find_book_directory,
    find_chapters,
    get_installed_book_directory,
)
from fasbook.book.study import Study
from fasbook.book.summary import aggregate_seeds, format_seeds_table
from fasbook.data.splits import require_both_classes
from fasbook.data.tables import write_csv
from fasbook.experiments.datasets import compute_dataset_digest
from fasbook.experiments.hardware import get_hardware_info
from fasbook.experiments.run_directory import RunDirectory
from fasbook.models.estimators import download_weights
from fasbook.models.methods import find_method
from fasbook.models.settings import OVERRIDES

_COMMON_PARAMETERS = ("data", "protocol", "bona_fide", "layout", "preset", "show_faces", *OVERRIDES)


def run_book(
    chapters: Sequence[str] = (),
    out: str | Path | None = None,
    *,
    seeds: str | Sequence[int] | None = None,
    force: bool = False,
    jobs: int | None = None,
    **parameters: Any,
) -> RunDirectory:
    """Execute chapters, as ``fasbook run`` does.

    Parameters
    ----------
    chapters : sequence of str
        Such as ``"4"`` or ``"fusion"``. Default: all.
    out : str or Path, optional
        The output directory. Default: ``runs/<dataset>``, with a suffix if that holds a run with
        other data or settings.
    seeds : str or sequence of int, optional
        Such as ``"0,1,2"``. Each chapter runs once for each seed.
    force : bool, default=False
        Whether to execute chapters whose output is up to date.
    jobs : int, optional
        The number of chapters that run at once, which does not affect the results. By default it
        follows from the cores and the memory.
    **parameters
        Settings and the chapters' parameters, such as ``data`` and ``preset``.

    Returns
    -------
    RunDirectory

    Raises
    ------
    FasbookError
        If an argument is invalid, or a chapter fails. No earlier output is lost.
    """
    if jobs is not None and (type(jobs) is not int or jobs < 1):
        raise FasbookError(f"jobs must be an integer of at least 1, not {jobs!r}.")
    book_directory = find_book_directory()
    selected = [Chapter.read(script) for script in find_chapters(chapters, book_directory)]
    declared = [name for chapter in selected for name in chapter.parameter_names]
    parameters = {name: value for name, value in parameters.items() if value is not None}
    for name in parameters:
        known_names = dict.fromkeys([*_COMMON_PARAMETERS, "seeds", "jobs", *declared])
        validate_choice("parameter", name, known_names)
    seed_list = _parse_seeds(seeds, parameters)
    parameters |= {"seed": seed_list[0]} if seed_list else {}
    data = parameters.get("data") or []
    paths = [Path(p).expanduser().absolute() for p in _to_list(data)]
    if paths:
        parameters["data"] = list(map(str, paths)) if len(paths) > 1 else str(paths[0])

    study = _open_study(parameters)
    _validate_requirements(study, selected)
    metadata = _build_metadata(study, parameters, seed_list if len(seed_list) > 1 else [])
    run = _select_directory(out, study.dataset.name, metadata["identity"])
    if any(run.path.is_relative_to(path.resolve()) for path in paths):
        raise FasbookError(f"{run.path} is inside the dataset. Give another directory with --out.")
    private_paths = {str(dataset.root): dataset.name for dataset in study.datasets}
    private_paths |= {str(p): d.name for p, d in zip(paths, study.datasets, strict=False)}

    with run.lock() as staging:
        is_replacing = _begin_run(run, metadata, selected)
        print(f"Running the chapters of {book_directory} into {run.path}", file=sys.stderr)
        for dataset in study.datasets:
            for warning in filter(lambda warning: warning.details, dataset.warnings):
                print(f"{dataset.name}: {warning}", file=sys.stderr)
        digests = _compute_source_digests(selected, parameters)
        if not (force or is_replacing):
            selected = [c for c in selected if not _is_up_to_date(run, c, digests[c.name])]

        def execute(chapter: Chapter, canceled: Event) -> tuple[str | None, dict[str, Any]]:
            directory, start_time = staging / chapter.name, time.monotonic()
            result = _execute_seeds(
                chapter, parameters, seed_list, directory, private_paths, canceled
            )
            return result.error_message, {
                "status": "failed" if result.error_message else "done",
                "seconds": round(time.monotonic() - start_time, 1),
                "source_digest": None if result.has_user_modules else digests[chapter.name],
            }

        outputs, job_count = {}, jobs or select_job_count(study)
        with closing(schedule_chapters(execute, selected, job_count)) as results:
            for chapter, (error_message, state) in results:
                directory = staging / chapter.name
                if error_message:
                    if not is_replacing:
                        _commit_failure(run, metadata, directory, state)
                    raise FasbookError(
                        f"{chapter.name} failed: {error_message}\nThe earlier output in "
                        f"{run.path} is kept, and the same command resumes from the cache."
                    )
                outputs[chapter.name] = directory, state
                if not is_replacing:
                    run.commit(metadata, {chapter.name: outputs[chapter.name]})
        if is_replacing:
            clear_site(run.path / "site")  # it may show the replaced run's faces
            run.commit(metadata, outputs)
    return run


def _to_list(value: Any) -> list:
    return list(value) if isinstance(value, list | tuple) else [value]


def _parse_seeds(seeds: object, parameters: Mapping[str, Any]) -> list[int]:
    if seeds is None:
        return []
    if "seed" in parameters:
        raise FasbookError("Give either seed or seeds, not both.")
    items = ",".join(map(str, _to_list(seeds))).replace(",", " ").split()
    if not items or not all(map(str.isdecimal, items)) or len({*map(int, items)}) < len(items):
        raise FasbookError(f"seeds must be distinct integers such as 0,1,2, not {seeds!r}.")
    return list(map(int, items))


def _open_study(parameters: Mapping[str, Any]) -> Study:
    return Study.open("", {k: v for k, v in parameters.items() if k in _COMMON_PARAMETERS})


def _validate_requirements(study: Study, chapters: Sequence[Chapter]) -> None:
    """Check the subject counts and the method names, and download the pretrained weights."""
    require_both_classes(study.manifest, "dev")
    subject_counts = study.manifest.query("split == 'train'").groupby("label")["subject"].nunique()
    settings, method_names = study.settings, list[str]()
    for chapter in chapters:
        if subject_counts.min() < chapter.min_training_subjects:
            raise FasbookError(
                f"{chapter.name} needs {chapter.min_training_subjects} training subjects of each "
                "class besides the development and test subjects, and the dataset has "
                f"{subject_counts.min()}. Add subjects, or name the other chapters."
            )
        method_names += chapter.methods
        method_names += settings.network_names if "networks" in chapter.parameter_names else []
        method_names += settings.method_names if "methods" in chapter.parameter_names else []
    for name in dict.fromkeys(method_names):
        download_weights(find_method(name).build(settings))


def _build_metadata(study: Study, parameters: Mapping[str, Any], seeds: list[int]) -> dict:
    """Return the entries of ``run.json``. ``identity`` covers all that determines the results."""
    datasets = [
        {"name": d.name, "protocol": d.protocol, "digest": compute_dataset_digest(d)}
        for d in study.datasets
    ]
    inputs = {
        "preset": study.preset,
        "seed": study.settings.seed,
        "seeds": seeds,
        "settings": {k: v for k, v in asdict(study.settings).items() if k != "scheduler"},
        "parameters": {k: v for k, v in parameters.items() if k not in _COMMON_PARAMETERS}
        | {"show_faces": parameters.get("show_faces", False)},
        "data": datasets,
    }
    identity = sha256(json.dumps([__version__, inputs], sort_keys=True).encode()).hexdigest()
    for entry, dataset in zip(datasets, study.datasets, strict=True):
        entry["warnings"] = [  # type: ignore[assignment]
            {"kind": warning.kind, "summary": warning.summary}
            for warning in dataset.warnings
            if warning.affects_results
        ]
    versions = {"fasbook": __version__, "python": platform.python_version()}
    versions |= get_library_versions()
    return {"identity": identity, **inputs, "versions": versions, "hardware": get_hardware_info()}


def _select_directory(out: str | Path | None, dataset_name: str, identity: str) -> RunDirectory:
    """Return ``out``, or a default directory that holds no run with another identity."""
    if out:
        return RunDirectory(Path(out).expanduser().resolve())
    default, suffixed = (
        RunDirectory(Path("runs", name).resolve())
        for name in (dataset_name, f"{dataset_name}-{identity[:8]}")
    )
    stored = default.read_metadata()
    is_available = stored.get("identity") == identity or not (stored or suffixed.path.exists())
    return default if is_available else suffixed


def _begin_run(run: RunDirectory, metadata: Mapping[str, Any], chapters: list[Chapter]) -> bool:
    """Return whether another run's output will be replaced, or raise if a part would remain."""
    stored = run.read_metadata()
    if stored.get("identity") == metadata["identity"]:
        return False
    states = stored.get("chapters", {})
    finished = {name for name, state in states.items() if state.get("status") == "done"}
    if "chapters" not in stored:  # plain papermill wrote it
        finished = set(run.list_chapter_files())
    if remaining := sorted(finished - {chapter.name for chapter in chapters}):
        raise FasbookError(
            f"{run.path} holds {', '.join(remaining)} from other data, settings or versions, and "
            "a run's results must belong together. Give another --out, or run those chapters too."
        )
    if not finished:
        run.commit(metadata, {})
    return bool(finished)


def _compute_source_digests(
    chapters: Sequence[Chapter], parameters: Mapping[str, Any]
) -> dict[str, str | None]:
    """Hash the code, libraries and hardware behind each chapter.

    The digest is None for a user's script or parameter, which may refer to any other file.
    """
    book_directory = get_installed_book_directory()
    libraries = {path.name for entry in sys.path for path in Path(entry).glob("*.dist-info")}
    state = sha256(str([sys.version, get_hardware_info(), *sorted(libraries)]).encode())
    package_files = (p for p in Path(__file__).parents[1].rglob("*.*") if p.is_file())
    for path in sorted([*package_files, *book_directory.glob("data/*.csv")]):
        state.update(b"" if "__pycache__" in path.parts else path.read_bytes())
    digests: dict[str, str | None] = {}
    for chapter in chapters:
        source = chapter.script.read_bytes()
        original = book_directory / "notebooks" / chapter.script.name
        is_original = original.exists() and original.read_bytes() == source
        is_original &= not {*chapter.parameter_names} & {*parameters} - {*_COMMON_PARAMETERS}
        digests[chapter.name] = sha256(state.digest() + source).hexdigest() if is_original else None
    return digests


def _is_up_to_date(run: RunDirectory, chapter: Chapter, source_digest: str | None) -> bool:
    state = run.read_metadata()["chapters"].get(chapter.name, {})
    if source_digest is None or state.get("source_digest") != source_digest:
        return False
    if not all((run.path / file).exists() for file in [*state["files"], "results.csv"]):
        return False
    print(f"{chapter.name} is up to date.", file=sys.stderr)
    return True


def _execute_seeds(
    chapter: Chapter,
    parameters: Mapping[str, Any],
    seeds: Sequence[int],
    directory: Path,
    private_paths: Mapping[str, str],
    canceled: Event,
) -> ExecutionResult:
    """Execute a chapter into ``directory``, and into ``seeds/<seed>`` for each further seed."""
    results_by_seed = {}
    for index, seed in enumerate(seeds or [parameters.get("seed")]):
        values = {**parameters, **({} if seed is None else {"seed": seed})}
        arguments = {name: values[name] for name in values if name in chapter.parameter_names}
        others = {k: v for k, v in values.items() if k in _COMMON_PARAMETERS and k not in arguments}
        arguments |= {"overrides": others} if "overrides" in chapter.parameter_names else others
        output = RunDirectory(directory / "seeds" / str(seed) if index else directory)
        output.path.mkdir(parents=True)
        result = execute_chapter(chapter, arguments, output.path, private_paths, canceled)
        if result.error_message:
            return result
        results_by_seed[seed] = output.read_results()
        for name in ("results.csv", "run.json") if index else ():
            (output.path / name).unlink(missing_ok=True)  # seeds.csv has the values
    if len(seeds) > 1 and len(rows := aggregate_seeds(results_by_seed)):
        write_csv(rows, directory / "seeds.csv")
        path = directory / "tables" / chapter.name / "seeds.tex"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(format_latex_table(format_seeds_table(rows)), encoding="utf-8")
    return result


def _commit_failure(
    run: RunDirectory, metadata: Mapping[str, Any], directory: Path, state: dict[str, Any]
) -> None:
    """Keep a failed chapter's notebook, unless it would replace a complete one."""
    name = directory.name
    if run.read_metadata()["chapters"].get(name, {}).get("status") != "done":
        notebook_only = directory.with_suffix(".failed")
        notebook_only.mkdir()
        (directory / "notebooks").rename(notebook_only / "notebooks")
        run.commit(metadata, {name: (notebook_only, state | {"source_digest": None})})
