import cv2
import numpy as np
import pytest

from fasbook.data import WarningKind, duplicates, hold_out_dev_split, load, read_dataset
from fasbook.data.duplicates import cluster_near_duplicates, find_duplicate_files
from tests.data.fake_benchmarks import make_files


def write_image(path, seed, size=128, shift=0):
    """Write a view of a smooth random scene, moved by ``shift`` pixels."""
    noise = np.random.default_rng(seed).integers(0, 256, (12, 12, 3), np.uint8)
    scene = cv2.resize(noise, (260, 260), interpolation=cv2.INTER_CUBIC)
    view = cv2.resize(scene[:256, shift : shift + 256], (size, size), interpolation=cv2.INTER_AREA)
    path.parent.mkdir(parents=True, exist_ok=True)
    cv2.imwrite(str(path), view)
    return str(path)


def get_warnings(dataset, kind):
    return [warning for warning in dataset.warnings if warning.kind == kind]


def test_only_duplicate_candidates_are_fully_read(tmp_path, monkeypatch):
    contents = {"a": b"1", "b": b"22", "c": b"33", "d": b"33", "e": b"", "f": b""}
    make_files(tmp_path, contents, contents.get)
    hashed = []
    monkeypatch.setattr(duplicates, "compute_file_digest", lambda x: hashed.append(x.name) or "0")
    groups = list(find_duplicate_files(str(tmp_path / name) for name in [*contents, "absent"]))
    assert groups == [[str(tmp_path / "c"), str(tmp_path / "d")]]
    assert hashed == ["c", "d"]


def test_generated_splits_keep_resized_and_neighboring_frames_together(tmp_path):
    for seed in range(12):
        directory = tmp_path / ("real", "fake")[seed % 2]
        for name, options in {"a": {}, "b": {"size": 80}, "c": {"shift": 1}}.items():
            write_image(directory / f"{name}{seed:02}.jpg", seed, **options)
    dataset = read_dataset(tmp_path)
    manifest = hold_out_dev_split(dataset.manifest, seed=0)
    assert manifest.groupby(manifest["path"].str[-6:])["split"].nunique().tolist() == [1] * 12
    assert manifest["subject"].nunique() == 12
    assert not get_warnings(dataset, WarningKind.DUPLICATES)


def test_named_subjects_with_near_duplicates_share_generated_split(tmp_path):
    for subject in range(12):
        for seed, label in enumerate(("real", "fake")):
            path = tmp_path / label / f"p{subject:02}" / "1.jpg"
            write_image(path, 2 * (subject % 4) + seed, size=90 + subject)
    manifest = load(tmp_path)
    scenes = manifest["subject"].str[1:].astype(int) % 4
    assert manifest.groupby(scenes)["split"].nunique().max() == 1
    assert (manifest["subject"].nunique(), manifest["split"].nunique()) == (12, 2)


def test_near_duplicates_in_explicit_splits_are_reported(tmp_path):
    for seed, name in enumerate(["train/real/a", "train/fake/b", "test/real/c", "test/fake/d"]):
        write_image(tmp_path / f"{name}.jpg", seed)
    assert not get_warnings(read_dataset(tmp_path), WarningKind.DUPLICATES)
    write_image(tmp_path / "test/fake/d.jpg", 1, size=70)  # also invalidates the cached hashes
    [warning] = get_warnings(read_dataset(tmp_path), WarningKind.DUPLICATES)
    assert set(warning.details) == {"train/fake/b.jpg", "test/fake/d.jpg"}
    assert warning.affects_results


def test_inseparable_near_duplicates_are_split_with_warning(tmp_path):
    for index in range(12):
        write_image(tmp_path / ("real", "fake")[index % 2] / f"{index}.jpg", 0, size=90 + index)
    dataset = read_dataset(tmp_path)
    assert dataset.counts().to_numpy().tolist() == [[4, 4, 8], [2, 2, 4]]
    assert len(get_warnings(dataset, WarningKind.DUPLICATES)[0].details) == 12


def test_one_file_under_both_classes_is_reported(tmp_path):
    for name, seed in {"real/a": 0, "real/b": 1, "fake/c": 2, "fake/d": 0}.items():
        write_image(tmp_path / f"{name}.jpg", seed)
    [warning] = get_warnings(read_dataset(tmp_path), WarningKind.CONFLICTING_LABELS)
    assert set(warning.details) == {"real/a.jpg", "fake/d.jpg"}


def test_hashes_are_cached_but_read_failures_are_not(tmp_path, monkeypatch):
    paths = [write_image(tmp_path / f"{size}.jpg", 0, size) for size in (80, 90, 100)]
    read_frames = duplicates.read_frames
    monkeypatch.setattr(duplicates, "compute_digest", lambda *values: tmp_path.name)
    monkeypatch.setattr(
        duplicates, "read_frames", lambda x, **kw: read_frames(x.replace("90.jpg", "absent"), **kw)
    )
    assert cluster_near_duplicates(paths).tolist() == [0, 1, 0]
    decoded = []
    monkeypatch.setattr(
        duplicates, "read_frames", lambda x, **kw: decoded.append(x) or read_frames(x, **kw)
    )
    assert cluster_near_duplicates(paths).tolist() == [0, 0, 0]
    assert decoded == [paths[1]]


def test_uniform_images_are_not_near_duplicates(tmp_path):
    paths = [str(tmp_path / f"{level}.png") for level in (10, 200)]
    for path, level in zip(paths, (10, 200), strict=True):
        cv2.imwrite(path, np.full((32, 32), level, np.uint8))
    assert cluster_near_duplicates(paths).tolist() == [0, 1]


@pytest.mark.parametrize(("name", "depth"), [("nuaa", 1), ("webcams", 0), ("fapa", 0)])
def test_different_subjects_in_real_data_are_not_near_duplicates(shared_directory, name, depth):
    root = shared_directory / "data" / name
    files = [file for n, file in enumerate(sorted(root.rglob("*.jpg"))) if n % 16 < 2]
    subjects = [file.relative_to(root).parts[depth] for file in files]
    clusters = cluster_near_duplicates(list(map(str, files)))
    assert len(set(zip(clusters, subjects, strict=True))) == len(set(clusters)) < len(files)
