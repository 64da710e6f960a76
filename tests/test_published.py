import re
from pathlib import Path

import pandas as pd
import pytest

FIGURES = {
    ("fass", 2): 11,
    ("fass", 3): 120,
    ("fass", 4): 51,
    ("fass", 5): 24,
    ("deep-forest", 1): 36,
    ("deep-forest", 2): 12,
    ("deep-forest", 3): 36,
    ("deep-forest", 4): 13,
    ("deep-forest", 5): 10,
    ("deep-forest", 6): 32,
}
KEY = ["paper", "table", "dataset", "protocol", "name", "method", "condition", "metric"]


@pytest.fixture(scope="module")
def published():
    path = Path(__file__).parents[1] / "data" / "published.csv"
    return pd.read_csv(path, dtype=str, keep_default_na=False).astype({"table": int})


def test_table_has_expected_columns_and_row_counts(published):
    assert list(published.columns) == [*KEY, "value", "std", "note"]
    assert published.groupby(["paper", "table"]).size().to_dict() == FIGURES
    assert not published.duplicated(KEY).any()
    implemented = published.loc[published["method"] != "", KEY]
    assert not implemented.drop(columns="name").duplicated().any()


def test_column_values_match_allowed_patterns(published):
    dataset = "(replay-attack|casia-fasd|msu-mfsd|oulu-npu|siw|rose-youtu|msu-ussa)"
    patterns = {
        "dataset": f"{dataset}(>{dataset})?|",
        "protocol": "default|[1-4]",
        "name": r"[^\[\]]+",
        "metric": "eer|hter|apcer|bpcer|acer|milliseconds",
        "condition": r"(color=(rgb|hsv|ycbcr) ?)?(trees=\d+ ?)?"
        r"(attack=fgsm epsilon=0\.\d+)?(device=[cg]pu)?",
        "value": r"\d+(\.\d+)?",
        "std": r"\d+\.\d+|",
    }
    for column, pattern in patterns.items():
        assert published[column].str.fullmatch(pattern).all(), column
    assert (published["dataset"] == "").equals(published["metric"] == "milliseconds")


@pytest.mark.parametrize(
    "row",
    [
        "fass,2,casia-fasd,default,FASS with RF,quality-rf,,eer,7.02,",
        "fass,3,oulu-npu,4,FASS with SVM,fass-svm,,bpcer,6.4,5.7",
        "fass,4,siw,3,STASN,,,acer,12.10,1.50",
        "fass,5,casia-fasd>replay-attack,default,FASS with RF,fass-rf,,hter,9.1,",
        "deep-forest,1,replay-attack,default,VGG-16,vgg16,attack=fgsm epsilon=0.25,eer,35.45,",
        "deep-forest,2,msu-ussa,default,GSM (RGB),gsm-forest,color=rgb,eer,4.84,",
        "deep-forest,3,rose-youtu,default,RF (HSV),lbp-rf,color=hsv,eer,15.7,",
        "deep-forest,4,msu-ussa,default,CDCN,cdcn,,hter,0.23,0.15",
        "deep-forest,5,,default,ViT-B16,vit-b16,device=gpu,milliseconds,57.1,",
        "deep-forest,6,casia-fasd,default,proposed (HSV),deep-forest,color=hsv trees=128,eer,8.59,",
    ],
)
def test_table_contains_expected_row(published, row):
    assert row.split(",") in published.drop(columns="note").astype(str).to_numpy().tolist()


def test_acer_inconsistent_with_apcer_and_bpcer_has_note(published):
    key = ["dataset", "protocol", "name"]
    rates = published.pivot_table("value", key, "metric", aggfunc="first").astype(float)
    acer = published[published["metric"] == "acer"].set_index(key)
    gap = ((rates["apcer"] + rates["bpcer"]) / 2 - rates["acer"]).abs().reindex(acer.index)
    assert (gap > 0.101).equals(acer["note"] != "")


@pytest.mark.parametrize(("paper", "table"), FIGURES)
def test_every_value_matches_source_table(published, shared_directory, paper, table):
    text = (shared_directory / "papers" / f"{paper}.txt").read_text(encoding="utf-8")
    body = re.search(rf"^Table\s{table}\.\s.*\n\n.*\n((?:.+\n)+)", text, re.MULTILINE)[1]
    # Each line's first cell names it. The only other whole numbers are years and 0.
    cells = [cell for line in body.splitlines() for cell in line.split("\t")[1:]]
    source_values = re.findall(r"\d+\.\d+|^0$", "\n".join(cells), re.MULTILINE)
    rows = published[(published["paper"] == paper) & (published["table"] == table)]
    assert [number for number in rows[["value", "std"]].to_numpy().flat if number] == source_values
