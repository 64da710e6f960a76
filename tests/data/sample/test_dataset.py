from functools import partial

import cv2
import numpy as np
import pandas as pd
import pytest

from fasbook._utils.parallel import parallel_map
from fasbook._utils.validation import FasbookError
from fasbook.data.decode import list_media_files
from fasbook.data.sample import dataset, write_sample


@pytest.fixture(scope="module")
def directory(tmp_path_factory):
    return write_sample(tmp_path_factory.mktemp("sample"), subjects=6, frames=2)


@pytest.fixture(scope="module")
def manifest(directory):
    return pd.read_csv(directory / "manifest.csv")


def test_manifest_lists_exactly_the_files(directory, manifest):
    assert len(manifest) == 6 * 9 * 2
    assert sorted(directory / path for path in manifest.path) == list_media_files(directory)
    assert len({(directory / path).read_bytes() for path in manifest.path}) == len(manifest)
    assert (manifest.label == np.where(manifest.species == "live", "bona_fide", "attack")).all()
    assert (manifest.groupby("recording").size() == 2).all()


def test_smallest_sample_has_every_species_and_camera_in_each_split(manifest):
    subjects = manifest.groupby("split").subject.nunique().to_dict()
    assert subjects == {"train": 3, "dev": 1, "test": 2}
    assert manifest.subject.nunique() == 6
    assert manifest.groupby(["split", "species", "camera"]).ngroups == 3 * 3 * 3


@pytest.mark.parametrize(("seed", "is_identical"), [(0, True), (1, False)])
def test_only_the_seed_determines_the_pixels(directory, tmp_path, monkeypatch, seed, is_identical):
    monkeypatch.setattr(dataset, "parallel_map", partial(parallel_map, n_jobs=1))
    thread_count = cv2.getNumThreads()
    cv2.setNumThreads(1)
    try:
        second_directory = write_sample(tmp_path, subjects=6, frames=1, seed=seed)
    finally:
        cv2.setNumThreads(thread_count)
    paths = pd.read_csv(second_directory / "manifest.csv").path
    assert {
        (second_directory / path).read_bytes() == (directory / path).read_bytes() for path in paths
    } == {is_identical}


def test_another_datasets_manifest_is_not_overwritten(tmp_path):
    (tmp_path / "manifest.csv").write_text("mine")
    with pytest.raises(FasbookError, match="another dataset"):
        write_sample(tmp_path)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["mine"]


@pytest.mark.parametrize("options", [{"subjects": 5}, {"frames": 0}, {"seed": -1}])
def test_invalid_sizes_raise(tmp_path, options):
    with pytest.raises(FasbookError, match="at least 6 subjects"):
        write_sample(tmp_path, **options)
