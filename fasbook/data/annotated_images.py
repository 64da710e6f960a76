"""Images labeled by annotation files: YOLO text files, and Roboflow's COCO and CSV exports."""

import json
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

import pandas as pd
import yaml

from fasbook.data.diagnostics import DatasetError, DatasetWarning, WarningKind, make_file_warnings
from fasbook.data.directory_reader import remove_frame_suffix
from fasbook.data.label_parsing import (
    ATTACK,
    BONA_FIDE,
    LIVE,
    parse_label,
    parse_species,
    parse_split,
)
from fasbook.data.layout_inference import resolve_label
from fasbook.data.tables import read_text

_YOLO_LINE = re.compile(r"^\s*(\d+)(?:[ \t]+[-+.\de]+){4,}\s*$", re.MULTILINE)


def read_annotated_images(
    root: Path, images: Sequence[Path], other_files: Sequence[Path], bona_fide: str | None
) -> tuple[pd.DataFrame, list[DatasetWarning]] | None:
    """Return manifest rows and warnings, or ``None`` unless half of ``images`` are annotated."""
    try:
        classes = dict(_read_roboflow(other_files)) or dict(_read_yolo(root, images, other_files))
    except (ValueError, LookupError, TypeError, yaml.YAMLError) as error:
        raise DatasetError("An annotation or class file is malformed.", [error]) from None
    if 2 * sum(bool(classes.get(image)) for image in images) < len(images):
        return None
    names = set().union(*classes.values())
    labels = {name: resolve_label(name, bona_fide) for name in names}
    if None in labels.values() or (bona_fide is not None and BONA_FIDE not in labels.values()):
        raise DatasetError(
            "The annotated classes are ambiguous: which is bona fide? Specify --bona-fide NAME "
            "(bona_fide= in Python).",
            sorted(names),
        )
    rows, skipped = [], []
    for image in images:
        if len({labels[name] for name in classes.get(image, ())}) != 1:
            skipped.append(image)
            continue
        name, parts = min(classes[image]), image.parts[len(root.parts) :]
        rows.append(
            {
                "path": str(image),
                "label": labels[name],
                "species": LIVE
                if labels[name] == BONA_FIDE
                else parse_species(name)
                or (ATTACK if parse_label(name) or name.isdigit() else name),
                "subject": "",
                "split": next(filter(None, map(parse_split, reversed(parts[:-1]))), ""),
                "video": remove_frame_suffix("/".join(parts)),
            }
        )
    if not rows:
        raise DatasetError("Every annotated image has both classes. One class per image is needed.")
    if unsplit := any(row["split"] for row in rows) and [
        r["video"] for r in rows if not r["split"]
    ]:
        raise DatasetError(
            "Some images are in no split directory. Pass the export's root.", unsplit
        )
    summary = "Images annotated with no class or with both were left out"
    return pd.DataFrame(rows), make_file_warnings(
        WarningKind.UNLABELED_FILES, summary, skipped, root
    )


def _read_roboflow(files: Sequence[Path]) -> Iterator[tuple[Path, set[str]]]:
    for file in files:
        if file.name == "_classes.csv":  # one-hot columns
            table = pd.read_csv(file, index_col=0, skipinitialspace=True)
            for name, row in table.iterrows():
                yield file.parent / name, set(row.index[row == 1])
        elif file.name == "_annotations.coco.json":
            coco = json.loads(file.read_bytes())
            names = {category["id"]: category["name"] for category in coco["categories"]}
            classes: dict[int, set[str]] = {image["id"]: set() for image in coco["images"]}
            for box in coco["annotations"]:
                classes[box["image_id"]].add(names[box["category_id"]])
            yield from ((file.parent / x["file_name"], classes[x["id"]]) for x in coco["images"])


def _read_yolo(
    root: Path, images: Sequence[Path], files: Sequence[Path]
) -> Iterator[tuple[Path, set[str]]]:
    """Yield each image's classes, from a text file beside it or in a parallel labels directory."""
    available = set(files)
    annotations = {}
    for image in images if any(file.suffix == ".txt" for file in files) else ():
        parts = image.with_suffix(".txt").parts[len(root.parts) :]
        # Class directories take precedence, as they do not depend on a list of class names.
        if not any(map(parse_label, parts[:-1])):
            parallel = root.joinpath(*("labels" if part == "images" else part for part in parts))
            if file := next(
                filter(available.__contains__, (parallel, root.joinpath(*parts))), None
            ):
                annotations[image] = file
    if not annotations:
        return
    class_lists = []
    for file in files:
        if file.name in ("classes.txt", "obj.names"):
            class_lists.append(dict(enumerate(read_text(file).strip().splitlines())))
        elif file.suffix in (".yaml", ".yml"):
            config = yaml.load(file.read_bytes(), yaml.BaseLoader)  # every value stays text
            if names := isinstance(config, dict) and config.get("names"):
                pairs = names.items() if isinstance(names, dict) else enumerate(names)
                class_lists.append({int(index): name for index, name in pairs})
    # Without one consistent list, the indices are the names, and --bona-fide must be given.
    names = (
        class_lists[0]
        if class_lists and class_lists.count(class_lists[0]) == len(class_lists)
        else {}
    )
    for image, file in annotations.items():
        indices = _YOLO_LINE.findall(file.read_text(encoding="utf-8-sig"))
        yield image, {names.get(int(index), index).strip() for index in indices}
