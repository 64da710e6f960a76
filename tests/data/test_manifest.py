import unicodedata

import pandas as pd
import pytest

from fasbook._utils.validation import FasbookError
from fasbook.data import load, read_dataset
from fasbook.data.manifest import MAX_MANIFEST_ROWS
from fasbook.data.tables import write_csv
from tests.data.fake_benchmarks import build_benchmark, make_files

FILES = ["a/José 1.jpg", "a/2.jpg", "b/3.jpg", "b/4.jpg"]
CLEAN = """path,label,subject,species,split
a/José 1.jpg,bona_fide,007,,train
a/2.jpg,attack,007,print,train
b/3.jpg,bona_fide,NA,live,test
b/4.jpg,attack,NA,,test
"""


@pytest.fixture
def read_manifest_text(tmp_path):
    make_files(tmp_path, FILES, str.encode)

    def read_manifest_text(text, **options):
        (tmp_path / "list.csv").write_text(text, encoding="utf-8")
        return read_dataset(tmp_path / "list.csv", **options)

    return read_manifest_text


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        CLEAN.replace("/", "\\").replace(",", ";"),
        unicodedata.normalize("NFD", CLEAN),
        CLEAN.replace("path,label", "File name,Class").replace("train", "Training"),
        CLEAN.replace("b/", "./a/../b/").replace("bona_fide", "GENUINE"),
        CLEAN.replace("attack,007,print", "Print,007,"),
    ],
)
def test_manifest_variants_are_equivalent(read_manifest_text, tmp_path, text):
    dataset = read_manifest_text(text)
    assert dataset.manifest.iloc[:, :6].to_numpy().tolist() == [
        [str(tmp_path / "a/2.jpg"), "attack", "007", "print", "train", "print"],
        [str(tmp_path / "a/José 1.jpg"), "bona_fide", "007", "live", "train", "live"],
        [str(tmp_path / "b/3.jpg"), "bona_fide", "NA", "live", "test", "live"],
        [str(tmp_path / "b/4.jpg"), "attack", "NA", "attack", "test", "attack"],
    ]
    assert (dataset.name, dataset.benchmark, dataset.notes) == ("list", False, ())


def test_numeric_labels_require_bona_fide(read_manifest_text):
    numbered = CLEAN.replace("bona_fide", "0").replace("attack", "1")
    with pytest.raises(FasbookError, match="'0', '1' are ambiguous: which is bona fide"):
        read_manifest_text(numbered)
    assert read_manifest_text(numbered, bona_fide="0").manifest.equals(
        read_manifest_text(CLEAN).manifest
    )


def test_manifest_round_trips(read_manifest_text, tmp_path):
    build_benchmark("siw", tmp_path / "siw")
    box_manifest_text = "path,label,subject,left,top,right,bottom\n"
    box_manifest_text += "a/2.jpg,real,=cmd(),-1.5,2,30,40\nb/3.jpg,fake,-1\n"
    for manifest in (load(tmp_path / "siw"), read_manifest_text(box_manifest_text).manifest):
        write_csv(manifest, tmp_path / "elsewhere" / "manifest.csv")
        assert load(tmp_path / "elsewhere").equals(manifest)
    assert manifest.loc[0, ["subject", "left", "bottom"]].tolist() == ["=cmd()", -1.5, 40]


def test_missing_and_repeated_files_give_warnings(read_manifest_text, tmp_path):
    dataset = read_manifest_text(CLEAN + "b/gone.jpg,attack,NA,,test\nb/4.jpg,attack,NA,,test\n")
    assert len(dataset.manifest) == 5
    assert [warning.details for warning in dataset.warnings] == [("b/4.jpg",), ("b/gone.jpg",)]


def test_video_column_groups_frames(read_manifest_text):
    rows = [f"{file},{label},{file[0]}" for file, label in zip(FILES, ["real"] * 4, strict=True)]
    subjects = read_manifest_text("\n".join(["path,label,video", *rows])).manifest["subject"]
    assert subjects.tolist() == [f"video/{name}" for name in "aabb"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (CLEAN.replace(".jpg", ""), "4 of the 4 listed files do not exist.*relative to"),
        (CLEAN + "a/2.jpg,attack,NA,,test\n", r"same file is in two splits.*2\.jpg"),
        (CLEAN + "a/2.jpg,live,007,,train\n", "line 6: the file is listed as both"),
        (CLEAN.replace("live,test", "live,"), "line 4: the split is not train"),
        (CLEAN.replace("b/3.jpg", ""), "line 4: the path is empty"),
        ("path,label,left,top,right,bottom\na/2.jpg,real,50,50,20,20\n", "line 2: a face box"),
        ("path,label,frame_limit\na/2.jpg,real,-1\n", "line 2: frame_limit"),
    ],
)
def test_invalid_rows_are_reported(read_manifest_text, text, message):
    with pytest.raises(FasbookError, match=message):
        read_manifest_text(text)


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16", "utf-32", "xlsx"])
def test_other_encodings_and_workbooks_are_read(read_manifest_text, tmp_path, encoding):
    path = tmp_path / f"list.{encoding}"
    if encoding == "xlsx":
        rows = [["Title"], *(line.split(",") for line in CLEAN.splitlines())]
        pd.DataFrame(map(pd.Series, rows)).to_excel(path, header=False, index=False)
    else:
        path.write_text(CLEAN, encoding=encoding)
    assert load(path).equals(read_manifest_text(CLEAN).manifest)


@pytest.mark.parametrize(
    ("header", "row", "labels", "bona_fide"),
    [
        ("", "{} {}", ("real", "spoof"), None),
        ("", "{}\t{}", ("0", "1"), "0"),
        ("", "{1},{0}", ("+1", "-1"), "1"),
        ("fname,label\n", "{},{}", ("live", "fake"), None),
        ("name,is_bonafide\n", "{},{}", ("True", "False"), None),
        ("name,is_spoof\n", "{},{}", ("0", "1"), None),
    ],
)
def test_missing_and_alternative_headers_are_parsed(
    read_manifest_text, header, row, labels, bona_fide
):
    text = header + "\n".join(row.format(file, labels[n % 2]) for n, file in enumerate(FILES))
    manifest = read_manifest_text(text, bona_fide=bona_fide).manifest
    assert manifest[["path", "label"]].equals(read_manifest_text(CLEAN).manifest[["path", "label"]])


def test_row_limit_is_enforced_before_parsing(read_manifest_text, monkeypatch):
    monkeypatch.delattr("fasbook.data.tables.charset_normalizer")
    with pytest.raises(FasbookError, match="over the limit of 1,000,000 rows"):
        read_manifest_text("path,label\n" + "a,real\n" * (MAX_MANIFEST_ROWS + 1))
