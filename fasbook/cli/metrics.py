"""``fasbook metrics``: error rates and a DET plot for the scores of any system."""

from pathlib import Path
from typing import Annotated

import typer

from fasbook._utils.files import atomic_write
from fasbook.cli import options
from fasbook.cli.output import require_replaceable

_SIGNATURE = "fasbook DET plot"


def report_metrics(
    path: Annotated[
        Path, typer.Argument(metavar="SCORES", help="A CSV file with `label` and `score`.")
    ],
    dev: Annotated[Path | None, typer.Option(help="Scores to set the threshold on.")] = None,
    bona_fide: options.BonaFide = None,
    reverse_scores: Annotated[
        bool, typer.Option("--reverse-scores", help="A higher score means attack.")
    ] = False,
    plot: Annotated[Path | None, typer.Option(help="Default: <SCORES>_det.png.")] = None,
) -> None:
    """Give the error rates and DET plot of any system's scores."""
    import matplotlib.pyplot as plt

    from fasbook.book.plots import plot_det, use_style
    from fasbook.book.unscored import format_unscored
    from fasbook.data.tables import read_scores
    from fasbook.evaluation.metrics import COUNT_METRICS, binary_labels, evaluate
    from fasbook.models.thresholds import eer_threshold

    scores, threshold = read_scores(path, bona_fide, reverse=reverse_scores), None
    if dev:
        dev_scores = read_scores(dev, bona_fide, reverse=reverse_scores).dropna(subset="score")
        threshold = eer_threshold(binary_labels(dev_scores["label"]), dev_scores["score"])
    results = evaluate(scores, threshold)
    rates = results.drop([*COUNT_METRICS, "bpcer_no_face"]).rename_axis(None)
    unit = "subjects" if "subject" in scores else "files"
    print(f"In percent, with 95% bootstrap intervals over {unit}:\n")
    print(rates.to_string(float_format="{:.2f}".format, na_rep=""), end="\n\n")
    print(*(f"{name} {results.at[name, 'value']:.0f}" for name in COUNT_METRICS), sep="\n")
    if unscored_summary := format_unscored(results.reset_index()):
        print(f"\n{unscored_summary}")
    if threshold is None:
        print("\nAPCER, BPCER, ACER and HTER need a threshold from other data: add --dev DEV.csv.")
    else:
        threshold = -threshold if reverse_scores else threshold
        print(f"\nThreshold {threshold:.6g}, the point of equal error in the development scores.")
    if results.at["auc", "value"] < 50 and not reverse_scores:
        print("The AUC is under 50%. If a higher score means attack, add --reverse-scores.")

    plot = plot or path.with_name(f"{path.stem}_det.png")
    require_replaceable(plot, "a plot", _SIGNATURE, within=2048)
    plt.switch_backend("agg")
    use_style()
    plot_det({path.stem: scores})
    with atomic_write(plot) as temporary_path:
        plt.savefig(temporary_path, format="png", dpi=150, metadata={"Software": _SIGNATURE})
    print(f"DET plot: {plot}")
