"""The readers against the listings of the real datasets."""

import csv
import shutil
from pathlib import Path

import pytest

from fasbook.data import load, read_dataset
from tests.data.fake_benchmarks import make_files

PROTOCOLS = {
    "replay-attack": 7,
    "casia-fasd": 1,
    "msu-mfsd": 1,
    "oulu-npu": 15,
    "siw": 7,
    "rose-youtu": 1,
}


@pytest.fixture(scope="module")
def lists(shared_directory):
    return shared_directory / "reference" / "lists"


@pytest.fixture(scope="module")
def trees(lists, tmp_path_factory):
    """For each benchmark, a tree of empty files and the rows of its listing."""
    trees = {}
    for name in PROTOCOLS:
        rows = list(csv.DictReader((lists / name / "files.csv").read_text().splitlines()))
        trees[name] = make_files(tmp_path_factory.mktemp(name), [row["path"] for row in rows]), rows
    return trees


@pytest.mark.parametrize("name", PROTOCOLS)
def test_every_file_is_read_as_listed(trees, name):
    root, rows = trees[name]
    expected = {
        str(root / row["path"]): (
            row["split"].replace("devel", "dev"),
            "bona_fide" if row["species"] == "live" else "attack",
            row["subject"],
            row["species"],
        )
        for row in rows
        if row["split"] != "enroll"
    }
    dataset = read_dataset(root)
    actual = {
        r.path: (r.split, r.label, r.subject, r.species) for r in dataset.manifest.itertuples()
    }
    assert actual == expected
    assert (dataset.name, dataset.root, dataset.notes) == (name, root, ())
    assert len(dataset.protocols) == PROTOCOLS[name]


@pytest.mark.parametrize("fold", ["1", "2", *(f"{p}.{i}" for p in (3, 4) for i in range(1, 7))])
def test_oulu_npu_folds_are_the_official_lists(trees, lists, fold):
    dataset = read_dataset(trees["oulu-npu"][0], fold)
    protocol, _, phone = fold.partition(".")
    for split, rows in dataset.manifest.groupby("split"):
        name = f"Protocol_{protocol}/{split.title()}{phone and '_'}{phone}.txt"
        lines = (lists / "oulu-npu" / "Protocols" / name).read_text().split()
        codes = {"live": "+1", "print": "-1", "replay": "-2" if split == "test" else "-1"}
        actual = [f"{codes[row.attack_type]},{Path(row.path).stem}" for row in rows.itertuples()]
        assert sorted(actual) == sorted(lines)
    assert dataset.notes == ()


@pytest.mark.parametrize(
    ("protocol", "train", "test"),
    [
        ("1", 1703, 1462),
        ("2.1", 1004, 300),
        ("2.2", 1004, 300),
        ("2.3", 1005, 298),
        ("2.4", 1079, 250),
        ("3.1", 339, 1148),
        ("3.2", 1364, 314),
    ],
)
def test_siw_folds_have_the_official_counts(trees, protocol, train, test):
    dataset = read_dataset(trees["siw"][0], protocol)
    assert dataset.counts().to_numpy().tolist() == [[714, train, 90], [599, test, 75]]
    assert dataset.notes == ()


def test_nuaa_is_split_identically_with_and_without_its_lists(lists, tmp_path):
    expected = {
        str(tmp_path / f"{kind.title()}Raw" / line): (split, label)
        for kind, label in (("client", "bona_fide"), ("imposter", "attack"))
        for split in ("train", "test")
        for line in (lists / "nuaa" / f"{kind}_{split}_raw.txt").read_text().split()
    }
    by_session = load(make_files(tmp_path, expected))
    shutil.copytree(lists / "nuaa", tmp_path, dirs_exist_ok=True, copy_function=shutil.copyfile)
    dataset = read_dataset(tmp_path)
    assert dataset.manifest.equals(by_session)
    assert {row.path: (row.split, row.label) for row in by_session.itertuples()} == expected
    assert not any("official" in note for note in dataset.notes)


def test_subset_of_nuaa_is_read_with_a_warning(shared_directory):
    dataset = read_dataset(shared_directory / "data" / "nuaa")
    assert dataset.counts().to_numpy().tolist() == [[436, 437, 9], [138, 355, 9]]
    assert "436 and 437 instead of 1,743 and 1,748" in dataset.notes[0]
    assert "share subjects" in dataset.notes[1]
