"""CelebA-Spoof: photographs of about 10,000 people, with ten attack species in label files."""

import json
import re
from pathlib import Path

import pandas as pd
from PIL import Image

from fasbook._utils.validation import FasbookError
from fasbook.data.benchmarks.base import Benchmark, ProtocolSelection, read_numbers
from fasbook.data.decode import IMAGE_SUFFIXES
from fasbook.data.diagnostics import DatasetError, DatasetWarning, WarningKind, make_file_warnings
from fasbook.data.face_detection import Box
from fasbook.data.label_parsing import ATTACK, LIVE

_SPECIES = (
    *(ATTACK, "photo", "poster", "a4", "face_mask", "upper_body_mask", "region_mask"),
    *("pc", "pad", "phone", "3d_mask"),
)
_SPECIES_INDEX, _IS_ATTACK_INDEX = 40, 43  # in each image's 44 attributes
_BOX_SCALE = 224  # boxes refer to the image resized to this square
_LABEL_DIRECTORIES = {
    "intra": "intra_test",
    "1": "protocol1",
    "2.1": "protocol2/test_on_low_quality_device",
    "2.2": "protocol2/test_on_middle_quality_device",
    "2.3": "protocol2/test_on_high_quality_device",
}


def _parse_path(match: re.Match[str]) -> dict[str, object]:
    return {
        "subject": match["subject"],
        "species": LIVE if match["label"].lower() == "live" else ATTACK,
        "split": match["split"].lower(),
        "key": match[0][1:],
    }


def _apply_protocol(rows: pd.DataFrame, protocol: str, root: Path) -> ProtocolSelection:
    """Take the split, class and species from the label files, which override the directories."""
    directory = f"metas/{_LABEL_DIRECTORIES[protocol]}"
    files = {split: root / directory / f"{split}_label.json" for split in ("train", "test")}
    if not all(file.is_file() for file in files.values()):
        summary = f"{directory} lacks train_label.json or test_label.json"
        if protocol != "intra":
            raise DatasetError(f"{summary}, which protocol {protocol} needs.")
        summary += ", so directories give the labels, and attacks have no species."
        return rows, [DatasetWarning(WarningKind.UNOFFICIAL_PROTOCOL, summary)]
    records = []
    for split, file in files.items():
        try:
            records += [
                (key, split, _SPECIES[values[_SPECIES_INDEX]] if values[_IS_ATTACK_INDEX] else LIVE)
                for key, values in json.loads(file.read_bytes()).items()
            ]
        except (ValueError, LookupError, TypeError, AttributeError) as error:
            raise FasbookError(f"{file} must map each path to 44 integers: {error}.") from None
    labels = pd.DataFrame(records, columns=["key", "split", "species"])
    listed = rows.merge(labels, on="key", suffixes=("_by_path", ""))
    conflicts = listed["path"][(listed["species"] == LIVE) != (listed["species_by_path"] == LIVE)]
    summary = "Files whose directory names the other class follow the label files"
    warnings = make_file_warnings(WarningKind.CONFLICTING_LABELS, summary, conflicts, root)
    unlisted = rows["path"][~rows["key"].isin(labels["key"])]
    summary = "Files that the protocol does not list were left out"
    return listed, warnings + make_file_warnings(WarningKind.SKIPPED_FILES, summary, unlisted, root)


def _read_boxes(file: Path) -> dict[int, Box]:
    """Read ``x y width height`` from the image's _BB.txt file."""
    for x, y, width, height in read_numbers(file.with_name(f"{file.stem}_BB.txt"), 4):
        try:
            with Image.open(file) as image:
                x_scale, y_scale = (side / _BOX_SCALE for side in image.size)
        except OSError:  # the decoder reports it
            break
        return {0: (x * x_scale, y * y_scale, (x + width) * x_scale, (y + height) * y_scale)}
    return {}


BENCHMARK = Benchmark(
    name="celeba-spoof",
    title="CelebA-Spoof",
    terms="CelebA-Spoof (Zhang et al., ECCV 2020). Non-commercial research use only.",
    pattern=r"(?-i:Data)/(?P<split>train|test)/(?P<subject>\d+)/(?P<label>live|spoof)/\d{6}",
    parse_path=_parse_path,
    apply_protocol=_apply_protocol,
    counts={protocol: {} for protocol in _LABEL_DIRECTORIES}
    | {"intra": {"train": (162_462, 331_943), "test": (19_923, 47_247)}},
    read_boxes=_read_boxes,
    suffixes=IMAGE_SUFFIXES,
)
