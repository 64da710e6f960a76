"""Matching measured results to published figures. Expected values are the papers' printed ones."""

import pandas as pd
import pytest

from fasbook.book import Paragraph, compare_with_published, list_published_methods, load_published
from fasbook.book.source import get_installed_book_directory
from fasbook.data.benchmarks import BENCHMARKS


def make_results(dataset, protocol, method, condition="", **values):
    rows = pd.DataFrame({"metric": list(values), "value": list(values.values())})
    return rows.assign(dataset=dataset, protocol=protocol, method=method, condition=condition)


def get_cells(*args, **options):
    return compare_with_published(*args, **options).iloc[:, :2].to_numpy().tolist()


def test_every_published_protocol_has_a_reader():
    available = {(b.name, protocol.split(".")[0]) for b in BENCHMARKS for protocol in b.protocols}
    rows = load_published().query("table != 5")
    assert len(rows) > 200
    assert set(zip(rows["dataset"], rows["protocol"], strict=True)) <= available


def test_only_grandtest_matches_replay_attack_figures():
    results = make_results("replay-attack", "grandtest", "quality-rf", hter=6)
    assert get_cells(results, "fass", 2) == [["6.0", "4.3"]]
    assert isinstance(compare_with_published(results.assign(protocol="print")), Paragraph)


def test_partial_protocols_are_labeled():
    results = make_results("msu-ussa", "1.3", "deep-forest", "color=hsv", eer=3)
    assert get_cells(results, "deep-forest", 2) == [["3.0 (fold 1.3 only)", "2.14"]]
    means = results.assign(protocol="1", std=1, fold_count=4, is_complete=False)
    assert get_cells(means, "deep-forest", 2) == [["3.0 ± 1.0 (4 of the folds only)", "2.14"]]


def test_fass_figures_match_pooled_rates():
    rates = {"apcer": 9, "apcer_pooled": 5, "bpcer": 1, "acer": 5, "hter": 3}
    results = make_results("oulu-npu", "1", "fass-rf", **rates)
    assert get_cells(results, "fass", 3) == [["5.0", "0.3"], ["1.0", "0.5"], ["3.0", "0.6"]]


def test_quoted_baselines_keep_their_metrics():
    results = make_results("oulu-npu", "1", "lbp-rf", acer=5)
    table = compare_with_published(results, "fass", 3, baselines=True)
    rows = table.xs("GRADIANT", level="method").droplevel(["source", "dataset", "protocol"])
    expected = {"APCER, worst species": "1.3", "BPCER": "12.5", "ACER": "6.9"}
    assert rows["published (%)"].to_dict() == expected


def test_scanning_matches_without_a_color():
    results = make_results("casia-fasd", "default", "gsm-forest", eer=20)
    assert get_cells(results, "deep-forest", 2) == [["20.0", "14.5"]]


def test_epsilon_is_converted_to_gray_levels():
    assert set(load_published("deep-forest", 1)["epsilon"].dropna()) == {26, 64, 128}


@pytest.mark.parametrize("dataset_name", ["casia-fasd", "replay-attack", "msu-ussa"])
def test_published_methods_include_hsv_cdcn_and_s_adapter(dataset_name):
    methods = list_published_methods(dataset_name)
    for expected in ("deep-forest", {"color": "hsv"}), ("cdcn", {}), ("vit-s-adapter", {}):
        assert expected in methods


def test_figures_are_read_from_active_book_copy(tmp_path, monkeypatch):
    for name in ("notebooks", "data"):
        (tmp_path / name).mkdir()
    installed = get_installed_book_directory()
    (tmp_path / "myst.yml").write_bytes((installed / "myst.yml").read_bytes())
    text = (installed / "data/published.csv").read_text(encoding="utf-8")
    row = "mine,1,nuaa,default,Mine,lbp-rf,color=hsv,eer,1.25,,\n"
    (tmp_path / "data/published.csv").write_text(text + row, encoding="utf-8")
    monkeypatch.chdir(tmp_path)
    results = make_results("nuaa", "default", "lbp-rf", "color=hsv", eer=2)
    assert get_cells(results) == [["2.0", "1.25"]]
