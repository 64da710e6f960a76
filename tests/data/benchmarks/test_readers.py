"""The readers against trees generated from the naming rules."""

from pathlib import Path

import pytest

from fasbook._utils.validation import FasbookError
from fasbook.data import WarningKind, load, read_dataset
from fasbook.data.splits import hold_out_dev_split
from tests.data.fake_benchmarks import RULES, build_benchmark, list_entries, make_files


def get_attack_species(manifest, split):
    return set(manifest.query("split == @split and label == 'attack'")["species"])


@pytest.mark.parametrize("name", RULES)
def test_partial_copy_in_wrapper_directories_is_read_under_every_protocol(name, tmp_path):
    root = tmp_path / "download (1)" / "données"
    entries = build_benchmark(name, root)
    unrelated = ["Thumbs.db", "readme.txt", f"__MACOSX/{entries[0].path}", "._1.avi"]
    make_files(root, unrelated)
    before = sorted(tmp_path.rglob("*"))

    dataset = read_dataset(tmp_path)
    actual = {
        row.path: (row.split, row.subject, row.species) for row in dataset.manifest.itertuples()
    }
    assert actual == {str(root / e.path): (e.split, str(e.subject), e.species) for e in entries}
    assert (dataset.name, dataset.benchmark) == (name, True)
    assert dataset.whole_frame == (name in ("replay-attack", "msu-ussa"))
    assert "official" in dataset.notes[0]
    assert not any(str(tmp_path) in note for note in dataset.notes)
    for protocol in dataset.protocols:
        manifest = hold_out_dev_split(load(tmp_path, protocol), seed=0)
        assert manifest.groupby("split")["label"].nunique().tolist() == [2, 2, 2]
    assert sorted(tmp_path.rglob("*")) == before


@pytest.mark.parametrize(
    "name", ["replay-attack", "casia-fasd", "msu-mfsd", "oulu-npu", "msu-ussa"]
)
def test_full_copy_has_the_official_counts(name, tmp_path):
    build_benchmark(name, tmp_path, subjects=None)
    protocols = read_dataset(tmp_path).protocols
    # The later folds of OULU-NPU and USSA repeat the first.
    for protocol in (p for p in protocols if "." not in p or p.endswith(".1")):
        assert read_dataset(tmp_path, protocol).notes == ()


@pytest.mark.parametrize(
    ("name", "protocol", "train", "test"),
    [
        ("replay-attack", "print", "print", "print"),
        ("replay-attack", "Video", "mobile_video highdef_video", "mobile_video highdef_video"),
        ("oulu-npu", 2, "print1 display1", "print2 display2"),
        ("siw", 2.3, "replay1 replay2 replay4", "replay3"),
        ("siw", "3.1", "print1 print2", "replay1 replay2 replay3 replay4"),
        ("siw", "3.2", "replay1 replay2 replay3 replay4", "print1 print2"),
    ],
)
def test_protocols_select_attack_species(name, protocol, train, test, tmp_path):
    build_benchmark(name, tmp_path, subjects=1)
    manifest = load(tmp_path, protocol)
    assert get_attack_species(manifest, "train") == set(train.split())
    assert get_attack_species(manifest, "test") == set(test.split())


def test_oulu_npu_protocol_4_tests_on_one_unseen_phone_and_session(tmp_path):
    build_benchmark("oulu-npu", tmp_path, subjects=1)
    manifest = load(tmp_path, "4.5")
    test = manifest.query("split == 'test'")
    assert [Path(path).stem for path in test["path"]] == ["5_3_36_1", "5_3_36_3", "5_3_36_5"]
    assert test["attack_type"].tolist() == ["live", "print", "replay"]
    assert manifest.query("split != 'test' and (camera == '5' or recording == '3')").empty


def test_siw_protocol_1_trains_on_the_first_60_frames(tmp_path):
    build_benchmark("siw", tmp_path, subjects=1)
    limits = load(tmp_path, "1").groupby("split")["frame_limit"].agg(set)
    assert limits.to_dict() == {"train": {60}, "test": {0}}
    assert not load(tmp_path, "2.1")["frame_limit"].any()


@pytest.mark.parametrize(
    ("name", "old", "new"),
    [
        ("replay-attack", "train/", "replayattack-train/"),
        ("oulu-npu", "Train_files/", "Train_files/Train_files/"),
        ("oulu-npu", "Dev_files/", "Dev_files/Dev_files/"),
        ("rose-youtu", "13/", "test/_13/"),
        ("siw", ".mov", ".m.mov"),
        ("siw", ".mov", ".MP4"),
        ("casia-fasd", "test_release/", "test_release/test_release/"),
    ],
)
def test_known_layout_variants_are_equivalent(name, old, new, tmp_path):
    entries = {entry.path.replace(old, new): entry for entry in list_entries(name, subjects=1)}
    manifest = load(make_files(tmp_path, entries))
    actual = {row.path: (row.split, row.species) for row in manifest.itertuples()}
    assert actual == {str(tmp_path / path): (e.split, e.species) for path, e in entries.items()}


def test_replay_attack_omits_enrollment_and_reports_unmatched_files(tmp_path):
    entries = build_benchmark("replay-attack", tmp_path, subjects=1)
    make_files(tmp_path, ["enroll/train/client001_session01_webcam_enroll_adverse.mov", "demo.mov"])
    dataset = read_dataset(tmp_path)
    assert len(dataset.manifest) == len(entries)
    assert dataset.warnings[1].details == ("demo.mov",)


def test_msu_mfsd_follows_its_subject_lists(tmp_path):
    build_benchmark("msu-mfsd", tmp_path, subjects=2)
    (tmp_path / "train_sub_list.txt").write_bytes(b"01\r\n02")
    (tmp_path / "test_sub_list.txt").write_bytes(b"03")
    dataset = read_dataset(tmp_path)
    subjects = dataset.manifest.groupby("split")["subject"].agg(set).to_dict()
    assert subjects == {"train": {"1", "2"}, "test": {"3"}}
    assert ["client013" in name for name in dataset.warnings[0].details] == [True] * 8


@pytest.mark.parametrize("fold_file", [None, "1\n2\n", "fold\n"])
def test_msu_ussa_tests_every_subject_once_and_reports_seeded_folds(tmp_path, fold_file):
    build_benchmark("msu-ussa", tmp_path, subjects=2)
    if fold_file:
        (tmp_path / "MSU_USSA_Public/FiveFoldSubjectID").write_text(fold_file)
    folds = [read_dataset(tmp_path, fold) for fold in "12345"]
    test_subjects = [
        sorted(set(map(int, d.manifest.query("split == 'test'")["subject"]))) for d in folds
    ]
    assert sorted(sum(test_subjects, [])) == list(range(1, 11))
    assert folds[4].protocol == "1.5"
    assert ("seeded" in folds[0].notes[0]) == bool(fold_file)
    assert fold_file or test_subjects[4] == [5, 10]  # lines pair with subjects in numeric order


def test_nuaa_follows_its_lists_and_keeps_a_missing_file(tmp_path):
    build_benchmark("nuaa", tmp_path, subjects=1)
    for kind in ("client", "imposter"):
        (tmp_path / f"{kind}_train_raw.txt").write_bytes(b"0001\\0001_00_00_01_0.jpg\r\n")
        (tmp_path / f"{kind}_test_raw.txt").write_bytes(b"0001/0001_00_00_02_0.jpg\r\n")
    (tmp_path / "ClientRaw/0001/0001_00_00_02_0.jpg").unlink()
    dataset = read_dataset(tmp_path)
    assert dataset.manifest["split"].tolist() == ["train", "test", "train", "test"]
    assert any("missing" in note and "0001_00_00_02_0.jpg" in note for note in dataset.notes)


def test_identical_files_in_a_benchmark_are_reported(tmp_path):
    build_benchmark(
        "casia-fasd", tmp_path, subjects=1, write=lambda path, entry: path.write_bytes(b"same")
    )
    assert WarningKind.DUPLICATES in {warning.kind for warning in read_dataset(tmp_path).warnings}


@pytest.mark.parametrize(
    ("protocol", "message"),
    [("5", r"no protocol '5'. Choose one of all, 1, 2, 3\.1"), ("3", r"has folds.*3\.1.*3\.6\.$")],
)
def test_unknown_protocol_error_lists_valid_protocols(tmp_path, protocol, message):
    build_benchmark("oulu-npu", tmp_path, subjects=1)
    with pytest.raises(FasbookError, match=message):
        load(tmp_path, protocol)


@pytest.mark.parametrize(
    ("second_name", "message"), [("siw", "CASIA-FASD, SiW"), ("casia-fasd", "2 copies")]
)
def test_directory_with_two_datasets_is_refused(tmp_path, second_name, message):
    build_benchmark("casia-fasd", tmp_path / "a", subjects=1)
    build_benchmark(second_name, tmp_path / "b", subjects=1)
    with pytest.raises(FasbookError, match=message):
        load(tmp_path)


def test_few_matching_files_are_not_detected_as_benchmark(tmp_path):
    custom_paths = [f"{label}/{index}.mp4" for label in ("real", "fake") for index in range(5)]
    dataset = read_dataset(make_files(tmp_path, [*custom_paths, "fake/1_1_01_2.avi"]))
    assert not dataset.benchmark
    assert len(dataset.manifest) == 11
