"""``fasbook calibrate``: adapt a detector to a new camera."""

from fasbook.cli import options, output


def calibrate_model(
    model: options.Model,
    data: options.Data,
    out: options.ModelOut,
    bona_fide: options.BonaFide = None,
    layout: options.Layout = None,
    apcer: options.Apcer = None,
    bpcer: options.Bpcer = None,
    trust: options.Trust = None,
) -> None:
    """Adapt a detector to labeled files from your camera. Live faces alone are sufficient."""
    from fasbook.data import read_dataset
    from fasbook.models import calibrate, load_model

    output.require_replaceable_model(out)
    detector = load_model(model, trust=trust or ())
    dataset = read_dataset(data, bona_fide=bona_fide, layout=layout)
    output.print_to_stderr(*output.format_unsplit_warnings(dataset))
    manifest = dataset.manifest
    calibrated = calibrate(detector, manifest, apcer=apcer, bpcer=bpcer)
    output.print_unscored_files(output.print_error_rates("Before", detector, manifest))
    output.print_error_rates(
        "After (optimistic, as it was fitted to these files)", calibrated, manifest
    )
    output.write_model(calibrated, out, allow_external=True)  # load_model applied `trust`
