"""Datasets that are labeled by their directory names, under a stated or an inferred layout."""

import os
import re
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path, PurePath

import pandas as pd

from fasbook.data.diagnostics import DatasetError, DatasetWarning, WarningKind, make_file_warnings
from fasbook.data.label_parsing import (
    ATTACK,
    BONA_FIDE,
    LIVE,
    extract_significant_tokens,
    parse_label,
    parse_species,
    parse_split,
    tokenize_name,
)
from fasbook.data.layout_inference import COLOR_WORDS, IGNORED, Parts, infer_roles, resolve_label

type Fields = list[tuple[str, str]]  # the roles and names in a path

_ROLES: tuple[str, ...] = ("label", BONA_FIDE, ATTACK, "split", "subject", "species")
_ROLES += ("camera", "recording", "video", "copy", "modality")
_OTHER_MODALITIES = {"depth", "ir", "nir", "swir", "infrared", "thermal"}
# The suffix of a frame's name, or of one of Roboflow's augmented copies.
_FRAME_SUFFIX = re.compile(r"(?<=[^/])([ _.-]+frame[ _-]*\d+|\.rf\.[0-9a-f]+)\.\w+$", re.IGNORECASE)


def read_directory(
    root: Path, files: Sequence[Path], bona_fide: str | None, layout: str | None
) -> tuple[pd.DataFrame, list[DatasetWarning], str]:
    """Return manifest rows, warnings and the layout. Unknown subjects and splits are empty."""
    paths = {file: file.parts[len(root.parts) :] for file in files}
    warnings = []
    if _OTHER_MODALITIES.isdisjoint(tokenize_name(layout or "")):
        excluded = _find_other_modalities(paths)
        summary = "Depth, infrared or thermal files were left out"
        warnings += make_file_warnings(WarningKind.SKIPPED_FILES, summary, excluded, root)
        paths = {file: parts for file, parts in paths.items() if file not in excluded}

    # Directories that hold every file may name the only class or split.
    prefix = tuple(os.path.commonprefix([parts[:-1] for parts in paths.values()]))
    common_directories = (root.name, *prefix)
    # "live_dataset" is a title, and so is any name of the root that is more than a class.
    class_names = [name for name in prefix if "data" not in name.casefold()]
    if len(tokenize_name(root.name)) == 1 or tokenize_name(root.name)[:1] in (["not"], ["non"]):
        class_names.insert(0, root.name)
    root_label = next(filter(None, map(parse_label, reversed(class_names))), None)
    if layout:
        fields = _match_layout(layout, paths, bona_fide)
    else:
        fields, layout = _infer_fields(paths, len(prefix), bona_fide, root_label)
    if not fields:
        raise DatasetError("No file matches the layout. It starts below the dataset's directory.")

    label_names = {name for row in fields.values() for role, name in row if role == "label"}
    # "real_part" and "fake_part" do not name a species "part".
    neutral_words = {
        word
        for name in label_names
        if resolve_label(name, bona_fide) == BONA_FIDE
        for word in tokenize_name(name)
    }
    columns_by_fields = {
        key: _parse_fields(list(key), bona_fide, root_label, neutral_words)
        for key in set(map(tuple, fields.values()))
    }
    rows = pd.DataFrame(
        {"path": str(file), **columns_by_fields[tuple(row)], "video": _get_source(paths[file], row)}
        for file, row in fields.items()
    )
    if parse_split(common_directories[-1]) == "test" and (rows["split"] == "").all():
        rows["split"] = "test"
    unlabeled = [file for file in paths if file not in fields]
    summary = "Files in no class directory of the layout were left out"
    warnings += make_file_warnings(WarningKind.UNLABELED_FILES, summary, unlabeled, root)
    return rows, warnings, layout


def remove_frame_suffix(path: str) -> str:
    """Return the name that the frames of a video share: "talk_frame012.png" gives talk."""
    return _FRAME_SUFFIX.sub("", path)


def _find_other_modalities(paths: dict[Path, Parts]) -> dict[Path, None]:
    """Return the files that a directory or file name marks as not color, unless all are."""
    names = {file: (*parts[:-1], file.stem) for file, parts in paths.items()}
    words = {name: extract_significant_tokens(name) for name in set().union(*names.values())}
    has_color = any(COLOR_WORDS.intersection(tokens) for tokens in words.values())
    # Without a color counterpart, "ann_ir" may be a person.
    excluded = {
        name
        for name, tokens in words.items()
        if _OTHER_MODALITIES.intersection(tokens)
        and COLOR_WORDS.isdisjoint(tokens)
        and (
            has_color
            or all(
                w in _OTHER_MODALITIES or w.isdigit() for w in tokens if w not in ("map", "maps")
            )
        )
    }
    files = {file: None for file in paths if not excluded.isdisjoint(names[file])}
    return files if len(files) < len(paths) else {}


def _infer_fields(
    paths: dict[Path, Parts], start: int, bona_fide: str | None, root_label: str | None
) -> tuple[dict[Path, Fields], str]:
    """Infer the roles of the levels from ``start``, and format them as a layout."""
    stems = defaultdict(list)
    for file, parts in paths.items():
        stems[parts[start:-1]].append(file.stem)
    roles = infer_roles(stems, bona_fide, root_label)
    labels_by_shape: defaultdict[tuple, set] = defaultdict(set)
    for parts, row in roles.items():
        names = [name for role, name in zip(row, parts, strict=True) if "label" in role]
        labels_by_shape[*[IGNORED] * start, *row].update(resolve_label(n, bona_fide) for n in names)
    templates = []
    for shape in sorted(labels_by_shape, key=lambda shape: (len(shape), shape)):
        template = "/".join(role if role == IGNORED else f"{{{role}}}" for role in shape)
        if len(labels_by_shape[shape]) == 1 and len(labels_by_shape) > 1:
            template = template.replace("label", str(*labels_by_shape[shape]))
        templates.append(template)
    by_directory = {
        parts: [
            (role, name) for key, name in zip(row, parts, strict=True) for role in key.split(",")
        ]
        for parts, row in roles.items()
    }
    fields = {
        file: by_directory[parts[start:-1]]
        for file, parts in paths.items()
        if parts[start:-1] in roles
    }
    return fields, " | ".join(templates)


def _match_layout(
    layout: str, paths: dict[Path, Parts], bona_fide: str | None
) -> dict[Path, Fields]:
    """Return the fields of each file under the first alternative of ``layout`` that it matches."""
    templates = [template.strip().replace("\\", "/").strip("/") for template in layout.split("|")]
    # Bona fide files may lack the species level.
    templates += [
        re.sub(r"\{species\}/|/\{species\}", "", template).replace("{label}", "{bona_fide}")
        for template in templates
        if "{species}" in template and "{label}" in template
    ]
    patterns = [_compile_template(template) for template in templates]
    fields = {}
    for file, parts in paths.items():
        # An alternative of the exact depth precedes one that leaves inner levels unread.
        for depth, pattern, roles in sorted(patterns, key=lambda x: x[0] != len(parts) - 1):
            names = parts if depth < 0 else parts[: min(depth, len(parts) - 1)]
            if not (match := pattern.fullmatch("/".join(names))):
                continue
            row = [(r, name) for key, name in zip(roles, match.groups(), strict=True) for r in key]
            classes = [(role, name) for role, name in row if role in _ROLES[:3]]
            if all(
                (label := resolve_label(name, bona_fide)) and role in ("label", label)
                for role, name in classes
            ):
                fields[file] = [
                    ("label" if role in _ROLES[:3] else role, name) for role, name in row
                ]
                break
    return fields


def _compile_template(template: str) -> tuple[int, re.Pattern[str], list[list[str]]]:
    """Return the depth (-1 if it covers the file name), expression and roles of each group."""
    pieces = re.split(r"\{([^{}]*)\}", template)
    roles = [key.split(",") for key in pieces[1::2]]
    if unknown := {role for key in roles for role in key} - set(_ROLES):
        raise DatasetError(f"A layout's fields are {', '.join(_ROLES)}, in braces.", unknown)
    literals = (re.escape(piece).replace(r"\*", "[^/]*") for piece in pieces[::2])
    depth = -1 if template.endswith(".*") else len(PurePath(template).parts)
    return depth, re.compile("([^/]+?)".join(literals), re.IGNORECASE), roles


def _parse_fields(
    fields: Fields, bona_fide: str | None, label: str | None, neutral_words: set[str]
) -> dict[str, str]:
    """Convert the fields of a path to manifest columns. ``label`` is the default class."""
    names = defaultdict(list)
    for role, name in fields:
        names[role].append(name.strip())
    species = []
    for name in names["label"][:1]:
        label = resolve_label(name, bona_fide)
        species += [word for word in parse_species(name).split("_") if word not in neutral_words]
    if label is None:
        raise DatasetError("The layout has no {label} field. Add it at the level of the classes.")
    split = parse_split(names["split"][0], strict=False) if names["split"] else ""
    if split is None:
        raise DatasetError("A {split} directory is not train, dev or test.", names["split"])
    for name in names["species"]:
        is_label = parse_label(name, strict=False) == ATTACK
        species.append(parse_species(name) if is_label else "_".join(tokenize_name(name)))
    return {
        "label": label,
        "species": LIVE if label == BONA_FIDE else "_".join(filter(None, species)) or ATTACK,
        "split": split,
        **{role: "/".join(names[role]) for role in ("subject", "camera", "recording")},
    }


def _get_source(parts: Parts, fields: Fields) -> str:
    """Return a name that the frames of one video and the copies of one picture share."""
    omitted = {name for role, name in fields if role in ("copy", "modality")}
    omitted |= {
        name for role, name in fields if role == IGNORED and not extract_significant_tokens(name)
    }
    if any(role == "video" for role, _ in fields):
        return "/".join(name for _, name in fields if name not in omitted)
    return remove_frame_suffix("/".join(part for part in parts if part not in omitted))
