import json
import os
import re
import shutil
import signal
import subprocess
import sys
import tarfile
from pathlib import Path

import nbformat
import pandas as pd
import psutil
import pytest

from fasbook._utils.validation import FasbookError
from fasbook.book import compare_runs, run_book, runner, source
from fasbook.book.execute import ExecutionResult
from fasbook.book.summary import format_run_summary
from fasbook.evaluation import evaluate
from fasbook.experiments.run_directory import RESULT_COLUMNS, RunDirectory

PARAMETERS_CELL = """# %% tags=["parameters"]
data = None
out = None
seed = 0
note = ""
overrides = None

# %%
"""


@pytest.fixture
def book(tmp_path, monkeypatch):
    """A working directory that holds a book of two empty chapters."""
    monkeypatch.chdir(tmp_path)
    Path("myst.yml").write_text("project:\n  id: fasbook\n")
    Path("notebooks").mkdir()
    for name in ("01_first", "02_second"):
        Path(f"notebooks/{name}.py").write_text(PARAMETERS_CELL)
    return tmp_path


class FakeKernel:
    """Replaces chapter execution with one result row, whose value is 10 × (seed + 1)."""

    def __init__(self):
        self.calls, self.hooks = [], {}

    def __call__(self, chapter, parameters, output_directory, private_paths, canceled):
        self.calls.append((chapter.name, parameters))
        value = 10 * (parameters.get("seed", 0) + 1)
        row = [chapter.name, "synthetic-sample", "default", "my_net", "", "eer", value, 0, 100]
        output = RunDirectory(output_directory)
        output.write_results(chapter.name, pd.DataFrame([row], columns=RESULT_COLUMNS))
        (output_directory / "notebooks").mkdir()
        (output_directory / "notebooks" / f"{chapter.name}.ipynb").write_text(str(parameters))
        return ExecutionResult(self.hooks.get(chapter.name, lambda: None)())


@pytest.fixture
def kernel(book, monkeypatch):
    monkeypatch.setattr(runner, "execute_chapter", fake := FakeKernel())
    monkeypatch.setattr(runner, "select_job_count", lambda study: 1)
    return fake


def raise_interrupt():
    raise KeyboardInterrupt


def read_files(directory):
    paths = (path for path in Path(directory).rglob("*") if path.name != ".lock")
    return {path: path.read_bytes() for path in paths if path.is_file()}


def run_smoke(*arguments, **parameters):
    return run_book(*arguments, preset="smoke", **parameters)


def test_different_settings_do_not_overwrite_default_directory(kernel):
    first = run_smoke(trees=3)
    files = read_files(first.path)
    second = run_smoke()
    assert read_files(first.path) == files
    assert second.path.name.startswith(f"{first.path.name}-")
    assert run_smoke().path == second.path
    assert run_smoke(trees=3).path == first.path


def test_two_manifests_with_one_name_get_separate_default_directories(kernel, sample):
    paths = []
    for name, manifest in {"a": sample.manifest, "b": sample.manifest[1:]}.items():
        Path(name, "data").mkdir(parents=True)
        manifest.to_csv(f"{name}/data/manifest.csv", index=False)
        paths.append(run_smoke(["1"], data=f"{name}/data/manifest.csv").path)
    assert paths[0] != paths[1]


@pytest.mark.parametrize("seed", [0, 1], ids=["same run", "other run"])
def test_output_is_replaced_only_by_complete_run(kernel, seed):
    run_smoke([], "run", seed=0)
    files = {path: content for path, content in read_files("run").items() if path.suffix != ".json"}
    for hook, error_type in (raise_interrupt, KeyboardInterrupt), (lambda: "error", FasbookError):
        kernel.hooks["02_second"] = hook
        with pytest.raises(error_type):
            run_smoke([], "run", seed=seed)
        assert files.items() <= read_files("run").items()
    kernel.hooks.clear()
    assert run_smoke([], "run", seed=seed).read_results()["value"].tolist() == [10 * seed + 10] * 2


def test_interrupted_run_leaves_no_stale_rows(kernel):
    kernel.hooks["02_second"] = raise_interrupt
    with pytest.raises(KeyboardInterrupt):
        run_smoke([], "run")
    assert RunDirectory(Path("run")).read_results()["chapter"].tolist() == ["01_first"]
    with pytest.raises(FasbookError, match="holds 01_first from other data"):
        run_smoke(["2"], "run", seed=1)
    results = run_smoke(["1"], "run", seed=1).read_results()
    assert results[["chapter", "value"]].to_numpy().tolist() == [["01_first", 20]]


def test_job_count_does_not_change_output(kernel):
    paths = [run_smoke([], f"run-{jobs}", jobs=jobs).path for jobs in (1, 2)]
    assert len({(path / "results.csv").read_text() for path in paths}) == 1
    assert len({RunDirectory(path).read_metadata()["identity"] for path in paths}) == 1


def test_concurrent_run_in_one_directory_is_refused(kernel):
    def start_second_run():
        with pytest.raises(FasbookError, match="Another run is using"):
            run_smoke(["2"], "run")

    kernel.hooks["01_first"] = start_second_run
    assert run_smoke(["1"], "run").read_results()["chapter"].tolist() == ["01_first"]
    assert len(kernel.calls) == 1


def test_format_1_run_is_readable_and_never_partly_replaced(kernel):
    with tarfile.open(Path(__file__).parents[1] / "compatibility" / "format_1.tar.xz") as archive:
        archive.extractall("old", [m for m in archive if "run" in Path(m.name).parts])
    run = RunDirectory(next(Path("old").rglob("run.json")).parent)
    files = read_files(run.path)
    assert "lbp-rf" in format_run_summary(run)
    assert compare_runs(run.path).iloc[0, 0] == "36.1 (36.1–50.0)"
    with pytest.raises(FasbookError, match="holds 07_benchmarks"):
        run_smoke(["1"], run.path)
    assert read_files(run.path) == files

    Path("notebooks/07_benchmarks.py").write_text(PARAMETERS_CELL)
    assert run_smoke(["7"], run.path).read_results()["method"].tolist() == ["my_net"]
    assert list(run.path.glob("scores/*/*")) == []


def test_seeds_give_mean_and_standard_deviation(kernel):
    run = run_smoke(["1"], "run", seeds="0,1,2")
    row = pd.read_csv("run/seeds.csv").iloc[0]
    assert row[["mean", "std", "count", "seed_2"]].tolist() == [20, 10, 3, 30]
    assert "20.0 ± 10.0" in format_run_summary(run)
    assert r"my\_net & 20.0 $\pm$ 10.0" in Path("run/tables/01_first/seeds.tex").read_text()
    run_smoke(["1"], "other")
    assert compare_runs("run", "other").iloc[0].tolist() == ["20.0 ± 10.0", "10.0 (0.0–100.0)"]

    run_smoke(["1"], "run")
    assert not [path for path in read_files("run") if "seeds" in str(path)]


@pytest.mark.parametrize(
    ("parameters", "message"),
    [
        ({"seeds": "0,0"}, "distinct integers"),
        ({"seeds": "1,x"}, "distinct integers"),
        ({"seeds": "1,2", "seed": 1}, "not both"),
        ({"jobs": 0}, "jobs must be"),
        ({"tres": 1}, "Did you mean 'trees'"),
        ({"out": "."}, "holds notebooks, which no run wrote"),
    ],
)
def test_invalid_argument_is_refused_before_any_chapter(kernel, parameters, message):
    with pytest.raises(FasbookError, match=message):
        run_smoke(**parameters)
    assert kernel.calls == []


def test_output_directory_inside_the_dataset_is_refused(kernel, sample):
    with pytest.raises(FasbookError, match="inside the dataset"):
        run_smoke(["1"], sample.root / "run", data=sample.root)


def test_header_requirements_are_checked_before_any_chapter(kernel, monkeypatch):
    header = "# ---\n# jupyter:\n#   fasbook:\n#     {}\n# ---\n\n" + PARAMETERS_CELL
    Path("notebooks/02_second.py").write_text(header.format("min_training_subjects: 99"))
    with pytest.raises(FasbookError, match="02_second needs 99 training subjects"):
        run_smoke()
    Path("notebooks/02_second.py").write_text(header.format("methods: [resnet50]"))
    monkeypatch.setattr(runner, "download_weights", lambda estimator: raise_interrupt())
    with pytest.raises(KeyboardInterrupt):
        run_smoke()
    assert kernel.calls == []
    assert not Path("runs").exists()


def test_undeclared_settings_are_passed_and_run_identity_excludes_scheduler(kernel):
    path = run_smoke(["1"], device="cpu").path
    assert run_smoke(["1"], device="cpu", scheduler="tcp://head:8786").path == path
    expected = {"preset": "smoke", "device": "cpu", "scheduler": "tcp://head:8786"}
    assert kernel.calls[-1] == ("01_first", {"overrides": expected})


def test_only_unchanged_installed_chapters_are_skipped(kernel, book, monkeypatch):
    def list_executed(**parameters):
        kernel.calls.clear()
        run_smoke(**parameters)
        return [name for name, _ in kernel.calls]

    assert list_executed() == list_executed() == ["01_first", "02_second"]
    monkeypatch.setattr(runner, "get_installed_book_directory", lambda: book)
    assert list_executed() == ["01_first", "02_second"]
    assert list_executed() == []
    Path("notebooks/02_second.py").write_text(PARAMETERS_CELL + "edited = True\n")
    assert list_executed() == ["02_second"]
    next(Path("runs").glob("*/notebooks/01_first.ipynb")).unlink()
    assert list_executed() == ["01_first"]
    assert list_executed(force=True) == ["01_first", "02_second"]


def test_run_reports_book_copy_and_skips_copy_of_other_user(kernel, book, monkeypatch, capsys):
    Path("project").mkdir()
    monkeypatch.chdir("project")
    run_smoke()
    messages = capsys.readouterr().err
    assert f"Running the chapters of {book} into" in messages
    assert re.search(r"\[2/2\] 02_second, about [\d:]+ remaining", messages)
    monkeypatch.setattr(os, "getuid", lambda: book.stat().st_uid + 1)
    assert source.find_book_directory() == source.get_installed_book_directory()
    assert f"Skipping {book}, which another user owns" in capsys.readouterr().err


def test_summary_shows_warnings_and_no_face_error(kernel):
    run = run_smoke(["1"])
    labels, statuses = ["bona_fide"] * 5 + ["attack"] * 5, ["no_face", *["ok"] * 8, "unreadable"]
    scores = pd.DataFrame({"label": labels, "status": statuses})
    scores["score"] = [None, 0.9, 0.9, 0.9, 0.9, 0.1, 0.1, 0.1, 0.1, None]
    keys = run.read_results().iloc[0, :5].to_dict()
    run.write_results("01_first", evaluate(scores, 0.5).reset_index().assign(**keys))
    summary = format_run_summary(run)
    assert "20.0 points of the BPCER" in summary
    assert "0 bona fide and 1 attack files" in summary
    assert "no evidence about real attacks" in summary


@pytest.mark.slow
def test_chapter_without_header_imports_user_modules_and_exports_outputs(book, monkeypatch):
    conflicting_kernel_directory = book / "jupyter" / "kernels" / "python3"
    conflicting_kernel_directory.mkdir(parents=True)
    (conflicting_kernel_directory / "kernel.json").write_text(
        json.dumps({"argv": ["false"], "display_name": "Other"})
    )
    monkeypatch.setenv("JUPYTER_PATH", str(book / "jupyter"))
    monkeypatch.setattr(runner, "get_installed_book_directory", lambda: book)
    Path("my_models.py").write_text("NAME = 'my_net'\n")
    Path("notebooks/10_mine.py").write_text(
        "# %%\nimport my_models, pandas as pd, matplotlib.pyplot as plt\n"
        "# %%\n#| label: tbl-mine\npd.DataFrame({'method': [my_models.NAME]})\n"
        "# %%\n#| label: fig-mine\nplt.title('Caption')\nplt.show()\n"
    )
    run = run_smoke(["10"], "run")
    assert r"my\_net" in Path("run/tables/10_mine/tbl-mine.tex").read_text()
    assert ">Caption</text>" in Path("run/figures/10_mine/fig-mine.svg").read_text()
    pdf = Path("run/figures/10_mine/fig-mine.pdf").read_bytes()
    assert b"/FontFile2" in pdf and b"/Type3" not in pdf
    (output,) = nbformat.read("run/notebooks/10_mine.ipynb", 4).cells[-1].outputs
    assert set(output.data) == {"image/png", "text/plain"}
    assert run.read_metadata()["chapters"]["10_mine"]["source_digest"] is None  # never skipped


@pytest.mark.slow
def test_page_shows_no_name_or_path_even_in_an_error(book, sample, capfd):
    data = shutil.copytree(sample.root, book / "ann-smith-files" / "faces")
    Path("notebooks/01_first.py").write_text(
        f"{PARAMETERS_CELL}import sys, warnings\nname = 'ann' + ' smith'\n"
        "open('received', 'w').write(sys.executable + note)\n"
        "print(f'{data}/real/{name}/1.jpg')\nwarnings.warn(name)\n"
        "# %%\nraise ValueError(f'{name} is in two splits')\n"
    )
    note = '"); raise SystemExit("\\ {x}\n'
    with pytest.raises(FasbookError, match="(?s)01_first failed.*ann smith is in two splits"):
        run_smoke(["1"], "run", data=data, note=note)
    assert Path("received").read_text() == sys.executable + note
    assert "UserWarning: ann smith" in capfd.readouterr().err
    page = Path("run/notebooks/01_first.ipynb").read_text()
    assert "ValueError" in page
    assert not re.search("ann.smith", page + Path("run/run.json").read_text())


@pytest.mark.slow
def test_documented_papermill_command_runs_the_edited_script(book):
    manual = (source.get_installed_book_directory() / "docs" / "usage.md").read_text()
    (command,) = re.findall(r"(?m)^.*papermill .*fusion\.ipynb -p .*$", manual)
    original = (source.get_installed_book_directory() / "notebooks" / "04_fusion.py").read_text()
    header = original[: original.index("# %%")]
    script = Path("notebooks/04_fusion.py")
    stale = nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell("print('old')")])
    nbformat.write(stale, script.with_suffix(".ipynb"))
    script.write_text(f"{header}{PARAMETERS_CELL}print('edited', data)\n")
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    subprocess.run(command, shell=True, check=True, env=os.environ | {"PATH": path})
    assert nbformat.read("fusion.ipynb", 4).cells[-1].outputs[0].text == "edited my-data\n"


@pytest.mark.slow
def test_failure_kills_concurrent_chapter(book):
    Path("notebooks/01_first.py").write_text(
        f"{PARAMETERS_CELL}import time\nopen('started', 'w')\ntime.sleep(60)\nopen('ended', 'w')\n"
    )
    Path("notebooks/02_second.py").write_text(
        f"{PARAMETERS_CELL}import os, time\n"
        "while not os.path.exists('started'):\n    time.sleep(0.1)\nraise ValueError\n"
    )
    with pytest.raises(FasbookError, match="02_second failed"):
        run_smoke([], "run", jobs=2)
    assert not Path("ended").exists()
    assert list(RunDirectory(Path("run")).read_metadata()["chapters"]) == ["02_second"]


@pytest.mark.slow
def test_interrupt_signal_commits_no_partial_chapter(book, request):
    # A background process starts with SIGINT ignored.
    previous_handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    request.addfinalizer(lambda: signal.signal(signal.SIGINT, previous_handler))
    Path("notebooks/01_first.py").write_text(
        f"{PARAMETERS_CELL}import os, signal, time\n"
        "open(f'{out}/results.csv', 'w').write('partial')\n"
        "os.kill(os.getppid(), signal.SIGINT)\ntime.sleep(60)\n"
    )
    with pytest.raises(KeyboardInterrupt):
        run_smoke(["1"], "run")
    run = RunDirectory(Path("run"))
    assert run.read_metadata()["chapters"] == {}
    assert run.read_results().empty
    assert not any("ipykernel_launcher" in child.cmdline() for child in psutil.Process().children())
