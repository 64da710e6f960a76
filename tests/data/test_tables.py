import csv
import random
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from fasbook._utils.validation import FasbookError
from fasbook.data.tables import read_scores, read_table, write_csv

CLEAN = "label,score,subject\nbona_fide,0.75,007\nattack,-0.5,NA\n"


@pytest.fixture
def parse_scores(tmp_path):
    def parse_text(text, **options):
        (tmp_path / "scores.csv").write_bytes(text if isinstance(text, bytes) else text.encode())
        return read_scores(tmp_path / "scores.csv", **options)

    return parse_text


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", ";").replace(".", ","),
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        "Scores, by label\n\n" + CLEAN.replace("\n", ",,\n,,,,\n"),
        "sep=;\n" + CLEAN.replace(",", ";"),
        ' Subject ID , SCORE ,Label\n007 , "0,75", Real \nNA,\u22125E-1,SPOOF',
        CLEAN.replace("\nattack", "\nlabel,score,subject\nattack"),
    ],
)
def test_score_file_variants_are_equivalent(parse_scores, text):
    assert parse_scores(text).to_dict("list") == {
        "label": ["bona_fide", "attack"],
        "score": [0.75, -0.5],
        "subject": ["007", "NA"],
    }


def test_numeric_labels_require_bona_fide(parse_scores):
    text = "label,score\n1.0,3\n0,2\n-1,1\n"
    with pytest.raises(FasbookError, match="which is bona fide.*--bona-fide"):
        parse_scores(text)
    assert parse_scores(text, bona_fide="1")["label"].tolist() == ["bona_fide", "attack", "attack"]
    assert parse_scores(text, bona_fide="0")["label"].tolist() == ["attack", "bona_fide", "attack"]
    with pytest.raises(FasbookError, match="no row has the label '2'"):
        parse_scores(text, bona_fide="2")


def test_totals_row_is_rejected(parse_scores):
    with pytest.raises(FasbookError, match="line 4: the label 'Total' names no class"):
        parse_scores("label,score\n1,3\n0,2\nTotal,5\n", bona_fide="1")


def test_name_spellings_are_canonicalized(parse_scores):
    actual = parse_scores(
        "label,score,subject,species\nfake,1,ZO\u00cb,Print\nfake,2,Zoe\u0308,print\nfake,3,Zoe\u0308,print"
    )
    assert actual["subject"].tolist() == ["Zo\u00eb"] * 3
    assert actual["species"].tolist() == ["print"] * 3


def test_species_is_parsed_from_label(parse_scores):
    actual = parse_scores(
        "label,score\nBona Fide,3\nPrint,2\nreplay attack,1\nfake,0\nnot live,0\n"
    )
    assert actual["species"].tolist() == ["live", "print", "replay", "attack", "attack"]


@pytest.mark.parametrize(
    "cell",
    [
        *("spoof=none", "spoof negative", "attack absent", "mask off", "spoof unlikely"),
        *("live=F", "live=n", "is_live 0", "live 0", "live failed"),
    ],
)
def test_labels_with_unknown_words_are_rejected(parse_scores, cell):
    with pytest.raises(FasbookError, match=f"line 4: the label '{cell}'"):
        parse_scores(f"label,score\nlive,1\nfake,0\n{cell},1\n")


def test_bona_fide_labels_with_unknown_words_do_not_default_to_attack(parse_scores):
    text = "label,score\nlive,1\nspoof_ipad,0\nprint2,0\n3D mask,0\n"
    assert parse_scores(text)["label"].tolist() == ["bona_fide", *["attack"] * 3]
    assert len(parse_scores(text + "print_glossy,0\n", bona_fide="live")) == 5
    with pytest.raises(FasbookError, match="'live_indoor'"):
        parse_scores(text + "live_indoor,1\n", bona_fide="live")


@pytest.mark.parametrize("column", ["status", "decision"])
def test_unscored_files_have_a_status(parse_scores, column):
    actual = parse_scores(
        f"score,{column},label\n,no_face,live\n0.5,attack,live\n,unreadable,fake\n"
    )
    np.testing.assert_array_equal(actual["score"], [np.nan, 0.5, np.nan])
    assert actual["status"].tolist() == ["no_face", "ok", "unreadable"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("Title\nlabel,score\n\nlive,\n", "line 4: the score is missing"),
        ("label,score\nlive,nan\n", "line 2: the score is missing"),
        ("label,score\nlive,1e999\n", "line 2: the score '1e999'"),
        ("label;score\nlive;0.5\nfake;1,234\n", "line 3: the score '1,234'"),
        ("label,score\nlive,0,5\n", "line 2: the row has more cells"),
        ("label,score,\nlive,0,5\n", "line 2: the row has more cells"),
        ("label,score\n,1\n", "line 2: the label is empty"),
        ("label,score\nlive,1\nfaek,0\n", "line 3: the label.*'faek'"),
        ("label,score,Score\nlive,1,2\n", "two columns are called 'score'"),
        ('label,score,note\nlive,1,"oops\nfake,0,\n', "line 2.*quote"),
        ("label,value\nlive,1\n", "no score column: line 1 holds 'label', 'value'"),
        ("label,score\n", "no rows"),
        ("\n", "is empty"),
        (bytes(range(256)), "CSV UTF-8"),
        ("label,score\nspoof,1\nspoof free,2\n", "'spoof free'"),
        ("label,score\nlive=true,1\nlive=false,2\n", "ambiguous"),
        ("is_live,score\n1,1\n2,0\n", "line 3.*not true, false"),
        ("0.5 0.25 live\n0.1 0.75 fake\n", "Start it with a header"),
    ],
)
def test_invalid_rows_are_reported(parse_scores, text, message):
    with pytest.raises(FasbookError, match=message):
        parse_scores(text)


def test_missing_file_is_reported(tmp_path):
    with pytest.raises(FasbookError, match="Cannot read .*absent.csv"):
        read_scores(tmp_path / "absent.csv")


def test_written_text_escapes_formulas_and_round_trips(tmp_path):
    rng = random.Random(0)
    texts = ["=1+1", "'=x", "-1", "@a", "+b", "'quoted'"]
    texts += ["".join(rng.choices("='+-@\",;\té\n", k=rng.randint(1, 5))) + "x" for _ in range(300)]
    texts = [text.strip() for text in texts]
    file = tmp_path / "out" / "table.csv"
    write_csv(pd.DataFrame({"name": texts, "file": Path("=a.jpg"), "value": -1.5}), file)

    with file.open(encoding="utf-8", newline="") as stream:
        rows = list(csv.DictReader(stream))
    assert not any(row["name"].startswith(("=", "+", "-", "@")) for row in rows)
    assert {(row["file"], row["value"]) for row in rows} == {("'=a.jpg", "-1.5")}
    assert read_table(file, {"name": ["name"]}, ["name"]).get_text("name").tolist() == texts
    assert list(file.parent.iterdir()) == [file]


@pytest.mark.parametrize(
    ("text", "options"),
    [
        ("0.75 live\n-0.5 print\n", {}),
        ("a.jpg;0,75;real\nb.jpg;-0,5;fake\n", {}),
        ("1 0.75\n-1 -0.5\n", {"bona_fide": "1"}),
        ("7 7 real/a 0.75\n7 attack/print attack/b -0.5\n", {}),
        ("7 m 7 a 0.75\n7 m attack b -0.5\n", {}),
        (
            "claimed_id,test_label,is_bonafide,attack_type,score\n7,a,True,,0.75\n7,b,False,x,-0.5",
            {},
        ),
        ("label score\nlive -0.75\nfake 0.5\n", {"reverse": True}),
    ],
)
def test_third_party_score_files_are_parsed(parse_scores, text, options):
    actual = parse_scores(text, **options)[["label", "score"]].to_dict("list")
    assert actual == {"label": ["bona_fide", "attack"], "score": [0.75, -0.5]}
