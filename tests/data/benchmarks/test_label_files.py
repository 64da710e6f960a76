"""The readers of CelebA-Spoof, LCC-FASD, SiW-Mv2, CASIA-SURF and NUAA's cropped formats."""

import json
from pathlib import Path

import pytest
from PIL import Image

from fasbook.data import WarningKind, load, read_dataset
from fasbook.data.annotations import frame_boxes
from fasbook.data.diagnostics import DatasetError
from tests.data.fake_benchmarks import make_files


def describe_rows(dataset):
    """Return each file's split, species and subject ("?" if unknown), by relative path."""
    return {
        Path(row.path).relative_to(dataset.root).as_posix(): (
            f"{row.split} {row.species} {row.subject if row.subject_known else '?'}"
        )
        for row in dataset.manifest.itertuples()
    }


def get_details(dataset, kind):
    return [
        name for warning in dataset.warnings if warning.kind == kind for name in warning.details
    ]


def test_celeba_spoof_follows_its_label_files(tmp_path):
    expected = {
        "Data/train/12/live/000001.jpg": "train live 12",
        "Data/train/12/live/000002.jpg": "train poster 12",
        "Data/train/12/spoof/000003.jpg": "train pad 12",
        "Data/test/90/live/500001.png": "test live 90",
        "Data/test/90/spoof/500002.png": "test 3d_mask 90",
    }
    make_files(tmp_path, expected)
    assert set(load(tmp_path)["species"]) == {"live", "attack"}
    with pytest.raises(DatasetError, match="test_on_low_quality_device lacks"):
        load(tmp_path, "2.1")
    codes = dict(zip(expected, [0, 2, 8, 0, 10], strict=True))
    for split in ("train", "test"):
        labels = {
            x: [0] * 40 + [code, 1, 1, int(code > 0)] for x, code in codes.items() if split in x
        }
        make_files(
            tmp_path,
            [f"metas/intra_test/{split}_label.json"],
            lambda _, x=labels: json.dumps(x).encode(),
        )
    dataset = read_dataset(tmp_path)
    assert (dataset.name, describe_rows(dataset)) == ("celeba-spoof", expected)
    assert get_details(dataset, WarningKind.CONFLICTING_LABELS) == ["Data/train/12/live/000002.jpg"]


def test_celeba_spoof_boxes_are_scaled_from_224_pixels(tmp_path):
    make_files(tmp_path, ["Data/test/9/live/000001_BB.txt"], lambda _: b"10 20 100 50 0.99\n")
    Image.new("RGB", (448, 672)).save(tmp_path / "Data/test/9/live/000001.png")
    assert frame_boxes(load(tmp_path).iloc[0]) == {0: (20, 60, 220, 210)}


def test_lcc_fasd_has_official_splits_and_subjects_where_named(tmp_path):
    expected = {
        "LCC_FASD_training/real/PHONE_id4_s0_15.png": "train live id4",
        "LCC_FASD_training/spoof/TV_PHONE_id4_s1_30.png": "train attack id4",
        "LCC_FASD_development/spoof/TV_PHONE_id17_s0_0.png": "dev attack id17",
        "LCC_FASD_evaluation/real/real_0.png": "test live ?",
    }
    dataset = read_dataset(make_files(tmp_path, expected))
    assert (dataset.name, describe_rows(dataset)) == ("lcc-fasd", expected)
    assert WarningKind.NO_SUBJECTS in {warning.kind for warning in dataset.warnings}


def test_siw_mv2_protocols_follow_its_lists(tmp_path):
    expected = {
        "Live/Live_1.mov": "train live ?",
        "Live/Live_2.mp4": "test live ?",
        "Spoof/Paper/Paper_1.mov": "train paper ?",
        "Spoof/Paper/Paper_2.mov": "test paper ?",
        "Spoof/Mask_PaperMask/Mask_Paper_1.mov": "train mask_paper ?",
        "Spoof/Mask_PaperMask/Mask_Paper_2.mov": "test mask_paper ?",
    }
    assert read_dataset(make_files(tmp_path, expected)).warnings[0].kind == "unofficial_protocol"
    lists = {
        "lists/trainlist_live.txt": b"Live_1",
        "lists/testlist_live.txt": b"Live_2",
        "lists/trainlist_all.txt": b"Paper_1\nPaper_1\nMask_Paper_1",
        "lists/testlist_all.txt": b"Paper_2\nMask_Paper_2",
    }
    dataset = read_dataset(make_files(tmp_path, lists, lists.get))
    assert (dataset.name, describe_rows(dataset)) == ("siw-mv2", expected)
    attacks = load(tmp_path, "2.9").query("label == 'attack'")
    assert attacks.groupby("split")["species"].agg(list).to_dict() == {
        "train": ["mask_paper"],
        "test": ["paper", "paper"],
    }


def test_generic_names_are_not_detected_as_siw_mv2(tmp_path):
    make_files(tmp_path, ["live/live_1.mov", "spoof/replay/replay_1.mov"])
    assert not read_dataset(tmp_path).benchmark


def test_casia_surf_gives_labeled_color_frames(tmp_path):
    expected = {
        "Training/real_part/AB_01/real.rssdk/color/1.jpg": "train live AB_01",
        "Training/fake_part/AB_01/04_en_b.rssdk/color/1.jpg": "train 04_en_b AB_01",
        "Val/0000/000000-color.jpg": "dev attack ?",
        "Val/0000/000001-color.jpg": "dev live ?",
    }
    paths = [*expected, "Testing/0000/000000-color.jpg"]
    make_files(tmp_path, [x.replace("color", y) for x in paths for y in ("color", "depth", "ir")])
    lines = [f"Val/0000/00000{n}-color.jpg depth.jpg ir.jpg {n}\n" for n in range(2)]
    (tmp_path / "val_private_list.txt").write_text("".join(lines))
    dataset = read_dataset(tmp_path)
    assert (dataset.name, describe_rows(dataset)) == ("casia-surf", expected)
    assert get_details(dataset, WarningKind.UNOFFICIAL_PROTOCOL) == paths[-1:]


@pytest.mark.parametrize(("name", "suffix"), [("Face", "jpg"), ("Normalized", "bmp")])
def test_nuaa_cropped_formats_follow_their_lists(tmp_path, name, suffix):
    expected = {}
    for kind, species in (("client", "live"), ("imposter", "print")):
        for split, session in (("train", 3), ("test", 1)):  # the reverse of the sessions' split
            stem = f"0002_00_00_0{session}_5"
            expected[f"{kind.title()}{name}/0002/{stem}.{suffix}"] = f"{split} {species} 2"
            line = f"0002\\{stem}.{suffix} 10.5 20 30 40\r\n"
            (tmp_path / f"{kind}_{split}_{name}.txt").write_text(line)
    assert describe_rows(read_dataset(make_files(tmp_path, expected))) == expected
    make_files(tmp_path, ["raw/ClientRaw/0002/0002_00_00_01_5.jpg"])
    assert describe_rows(read_dataset(tmp_path)) == {
        "raw/ClientRaw/0002/0002_00_00_01_5.jpg": "train live 2"
    }
