from pathlib import Path

import pandas as pd
import pytest

from fasbook._utils.validation import FasbookError
from fasbook.book.study import Study
from fasbook.experiments.run_directory import RESULT_COLUMNS, RunDirectory


def make_rows(chapter, dataset):
    row = [chapter, dataset, "default", "lbp-rf", "", "eer", 1, 0, 2]
    return pd.DataFrame([row], columns=RESULT_COLUMNS)


def commit_chapter(run, chapter, dataset):
    with run.lock() as staging:
        output = RunDirectory(staging / chapter)
        output.start_chapter(chapter, dataset)
        output.append_results(make_rows(chapter, dataset))
        output.write_scores(chapter, dataset, pd.DataFrame({"score": [0.5]}))
        run.commit({"identity": dataset}, {chapter: (output.path, {"status": "done"})})


def test_commit_replaces_only_its_chapter_within_one_identity(tmp_path):
    run = RunDirectory(tmp_path)
    for chapter in ("02_b", "01_a", "02_b"):
        commit_chapter(run, chapter, "first")
    assert run.read_results()["chapter"].tolist() == ["01_a", "02_b"]
    assert len(list(tmp_path.glob("scores/*/*.csv"))) == 2


def test_new_identity_deletes_earlier_rows_and_files_but_not_user_files(tmp_path):
    run = RunDirectory(tmp_path)
    commit_chapter(run, "01_a", "first")
    (tmp_path / "scores" / "01_a" / "notes.txt").write_text("mine")
    commit_chapter(run, "02_b", "second")
    assert run.read_results()["dataset"].tolist() == ["second"]
    assert [path.name for path in tmp_path.glob("scores/01_a/*")] == ["notes.txt"]


@pytest.mark.parametrize("completed_move_count", range(3))
def test_interrupted_commit_is_completed_by_the_next_lock(
    tmp_path, monkeypatch, completed_move_count
):
    run, moves, replace = RunDirectory(tmp_path), [], Path.replace
    commit_chapter(run, "01_a", "first")

    def replace_until_interrupt(path, target):
        if ".commit" in path.parts:
            if len(moves) == completed_move_count:
                raise KeyboardInterrupt
            moves.append(path)
        return replace(path, target)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Path, "replace", replace_until_interrupt)
        commit_chapter(run, "01_a", "second")
    with run.lock():
        assert run.read_metadata()["identity"] == "second"
        assert run.read_results()["dataset"].tolist() == ["second"]
        assert [path.name[:6] for path in tmp_path.glob("scores/*/*")] == ["second"]


def test_chapter_cannot_write_directly_into_a_managed_run(tmp_path):
    run = RunDirectory(tmp_path)
    commit_chapter(run, "01_a", "first")
    with pytest.raises(FasbookError, match="written by `fasbook run`"):
        run.start_chapter("01_a", "first")
    assert len(run.read_results()) == 1


def test_formula_like_dataset_name_is_preserved_by_rewrites(tmp_path):
    run = RunDirectory(tmp_path)
    for chapter in "ab":
        run.write_results(chapter, make_rows(chapter, "=1+1"))
    assert run.read_results()["dataset"].tolist() == ["=1+1"] * 2
    assert (tmp_path / "results.csv").read_text().count(",'=1+1,") == 2


def test_chapters_with_other_data_or_settings_cannot_share_a_directory(sample, tmp_path):
    parameters = {"data": sample.root, "preset": "smoke", "out": tmp_path / "run"}
    Study.open("01_a", parameters, seed=1)
    for chapter in ("01_a", "02_b"):  # a directory's only chapter may change its settings
        Study.open(chapter, parameters)
        RunDirectory(tmp_path / "run").append_results(make_rows(chapter, "first"))
    sample.manifest.iloc[1:].to_csv(tmp_path / "other.csv", index=False)
    for changes in ({"seed": 1}, {"data": tmp_path / "other.csv"}):
        with pytest.raises(FasbookError, match="holds 01_a from other data or settings"):
            Study.open("02_b", parameters | changes)
    assert len(RunDirectory(tmp_path / "run").read_results()) == 2
