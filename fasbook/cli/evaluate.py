"""``fasbook evaluate``: error rates of saved models on labeled files, and an HTML report."""

from pathlib import Path
from typing import Annotated

import typer

from fasbook._utils.files import atomic_write
from fasbook._utils.validation import FasbookError, validate_choice
from fasbook.cli import options
from fasbook.cli.output import format_unsplit_warnings, print_to_stderr, require_replaceable

# How each output starts, to distinguish it from a user's file of the same name.
_SIGNATURES = {
    "report.html": "<!doctype html><!-- fasbook evaluate -->",
    "rates.csv": "model,metric,",
    "predictions.csv": "model,path,",
}


def evaluate_models(
    models: Annotated[list[Path], typer.Argument(help="Files written by `fasbook train`.")],
    data: options.Data,
    out: Annotated[Path, typer.Option(help="The directory for the report.")] = Path("evaluation"),
    split: Annotated[
        str | None,
        typer.Option(help="train, dev, test or all. Default: test if the data have one, else all."),
    ] = None,
    errors: Annotated[
        int, typer.Option(min=0, help="The number of worst errors to show for each class.")
    ] = 4,
    protocol: options.Protocol = None,
    bona_fide: options.BonaFide = None,
    layout: options.Layout = None,
    trust: options.Trust = None,
) -> None:
    """Evaluate saved models on labeled files, and write a report of their worst errors."""
    import numpy as np
    import pandas as pd

    from fasbook.book.evaluation_report import format_rate_table, render_report
    from fasbook.data import WarningKind, read_dataset
    from fasbook.data.escaping import escape_formula
    from fasbook.experiments.model_evaluation import evaluate_detector
    from fasbook.models import load_model
    from fasbook.models.training import compute_content_digests

    has_unique_names = len({path.name for path in models}) == len(models)
    detectors = {
        path.name if has_unique_names else str(path): load_model(path, trust=trust or ())
        for path in models
    }
    dataset = read_dataset(data, protocol, bona_fide=bona_fide, layout=layout)
    manifest, splits = dataset.manifest, sorted(set(dataset.manifest["split"]))
    is_generated = any(warning.kind == WarningKind.GENERATED_SPLIT for warning in dataset.warnings)
    unknown_names = [name for name, x in detectors.items() if x.training_digests is None]
    if unknown_names and is_generated and not split and "test" in splits:
        raise FasbookError(
            f"{unknown_names[0]} does not record its training files, and the data define no "
            "split. Pass --split test if it was trained on these data, or else --split all."
        )
    split = split or ("test" if "test" in splits and not is_generated else "all")
    validate_choice("--split", split, [*splits, "all"])
    manifest = manifest if split == "all" else manifest[manifest["split"] == split]
    excluded_count = 0
    known_digests = [x.training_digests for x in detectors.values()]
    if split in ("test", "all"):  # the same files for every model, so that rates are comparable
        digests = compute_content_digests(manifest["path"])
        is_excluded = np.zeros(len(manifest), bool)
        for training_digests in (x for x in known_digests if x is not None):
            is_excluded |= np.isin(digests, training_digests)
        manifest, excluded_count = manifest[~is_excluded], is_excluded.sum()
        if manifest.empty:
            raise FasbookError(
                f"All {excluded_count:,} files were used to train or calibrate a model, so they "
                "cannot measure its error rates. Pass other files with --data."
            )
    if out.is_file():
        raise FasbookError(f"--out={out} is a file. Pass a directory.")
    out.mkdir(0o700, parents=True, exist_ok=True)
    for name, signature in _SIGNATURES.items():
        require_replaceable(out / name, "an evaluation", signature)

    notes = format_unsplit_warnings(dataset)
    scope = "all splits" if split == "all" else f"{split} split"
    title = f"{dataset.name}, {scope}: {len(manifest):,} files"
    if excluded_count:
        title += f", excluding {excluded_count:,} used for training or calibration"
    print_to_stderr(*notes)
    results = {name: evaluate_detector(detector, manifest) for name, detector in detectors.items()}
    print(f"{title}. Rates in percent, with 95% intervals.\n")
    print(format_rate_table(results).to_string())
    for name, result in results.items():
        print(f"\n{name}\n{result.groups.to_string(index=False, float_format='{:.1f}'.format)}")
        print_to_stderr(*filter(None, result.predictions["error_message"]))

    def format_csv(tables: dict[str, pd.DataFrame]) -> str:
        table = pd.concat(tables, names=["model"]).reset_index("model")
        table = table.drop(columns="box", errors="ignore")
        return table.map(lambda x: escape_formula(x) if isinstance(x, str) else x).to_csv(
            index=False
        )

    contents = {
        "report.html": render_report(title, notes, results, errors),
        "rates.csv": format_csv({name: x.rates.reset_index() for name, x in results.items()}),
        "predictions.csv": format_csv({name: x.predictions for name, x in results.items()}),
    }
    for name, text in contents.items():
        with atomic_write(out / name, 0o600) as temporary_path:
            temporary_path.write_text(text, "utf-8", "backslashreplace", newline="")
    print(f"\nReport: {out / 'report.html'}. It shows faces and file names, so keep it private.")
