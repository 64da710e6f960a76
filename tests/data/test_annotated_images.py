import json

import pytest

from fasbook.data import load, read_dataset
from fasbook.data.diagnostics import DatasetError
from tests.data.fake_benchmarks import make_files

BOX = " 0.5 0.5 0.2 0.3\n"


def write_files(directory, contents):
    return make_files(directory, contents, lambda path: contents[path].encode())


def make_yolo_files(image="{split}/images/{name}.jpg", label="{split}/labels/{name}.txt"):
    contents = {}
    for split in ("train", "valid", "test"):
        for index in range(2):
            contents[image.format(split=split, name=index)] = ""
            contents[label.format(split=split, name=index)] = f"{index}{BOX}"
    return contents


@pytest.mark.parametrize(
    "contents",
    [
        make_yolo_files() | {"data.yaml": "path: C:\\x\nnames: ['fake', 'real']"},
        make_yolo_files("images/{split}/{name}.jpg", "labels/{split}/{name}.txt")
        | {"set.yml": "names:\n  1: Live\n  0: Spoof"},
        make_yolo_files("{split}/{name}.jpg", "{split}/{name}.txt")
        | {"classes.txt": "fake\r\nreal"},
    ],
)
def test_yolo_classes_and_splits_are_read(tmp_path, contents):
    manifest = load(write_files(tmp_path, contents))
    assert (manifest["label"] == "bona_fide").equals(manifest["path"].str.endswith("1.jpg"))
    assert manifest["split"].value_counts().to_dict() == {"train": 2, "dev": 2, "test": 2}


def test_yolo_indices_without_names_require_bona_fide(tmp_path):
    write_files(tmp_path, make_yolo_files())
    with pytest.raises(DatasetError, match="which is bona fide"):
        load(tmp_path)
    assert load(tmp_path, bona_fide="0")["label"].tolist() == ["bona_fide", "attack"] * 3


def test_images_with_no_class_or_both_are_counted(tmp_path):
    contents = make_yolo_files() | {"classes.txt": "fake\nreal", "test/labels/0.txt": ""}
    dataset = read_dataset(write_files(tmp_path, contents | {"test/labels/1.txt": f"0{BOX}1{BOX}"}))
    assert len(dataset.manifest) == 4
    assert dataset.warnings[0].details == ("test/images/0.jpg", "test/images/1.jpg")


@pytest.mark.parametrize("name", ["_classes.csv", "_annotations.coco.json"])
def test_roboflow_exports_group_augmented_copies(tmp_path, name):
    images = ["a_jpg.rf.01ab.jpg", "a_jpg.rf.02cd.jpg", "b_jpg.rf.03ef.jpg"]
    coco = {
        "categories": [{"id": n, "name": x} for n, x in enumerate(["faces", "print", "real"])],
        "images": [{"id": n, "file_name": x} for n, x in enumerate(images)],
        "annotations": [{"image_id": n, "category_id": x} for n, x in enumerate([2, 2, 1])],
    }
    table = "filename, print, real\n{}, 0, 1\n{}, 0, 1\n{}, 1, 0\n".format(*images)
    contents = {f"train/{image}": "" for image in images}
    contents[f"train/{name}"] = table if name.endswith(".csv") else json.dumps(coco)
    manifest = load(write_files(tmp_path, contents))
    assert manifest["species"].tolist() == ["live", "live", "print"]
    assert manifest["subject"].tolist() == ["train/a_jpg", "train/a_jpg", "train/b_jpg"]
