"""Time fasbook against baseline libraries, and write a CSV file."""

from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated

import pandas as pd
import typer

from benchmarks import detectors, kernels
from benchmarks.timing import measure_case
from benchmarks.workload import TINY_SIZES, Sizes, Workload
from fasbook import load_model
from fasbook._utils.validation import validate_choice
from fasbook.experiments import Experiment, get_hardware_info

GROUPS = {
    "features": kernels.generate_feature_cases,
    "forests": kernels.generate_forest_cases,
    "batch": kernels.generate_batch_cases,
    "threads": kernels.generate_thread_cases,
    "resnet50-scoring": kernels.generate_network_scoring_cases,
    "resnet50-training": kernels.generate_network_training_cases,
    "frame": detectors.generate_frame_cases,
    "score": detectors.generate_score_cases,
    "faceless": detectors.generate_faceless_cases,
    "photograph": detectors.generate_photograph_cases,
    "video": detectors.generate_video_cases,
    "startup": detectors.generate_startup_cases,
    "contention": detectors.generate_contention_cases,
}


def run_benchmarks(
    groups: Annotated[
        list[str] | None, typer.Argument(help=f"{', '.join(GROUPS)}. Default: all.")
    ] = None,
    data: Annotated[Path | None, typer.Option(help="A dataset. Default: the sample.")] = None,
    frames: Annotated[
        Path | None, typer.Option(help="Images to time the detectors on. Default: the dataset's.")
    ] = None,
    max_files: Annotated[int, typer.Option(help="Use this many of those images. 0: all.")] = 0,
    methods: Annotated[str, typer.Option(help="Detectors to train and time.")] = "fast,robust",
    model: Annotated[
        list[Path] | None, typer.Option(help="A saved detector, in place of --methods. Repeatable.")
    ] = None,
    device: Annotated[str, typer.Option(help="auto, cpu, cuda or mps.")] = "auto",
    tiny: Annotated[bool, typer.Option("--tiny", help="Only check that the cases run.")] = False,
    out: Annotated[Path, typer.Option(help="The CSV file to write.")] = Path("runs/speed.csv"),
) -> None:
    """Time fasbook against baseline libraries. Times are in milliseconds."""
    for group in groups or []:
        validate_choice("group", group, GROUPS)
    preset, sizes = ("smoke", TINY_SIZES) if tiny else ("quick", Sizes())
    experiment = Experiment.from_data(data, preset=preset, device=device)
    model_paths = {load_model(path).method: path for path in model or []}
    context = {"dataset": experiment.dataset.name, **get_hardware_info()}
    out.parent.mkdir(parents=True, exist_ok=True)
    rows = []
    with TemporaryDirectory() as directory:
        workload = Workload(
            experiment,
            preset,
            sizes,
            frames or experiment.dataset.root,
            max_files or 2 * tiny,
            Path(directory),
            list(model_paths) or methods.split(","),
            model_paths,
        )
        for group in groups or GROUPS:
            for case in GROUPS[group](workload):
                row = measure_case(case, sizes.min_seconds)
                rows.append({"group": group, **row, **context})
                pd.DataFrame(rows).round(4).to_csv(out, index=False)
                ratio = f", {row['speedup']:.2f}× {case.baseline}" if case.baseline else ""
                print(f"{case.name} ({case.size}): {row['ms']:.2f} ms{ratio}", flush=True)


if __name__ == "__main__":
    typer.run(run_benchmarks)
