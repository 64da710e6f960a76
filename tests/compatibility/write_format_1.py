"""Write format-version-1 fixtures. Run it with the package of commit 398db61 on ``PYTHONPATH``.

Usage: ``python write_format_1.py OUTPUT_DIRECTORY NAME...``, where a name is a method,
``ensemble``, ``fusion``, ``run`` or ``manifest``. Each model is trained on the tiny synthetic
sample, and its scores on `make_frames` are written beside it.
"""

import json
import sys
from pathlib import Path

import numpy as np
from skimage.data import astronaut


def make_frames():
    """Return four frames with a face: original, mirrored, dark, and rotated by 90 degrees."""
    frame = astronaut()[:300, 60:400]
    variants = (frame, frame[:, ::-1], frame // 2, np.rot90(frame))
    return [np.ascontiguousarray(variant) for variant in variants]


def train_detector(name, manifest):
    from fasbook.data.crops import Crop
    from fasbook.models import METHODS, Detector, make_settings, train
    from fasbook.models.fusion import Fusion
    from fasbook.models.hardened import Ensemble, ForestMember
    from fasbook.models.hardened.layout import LayoutMember
    from fasbook.models.training import fit_detector

    settings = make_settings("smoke", trees=2, pretrained=False)
    if name == "ensemble":
        classifier = Ensemble([ForestMember(trees=2), LayoutMember()], veto="layout", examples=32)
    elif name == "fusion":
        classifier = Fusion(*(METHODS[part].build(settings) for part in ("lbp-rf", "ida")))
    else:
        return train(name, manifest, settings)
    untrained = Detector(name, Crop("viola-jones", 128, (2.6,)), classifier)
    return fit_detector(untrained, manifest, settings)


def write_fixtures(output_directory, names):
    from fasbook.book.datasets import sample_dataset
    from fasbook.commands.check import check

    from fasbook.models import save_model

    sample = sample_dataset(tiny=True)
    for name in names:
        if name == "run":
            from fasbook.book.runner import run_book  # needs ipywidgets, which 0.1.0 depended on

            run_book(["7"], output_directory / "run", preset="smoke", methods="lbp-rf")
        elif name == "manifest":
            check(sample.root, None, None, sample.root / "checked.csv")
            (sample.root / "checked.csv").move(output_directory / "manifest.csv")
        else:
            detector = train_detector(name, sample.manifest)
            save_model(detector, output_directory / f"{name}.fasbook")
            scores = detector.decision_function(make_frames()).tolist()
            expected = {"threshold": detector.threshold, "scores": scores}
            (output_directory / f"{name}.json").write_text(json.dumps(expected) + "\n")


if __name__ == "__main__":
    write_fixtures(Path(sys.argv[1]), sys.argv[2:])
