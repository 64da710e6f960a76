"""The Python examples of the manual run, and so do those of the first release's manual."""

import re
import shutil
import subprocess
from pathlib import Path

import pandas as pd
import pytest

from fasbook.book import study
from fasbook.data import CropConfig, crop_faces
from fasbook.data.sample import write_sample
from fasbook.experiments import RunDirectory
from fasbook.models import Ensemble, make_settings, save_model, settings, train
from tests.data.fake_benchmarks import build_benchmark
from tests.data.test_decode import make_indexed_frames, save_video

ROOT = Path(__file__).parents[1]
FIRST_RELEASE = "398db61"
FIRST_RELEASE_PAGES = (
    "contributing datasets detectors features media metrics models results usage".split()  # noqa: SIM905
)
pytestmark = pytest.mark.slow


def find_examples(markdown):
    return re.findall(r"^```python\n(.*?)^```", markdown, flags=re.MULTILINE | re.DOTALL)


@pytest.fixture(scope="module")
def user_directory(sample, tmp_path_factory):
    """A directory with the files that the examples name."""
    directory = tmp_path_factory.mktemp("user")
    for name in "my-data", "nuaa":
        shutil.copytree(sample.root, directory / name)
    build_benchmark("oulu-npu", directory / "datasets/oulu-npu")
    save_video(directory / "clip.mov", make_indexed_frames(10))
    save_model(train("lbp-rf", sample.manifest, make_settings("smoke")), directory / "door.fasbook")
    scores = pd.DataFrame({"label": ["attack", "bona_fide"], "score": [0.2, 0.8]})
    for name in "dev.csv", "test.csv":
        scores.to_csv(directory / name, index=False)
    for margin in 1.0, 1.6:
        output_directory = directory / f"runs/margin-{margin}"
        experiment = study.Study.open("05", preset="smoke", out=output_directory)
        experiment.test(experiment.train("lbp-rf"))
        assert len(RunDirectory(output_directory).read_results())
    return directory


@pytest.fixture
def run_examples(user_directory, sample, monkeypatch):
    """Return a function that runs a page's examples in order, at the smoke preset's sizes."""
    monkeypatch.chdir(user_directory)
    monkeypatch.setitem(settings.PRESETS, "quick", settings.PRESETS["smoke"])
    monkeypatch.setattr(study, "make_settings", lambda *args, **kwargs: make_settings("smoke"))
    monkeypatch.setattr(
        "fasbook.data.sample.write_sample",
        lambda path, **options: write_sample(path, **options | {"subjects": 6, "frames": 1}),
    )
    monkeypatch.setitem(Ensemble.__init__.__kwdefaults__, "examples", 32)
    faces = crop_faces(sample.manifest.query("split == 'train'"), CropConfig("mtcnn", 128, (2.6,)))
    variables = dict.fromkeys(["crops", "train_images"], faces.images)
    variables |= dict.fromkeys(["images", "new_crops", "test_images"], faces.images[:2])
    variables |= {"labels": faces.labels, "train_labels": faces.labels, "subjects": faces.subjects}

    def run_examples(markdown):
        examples = find_examples(markdown)
        assert examples
        for example in examples:
            exec(example, {"__name__": "__main__"} | variables)

    return run_examples


@pytest.mark.parametrize(
    "page",
    [
        page
        for page in (ROOT / "README.md", *sorted(ROOT.glob("docs/*.md")))
        if find_examples(page.read_text(encoding="utf-8"))
    ],
    ids=lambda page: page.stem,
)
def test_examples_run(page, run_examples):
    run_examples(page.read_text(encoding="utf-8"))


@pytest.mark.parametrize("name", FIRST_RELEASE_PAGES)
def test_examples_of_first_release_run_unchanged(name, run_examples):
    try:
        command = ["git", "show", f"{FIRST_RELEASE}:docs/{name}.md"]
        markdown = subprocess.check_output(command, cwd=ROOT, encoding="utf-8")
    except OSError, subprocess.CalledProcessError:
        pytest.skip(f"commit {FIRST_RELEASE} is not in this checkout's history")
    run_examples(markdown)
