"""``fasbook export``: write a detector as an ONNX graph."""

from pathlib import Path
from typing import Annotated

import typer

from fasbook.cli import options, output


def export_model(
    model: options.Model,
    out: Annotated[Path, typer.Option(help="The ONNX file to write.")],
    trust: options.Trust = None,
) -> None:
    """Export robust, fast or a network to ONNX: from a frame and a face box to a score."""
    from fasbook._utils.validation import FasbookError
    from fasbook.models import export_onnx, load_model

    if out.suffix != ".onnx" or out.resolve() == model.resolve():
        raise FasbookError(f"--out={out} must end in .onnx, and must not be the model itself.")
    output.require_writable(out)
    if out.exists() and not _is_replaceable_export(out):
        raise FasbookError(
            f"{out} exists and is not a graph that fasbook wrote. Delete it or pass another path."
        )
    detector = load_model(model, trust=trust or ())
    export_onnx(detector, out)
    output.print_to_stderr(
        f"Wrote {out}. A face is bona fide if its score is at least {detector.threshold:.4f}."
    )


def _is_replaceable_export(path: Path) -> bool:
    """Return whether ``path`` is empty, or has the metadata keys that `export_onnx` writes."""
    import onnx

    try:
        metadata = onnx.load(path, load_external_data=False).metadata_props
    except Exception:  # protobuf's DecodeError, or an OSError
        return False
    keys = {entry.key for entry in metadata}
    return keys >= {"threshold", "method", "crop"} or not path.stat().st_size
