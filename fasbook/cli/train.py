"""``fasbook train``: train a detector and save it."""

from pathlib import Path
from typing import Annotated

import typer

from fasbook.cli import options, output


def train_model(
    data: Annotated[
        list[Path], typer.Option(help="A dataset directory or a manifest file. May be repeated.")
    ],
    out: options.ModelOut,
    method: Annotated[
        str, typer.Option(help="robust, fast, hardened, one of the papers', or module:name.")
    ] = "robust",
    preset: options.Preset = "quick",
    protocol: options.Protocol = None,
    bona_fide: options.BonaFide = None,
    layout: options.Layout = None,
    parameter: options.Parameters = None,
    apcer: options.Apcer = None,
    bpcer: options.Bpcer = None,
    scheduler: options.Scheduler = None,
) -> None:
    """Train a detector and save it as one file."""
    from fasbook.data import crop_faces, read_dataset
    from fasbook.models import combine_manifests, make_settings, train

    overrides = {"scheduler": scheduler} | options.parse_parameters(parameter)
    settings = make_settings(preset, **overrides)
    output.require_replaceable_model(out)
    datasets = [
        read_dataset(path, None if index else protocol, bona_fide=bona_fide, layout=layout)
        for index, path in enumerate(data)
    ]
    output.print_to_stderr(*(note for dataset in datasets for note in dataset.notes))
    manifest = combine_manifests([dataset.manifest for dataset in datasets])
    detector = train(method, manifest, settings, apcer=apcer, bpcer=bpcer)
    output.write_model(detector, out, allow_external=":" in method)

    training_rows = manifest[manifest["split"] != "test"]
    output.print_unscored_files(crop_faces(training_rows, detector.crop, detector.frames).files)
    if (training_rows["label"] == "bona_fide").all():
        print("Trained on live faces and simulated attacks only. APCER on real attacks is unknown.")
    for path, dataset in zip(data, datasets, strict=True):
        if len(test_rows := dataset.manifest.query("split == 'test'")):
            title = "On the test split" + (f" of {path}" if len(data) > 1 else "")
            output.print_unscored_files(output.print_error_rates(title, detector, test_rows))
