import os
import subprocess
import sys
import traceback

import pandas as pd
import pytest

from fasbook._utils.validation import FasbookError
from fasbook.cli.check import check_dataset
from fasbook.data import WarningKind, load, read_dataset
from fasbook.data.diagnostics import redact_errors
from fasbook.data.splits import hold_out_dev_split
from tests.data.fake_benchmarks import make_files

BY_SUBJECT = [
    f"{label}/p{n}/{index}.jpg" for label in ("real", "fake") for n in range(9) for index in (1, 2)
]
FLAT = [f"{label}/{n}.jpg" for label in ("real", "fake") for n in range(12)]


def test_generated_split_is_independent_of_the_root(tmp_path):
    first, second = (read_dataset(make_files(tmp_path / name, BY_SUBJECT)) for name in "ab")
    assert first.counts().to_numpy().tolist() == [[12, 12, 6], [6, 6, 3]]
    assert first.manifest.drop(columns="path").equals(second.manifest.drop(columns="path"))
    assert first.notes == (
        "No split was given, so the data were split by subject: 6 for training and 3 for testing.",
    )
    assert (first.name, first.protocol, first.protocols) == ("a", "default", ("default",))


def test_data_without_subjects_warn_and_can_be_split(tmp_path):
    dataset = read_dataset(make_files(tmp_path, FLAT))
    assert WarningKind.NO_SUBJECTS in {warning.kind for warning in dataset.warnings}
    assert hold_out_dev_split(dataset.manifest, 0).groupby("split")["label"].nunique().tolist() == [
        2,
        2,
        2,
    ]


def test_identical_files_share_a_subject(tmp_path):
    make_files(tmp_path, FLAT, lambda path: f"{path[0]}{int(path[5:-4]) // 4}".encode())
    manifest = load(tmp_path)
    assert manifest.groupby("subject").size().tolist() == [4] * 6


def test_identical_files_in_two_splits_are_rejected(tmp_path):
    paths = ["train/real/a.jpg", "train/fake/b.jpg", "test/real/c.jpg", "test/fake/d.jpg"]
    make_files(tmp_path, paths, lambda path: bytes(20_000) + path[-5:].encode())
    assert len(load(tmp_path)) == 4  # equal size and equal leading bytes
    (tmp_path / paths[3]).write_bytes((tmp_path / paths[1]).read_bytes())
    with pytest.raises(FasbookError, match=r"identical.*test/fake/d\.jpg, train/fake/b\.jpg"):
        load(tmp_path)


def test_manifest_is_found_in_the_only_subdirectory(tmp_path):
    make_files(tmp_path / "inner", ["real/a.jpg"])
    (tmp_path / "inner" / "Manifest.csv").write_text("path,label\nreal/a.jpg,attack\n")
    assert load(tmp_path)["label"].tolist() == ["attack"]


def test_invalid_dataset_paths_are_rejected(tmp_path):
    with pytest.raises(FasbookError, match="does not exist.*absent"):
        load(tmp_path / "absent")
    with pytest.raises(FasbookError, match="holds no images or videos"):
        load(make_files(tmp_path, ["data.zip"]))
    with pytest.raises(FasbookError, match="unpack"):
        load(tmp_path / "data.zip")
    with pytest.raises(FasbookError, match="no protocol '2'. Leave it out"):
        load(make_files(tmp_path, FLAT), "2")


def test_summaries_have_counts_and_notes_have_names(tmp_path):
    paths = [
        f"{split}/{label}/ann-smith/1.jpg"
        for split in ("train", "test")
        for label in ("real", "fake")
    ]
    dataset = read_dataset(
        make_files(tmp_path / "<i>", [*paths, "test/real/bob/1.jpg", "ann-smith.jpg"])
    )
    page = dataset._repr_html_() + repr(dataset) + repr(dataset.warnings)
    assert "&lt;i&gt;" in page and "share subjects (1)" in page and "left out: 1." in page
    assert "ann-smith" not in page and str(tmp_path) not in page
    assert ["ann-smith" in note for note in dataset.notes] == [True, True]
    assert [(warning.kind, warning.affects_results) for warning in dataset.warnings] == [
        (WarningKind.UNLABELED_FILES, True),
        (WarningKind.SHARED_SUBJECTS, True),
    ]


@pytest.mark.parametrize("name", ["", "list.csv"])
def test_redacted_errors_have_no_names(tmp_path, name):
    paths = ["real/ann-smith/1.jpg", "test/fake/1.jpg", "list.csv"]
    make_files(tmp_path, paths, lambda _: b"path,label\na,real\nb,ann-smith")
    with pytest.raises(FasbookError, match="ann-smith"):
        load(tmp_path / name)
    with pytest.raises(FasbookError, match="fasbook check") as error, redact_errors():
        load(tmp_path / name)
    assert "ann-smith" not in "".join(traceback.format_exception(error.value))


def test_no_subjects_warning_persists_in_exported_manifest(tmp_path):
    check_dataset(make_files(tmp_path / "data", FLAT), out=tmp_path / "new.csv")
    old_columns = pd.read_csv(tmp_path / "new.csv").drop(columns=["whole_frame", "subject_known"])
    old_columns.to_csv(tmp_path / "old.csv", index=False)
    for name in ("new.csv", "old.csv"):
        dataset = read_dataset(tmp_path / name)
        assert [warning.kind for warning in dataset.warnings] == [WarningKind.NO_SUBJECTS]
        assert dataset.manifest.equals(load(tmp_path / "data"))


def test_single_class_subjects_warning_persists_in_exported_manifest(tmp_path):
    paths = ["real/ann/1.jpg", "real/bob/1.jpg", "fake/cy/1.jpg", "fake/di/1.jpg"]
    check_dataset(make_files(tmp_path / "data", paths), out=tmp_path / "list.csv")
    for name in ("data", "list.csv"):
        kinds = [warning.kind for warning in read_dataset(tmp_path / name).warnings]
        assert WarningKind.SINGLE_CLASS_SUBJECTS in kinds


def test_edited_subjects_are_known(tmp_path):
    make_files(tmp_path, ["a.jpg", "b.jpg", "c.jpg"])
    path = tmp_path / "list.csv"
    path.write_text("path,label,video\na.jpg,real,x\nb.jpg,fake,y\nc.jpg,fake,\n")
    manifest = load(path)
    manifest.loc[0, "subject"] = "ann"
    manifest.to_csv(path, index=False)
    assert load(path)["subject_known"].tolist() == [True, False, False]


def test_non_utf8_names_round_trip_through_exported_manifest(tmp_path, capsys):
    names = [os.fsdecode(name) for name in (b"real/Jos\xe9/\xff.jpg", b"real/Jos\xe8/\xfe.jpg")]
    make_files(tmp_path / "data", [*names, *(name.replace("real", "fake") for name in names)])
    check_dataset(tmp_path / "data", out=tmp_path / "list.csv")
    assert "Layout: {label}/{subject}" in capsys.readouterr().out
    manifest = load(tmp_path / "list.csv")
    assert manifest["path"].tolist() == load(tmp_path / "data")["path"].tolist()
    assert manifest["path"].map(os.path.isfile).tolist() == [True] * 4
    assert manifest["subject"].nunique() == 2


def test_importing_the_package_loads_no_library():
    code = "import sys, fasbook.data; sys.exit('pandas' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
