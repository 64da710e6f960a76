import json
import os
import random
import runpy
import sys
from fnmatch import fnmatch
from itertools import product

import pytest
from PIL import Image
from skimage.data import astronaut

from fasbook._utils.validation import FasbookError
from fasbook.data import WarningKind, load, read_dataset
from fasbook.data.diagnostics import DatasetError
from tests.data.fake_benchmarks import make_files

SUBJECTS = ("ann", "bob", "cy")


def read_columns(directory, paths, columns, **options):
    """Return the values of ``columns`` for each path, joined by spaces."""
    manifest = load(make_files(directory, paths), **options).set_index("path")
    return {path: " ".join(manifest.loc[str(directory / path), columns.split()]) for path in paths}


def expand_paths(*levels):
    return ["/".join(parts) for parts in product(*levels)]


@pytest.mark.parametrize(
    ("bona_fide", "attack", "species"),
    [
        ("LIVE", "SPOOF", "attack"),
        ("Genuine", "Attacks", "attack"),
        ("ClientFace", "ImposterFace", "attack"),
        ("ClientAligned", "ImposterAligned", "attack"),
        ("anti_spoofing_real", "anti_spoofing_fake", "attack"),
        ("bona fide", "Print", "print"),
        ("Bona-Fide", "replay_attack", "replay"),
        ("BonaFide", "photo attack", "photo"),
        ("0_real", "1_fake", "attack"),
        ("real images", "not_live", "attack"),
        ("rEaL", "spoof_ipad", "ipad"),
    ],
)
def test_class_directory_names_set_label_and_species(tmp_path, bona_fide, attack, species):
    expected = {f"{bona_fide}/a.JPG": "bona_fide live", f"{attack}/b.mp4": f"attack {species}"}
    assert read_columns(tmp_path, expected, "label species") == expected


@pytest.mark.parametrize(
    "expected",
    [
        {"train/real/ann/1.jpg": "train ann live", "val/fake/bob/1.jpg": "dev bob attack"},
        {"real/test/ann/1.jpg": "test ann live", "print/train/bob/1.jpg": "train bob print"},
        {
            "Test/client01/live/1.jpg": "test client01 live",
            "Train/07/spoof/1.jpg": "train 07 attack",
        },
        {"train_real/ann/1.jpg": "train ann live", "test_fake/mask/bob/1.jpg": "test bob mask"},
        {
            "w/train/real/ann/1.jpg": "train ann live",
            "w/train/real/al/1.jpg": "train al live",
            "w/test/fake/kindle/ann/1.jpg": "test ann kindle",
        },
        {
            "train/real/videos/ann/1.mp4": "train ann live",
            "test/fake/video/bob/1.mp4": "test bob video",
        },
        {
            "replay/train/real/ann/1.jpg": "train ann live",
            "replay/test/fake/al/1.jpg": "test al attack",
        },
    ],
)
def test_levels_nest_in_any_order(tmp_path, expected):
    assert read_columns(tmp_path, expected, "split subject species") == expected


@pytest.mark.parametrize("template", ["Door v2 ({})", "{}set", "DB{}", "anti_fraud_{}", "{0}/{0}"])
def test_split_directories_with_extra_words_keep_their_splits(tmp_path, template):
    splits = {"Training": "train", "Val": "dev", "Test": "test"}
    names = {template.format(word): split for word, split in splits.items()}
    expected = {
        f"{name}/{label}/1.png": split
        for (name, split), label in product(names.items(), ("real", "spoof"))
    }
    assert read_columns(tmp_path, expected, "split") == expected
    assert not load(tmp_path)["subject_known"].any()


@pytest.mark.parametrize(
    ("paths", "layout", "subject_count"),
    [
        (expand_paths(["2.7_80x80", "4_80x80"], ["real", "fake"], ["7.png"]), "{copy}/{label}", 0),
        (
            ["live/1.mov", *expand_paths(["spoof"], ["Latex", "Paper", "Hologram"], ["1.mov"])],
            "{bona_fide} | {attack}/{species}",
            0,
        ),
        (expand_paths(["real", "fake"], ["male", "female"], ["1.jpg"]), "{label}/*", 0),
        (expand_paths(["day", "night"], ["real", "fake"], ["1.jpg"]), "{recording}/{label}", 0),
        (
            expand_paths(["2024-05-01", "20240502"], ["real/1.jpg", "fake/1.jpg"]),
            "{recording}/{label}",
            0,
        ),
        (
            expand_paths(["Sandoval", "ann"], ["real/1.jpg", "fake/1.jpg"]),
            "{subject}/{label}",
            2,
        ),
        (["real/originals/1.jpg", "fake/recaptures/1.jpg"], "{label}/*", 0),
        (
            expand_paths(["real", "fake"], ["cam_left", "cam_right"], ["1.jpg"]),
            "{label}/{camera}",
            0,
        ),
        (
            expand_paths(["real", "fake"], ["session1", "session2"], SUBJECTS, ["1.jpg"]),
            "{label}/{recording}/{subject}",
            3,
        ),
        (
            expand_paths(["live_side", "spoof_side"], SUBJECTS, ["rgb", "nir"], ["1.jpg"]),
            "{label}/{subject}/*",
            3,
        ),
    ],
)
def test_only_subject_levels_become_subjects(tmp_path, paths, layout, subject_count):
    dataset = read_dataset(make_files(tmp_path, paths))
    assert dataset.layout == layout
    assert dataset.manifest.query("subject_known")["subject"].nunique() == subject_count


def test_copies_of_an_image_stay_in_one_split(tmp_path):
    paths = expand_paths(["64px", "128px"], ["real", "fake"], [f"{n}.png" for n in range(6)])
    manifest = load(make_files(tmp_path, paths))
    images = manifest["path"].str.split("px/").str[-1]
    assert manifest.groupby(images)["split"].nunique().max() == 1
    assert set(manifest["split"]) == {"train", "test"}


def test_other_modalities_are_counted_and_can_be_selected(tmp_path):
    paths = expand_paths(["real", "fake"], SUBJECTS, ["1_color.png", "1_depth.png", "ir/1.png"])
    dataset = read_dataset(make_files(tmp_path, paths))
    assert dataset.manifest["path"].str.endswith("color.png").tolist() == [True] * 6
    assert len(dataset.warnings[0].details) == 12
    infrared = load(tmp_path, layout="{label}/{subject}/ir")
    assert infrared["path"].str.endswith("ir/1.png").tolist() == [True] * 6


@pytest.mark.parametrize("root", ["", "real"])
def test_outer_class_overrides_a_species_word(tmp_path, root):
    paths = ["real/ann/mask/1.jpg", "real/bob/plain/1.jpg", "fake/ann/1.jpg", "fake/bob/1.jpg"]
    make_files(tmp_path, paths[: 2 if root else 4])
    if root:
        manifest = load(tmp_path / root, layout="{subject}")
    else:
        manifest = load(tmp_path).query("path.str.contains('/real/')")
    assert manifest[["label", "subject"]].values.tolist() == [
        ["bona_fide", x] for x in SUBJECTS[:2]
    ]


def test_frames_of_one_video_share_a_subject(tmp_path):
    expected = {
        "real/talk_frame01.png": "real/talk",
        "real/talk_frame02.png": "real/talk",
        "real/IMG_1.jpg": "real/IMG_1.jpg",
        "fake/clip.mov": "fake/clip.mov",
        "fake/take2/001.png": "fake/take2",
        "fake/take2/002.png": "fake/take2",
    }
    assert read_columns(tmp_path, expected, "subject") == expected


def test_numbered_class_directories_require_bona_fide(tmp_path):
    expected = {
        f"{subject}/{label}/a.jpg": f"{subject} {'bona_fide' if label else 'attack'}"
        for subject, label in product(range(3), range(2))
    }
    with pytest.raises(FasbookError, match="which is bona fide"):
        read_columns(tmp_path, expected, "label")
    assert read_columns(tmp_path, expected, "subject label", bona_fide=1) == expected


def test_one_class_or_only_test_files_load(tmp_path):
    make_files(tmp_path, ["test/real/a.jpg", "test/fake/b.jpg"])
    assert load(tmp_path)["split"].tolist() == ["test", "test"]
    assert load(tmp_path / "test" / "real")["label"].tolist() == ["bona_fide"]


def test_every_skipped_file_is_counted(tmp_path):
    skipped = ["real/a.psd", "real/b.txt", "unsorted/c.jpg"]
    dataset = read_dataset(make_files(tmp_path, ["real/a.jpg", "fake/b.jpg", "._a.jpg", *skipped]))
    kinds = (WarningKind.UNLABELED_FILES, WarningKind.SKIPPED_FILES)
    warnings = [w for w in dataset.warnings if w.kind in kinds]
    assert sorted(name for warning in warnings for name in warning.details) == skipped
    assert [warning.summary[-4:] for warning in warnings] == [": 1.", ": 2."]
    assert [warning.affects_results for warning in warnings] == [True, False]


@pytest.mark.parametrize(
    ("root", "paths"),
    [
        ("live_dataset", ["0/a.jpg", "1/b.jpg"]),
        ("client_data", ["positive/a.jpg", "negative/b.jpg"]),
        ("spoofing_data", expand_paths(["train", "test"], ["0", "1"], ["a.jpg"])),
        ("spoof", ["class_0/a.jpg", "class_1/b.jpg"]),
        ("live_faces", ["good/a.jpg", "bad/b.jpg"]),
        ("export", ["live_dataset/good/a.jpg", "live_dataset/bad/b.jpg"]),
    ],
)
def test_dataset_title_does_not_label_files(tmp_path, root, paths):
    with pytest.raises(DatasetError, match="--bona-fide.*--layout"):
        load(make_files(tmp_path / root, paths))


def test_class_words_override_bona_fide(tmp_path):
    expected = {
        f"{name}/{subject}/a.jpg": f"{label} {subject}"
        for name, label in (("real", "bona_fide"), ("fake", "attack"))
        for subject in "123"
    }
    assert read_columns(tmp_path, expected, "label subject", bona_fide="1") == expected


@pytest.mark.parametrize("attack", ["fake/{}_phone", "fake_{}"])
def test_subject_names_do_not_become_species(tmp_path, attack):
    make_files(tmp_path, ["real/ann/1.jpg", *(f"{attack.format(x)}/1.jpg" for x in SUBJECTS)])
    with pytest.raises(DatasetError, match="is the subject") as error:
        load(tmp_path)
    manifest = load(tmp_path, layout=error.value.summary.split('"')[1])
    assert set(manifest["subject"]) == set(SUBJECTS)
    assert set(manifest["species"]) <= {"live", "phone", "attack"}


@pytest.mark.parametrize(
    ("paths", "message"),
    [
        (["cats/a.jpg", "dogs/b.jpg"], "no class directories"),
        (["real/a.jpg", "test/fake/b.jpg"], "one split directory and some are not"),
        (["spoof/a.jpg", "spoof free/b.jpg"], "which is bona fide"),
        (["live=true/a.jpg", "live=false/b.jpg"], "--bona-fide"),
        (["live=1/a.jpg", "live=0/b.jpg"], "--bona-fide"),
        (["spoof=none/a.jpg", "spoof=print/b.jpg"], "which is bona fide"),
        (["mask off/a.jpg", "mask/b.jpg"], "which is bona fide"),
        (["live=T/a.jpg", "live=F/b.jpg"], "which is bona fide"),
        (["live_0/a.jpg", "live_1/b.jpg"], "which is bona fide"),
        (expand_paths(["LCC_train", "LCC_holdout"], ["real/1.jpg", "fake/1.jpg"]), "which splits"),
        (
            expand_paths(["real", "fake"], ["FASD_training", "FASD_final"], ["1.jpg"]),
            "which splits",
        ),
        (["real/ann/fake/a.jpg", "fake/ann/b.jpg"], "nested class directories"),
        (
            expand_paths(["real", "fake"], SUBJECTS, ["oslo", "rome"], ["1.jpg"]),
            "which level has the subj",
        ),
        (["real/a.jpg", "fake/kindle/a.jpg", "fake/nook/a.jpg"], "subjects, species or videos"),
        (
            expand_paths(["ann_real", "ann_fake", "bob_real", "bob_fake"], ["1.jpg"]),
            "{subject}_{label}",
        ),
        (
            expand_paths(
                ["tight", "wide"], ["real/1.jpg", "real/2.jpg", "fake/3.jpg", "fake/4.jpg"]
            ),
            "subjects, or copies",
        ),
    ],
)
def test_ambiguous_trees_are_rejected(tmp_path, paths, message):
    with pytest.raises(DatasetError, match=message):
        load(make_files(tmp_path, paths))


@pytest.mark.parametrize(
    ("layout", "bona_fide_path", "attack_path"),
    [
        ("{label}/{species}/{subject}", "real/ann/1.jpg", "fake/nook/ann/1.jpg"),
        ("{subject}_{label}/{species}", "ann_real/1.jpg", "ann_fake/nook/x/1.jpg"),
        ("*/{label}/{subject}-{species}-*.*", "a/real/ann-none-1.jpg", "b/fake/ann-nook-1.jpg"),
        (
            "{bona_fide}/{subject} | {attack}/{species}/{subject}",
            "real/ann/x/1.jpg",
            "fake/nook/ann/1.jpg",
        ),
    ],
)
def test_explicit_layout_is_applied(tmp_path, layout, bona_fide_path, attack_path):
    expected = {bona_fide_path: "bona_fide ann live", attack_path: "attack ann nook"}
    assert read_columns(tmp_path, expected, "label subject species", layout=layout) == expected


@pytest.mark.parametrize(
    ("layout", "message"),
    [
        ("{class}", "fields are label"),
        ("{subject}", "no {label} field"),
        ("{label}/{split}", "not train, dev or test"),
        ("*/*/{label}", "No file matches"),
    ],
)
def test_invalid_layout_is_rejected(tmp_path, layout, message):
    with pytest.raises(DatasetError, match=message):
        load(make_files(tmp_path, ["real/ann/1.jpg", "fake/ann/1.jpg"]), layout=layout)


def test_tree_400_levels_deep_is_read(tmp_path):
    paths = [f"{label}/{'d/' * depth}1.jpg" for label in ("real", "fake") for depth in (0, 400)]
    for label, depth in product(("real", "fake"), range(401)):
        os.mkdir(f"{tmp_path}/{label}{'/d' * depth}")  # noqa: PTH102
    manifest = load(make_files(tmp_path, paths), layout="{label}")
    assert manifest["label"].tolist() == ["attack", "attack", "bona_fide", "bona_fide"]


def generate_tree(rng):
    """Return the true (label, split, subject, species) of each path of a random tree."""

    def decorate_names(names):
        template = rng.choice(["{}", "{}", "lab_{}", "{} v2", "KIOSK-{}-final", "{}_images"])
        transform = rng.choice([str, str, str.upper, str.title])
        return [transform(template.format(name)) for name in names]

    labels = rng.choice([("real", "fake"), ("live", "spoof"), ("genuine", "attack")])
    splits = rng.choice([("train", "val", "test"), ("training", "development", "evaluation")])
    subjects = rng.choice(
        [
            [*SUBJECTS, "di", "ed", "flo"],
            [f"{n:03}" for n in range(6)],
            [f"subject{n}" for n in range(6)],
        ]
    )
    species = rng.choice([("print", "replay"), ("mask", "screen", "kindle"), ("latex", "hologram")])
    names = {
        "label": decorate_names(labels),
        "split": decorate_names(splits),
        "subject": decorate_names(subjects),
        "species": decorate_names(species),
        "camera": decorate_names(["cam1", "cam2"]),
        "copy": decorate_names(["80x80", "128x128"]),
        "modality": decorate_names(["color", "depth"]),
        "wrapper": decorate_names(["export"]),
    }
    levels = ["label"] + [role for role in list(names)[1:] if rng.random() < 0.5]
    rng.shuffle(levels)
    ground_truth = {}
    for indices in product(*(range(len(names[role])) for role in levels)):
        index = dict(zip(levels, indices, strict=True))
        if {"subject", "split"} <= index.keys() and index["subject"] % 3 != index["split"]:
            continue
        parts = [names[role][index[role]] for role in levels if role != "species" or index["label"]]
        ground_truth["/".join([*parts, "1.jpg"])] = (
            None
            if index.get("modality")
            else (
                "attack" if index["label"] else "bona_fide",
                ("train", "dev", "test")[index["split"]] if "split" in index else None,
                names["subject"][index["subject"]] if "subject" in index else None,
                index.get("species", 0) if index["label"] else -1,
            )
        )
    return ground_truth


@pytest.mark.parametrize("batch", range(4))
def test_random_trees_yield_ground_truth_or_ambiguity_error(tmp_path, monkeypatch, batch):
    # Creating and hashing the files would take most of the time.
    monkeypatch.setattr("fasbook.data.dataset.cluster_near_duplicates", lambda paths: None)
    tree_count, read_count = 15, 0
    for seed in range(batch * tree_count, (batch + 1) * tree_count):
        ground_truth = generate_tree(random.Random(seed))
        files = [tmp_path / path for path in ground_truth]
        monkeypatch.setattr("fasbook.data.dataset.list_files", lambda _, files=files: files)
        try:
            dataset = read_dataset(tmp_path)
        except DatasetError as error:
            assert "--layout" in error.summary, seed
            continue
        read_count += 1
        expected = {str(tmp_path / path): row for path, row in ground_truth.items() if row}
        assert set(dataset.manifest["path"]) == set(expected), seed
        species_pairs = set()
        for row in dataset.manifest.itertuples():
            label, split, subject, species = expected[row.path]
            actual = (row.label, split and row.split, row.subject if row.subject_known else None)
            assert actual == (label, split, subject), (seed, row.path, dataset.layout)
            species_pairs.add((species, row.species))
        assert all(len(set(x)) == len(x) for x in zip(*species_pairs, strict=True)), (
            seed,
            dataset.layout,
        )
        assert load(tmp_path, layout=dataset.layout).equals(dataset.manifest), (
            seed,
            dataset.layout,
        )
    assert read_count > 0.6 * tree_count


def test_reference_cases_give_their_expected_results(shared_directory, tmp_path, monkeypatch):
    photo = tmp_path / "face.png"
    Image.fromarray(astronaut()[:128, 128:384]).save(photo)
    cases = sorted(path.parent for path in shared_directory.glob("cases/*/files.txt"))
    assert cases
    for case in cases:
        root = tmp_path / case.name
        monkeypatch.setattr(sys, "argv", ["fill.py", str(case), str(root), str(photo)])
        runpy.run_path(str(shared_directory / "cases" / "fill.py"))
        expected = json.loads((case / "expected.json").read_text())
        manifest = load(root, bona_fide=expected["args"][-1] if expected["args"] else None)
        names = manifest["path"].map(os.path.basename)
        is_test = manifest["split"] == "test"
        actual = {
            "files": len(manifest),
            "labels": manifest["label"].value_counts().to_dict(),
            "subjects": manifest["subject"].nunique(),
            "subjects_with_both_classes": (
                manifest.groupby("subject")["label"].nunique() == 2
            ).sum(),
            "attack_species_count": manifest.query("label == 'attack'")["species"].nunique(),
            "splits": {
                split: rows["label"].value_counts().to_dict()
                for split, rows in manifest.groupby("split")
            },
            "same_file_name_never_in_two_splits": set(names[is_test]).isdisjoint(names[~is_test]),
        }
        for key in expected.keys() & actual.keys():
            assert actual[key] == expected[key], (case.name, key)
        pattern = expected.get("test_files_match", "*")
        assert is_test.any() and all(fnmatch(name, pattern) for name in names[is_test]), case.name
