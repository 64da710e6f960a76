"""The sample as files: JPEG frames and a manifest."""

import csv
from itertools import product
from pathlib import Path

import numpy as np

from fasbook._utils.files import atomic_write
from fasbook._utils.parallel import parallel_map
from fasbook._utils.validation import FasbookError
from fasbook.data.sample.camera import CAMERAS
from fasbook.data.sample.people import Person, draw_person
from fasbook.data.sample.recapture import SPECIES, recapture
from fasbook.data.sample.scene import apply_camera_shake, draw_room, draw_scene

MIN_SUBJECTS = 6  # three for training, and at least one for each other split
_COLUMNS = "path,label,subject,species,split,recording,camera,left,top,right,bottom"
_NOTICE = "Drawn faces and simulated attacks, made by fasbook. No evidence about real ones.\n"


def write_sample(
    directory: str | Path, *, subjects: int = 30, frames: int = 2, seed: int = 0
) -> Path:
    """Write a synthetic dataset of drawn faces and simulated attacks.

    Each of three cameras records each subject live, in print and on a screen, which makes
    ``9 * subjects * frames`` JPEG files. ``manifest.csv`` is written last.

    Parameters
    ----------
    directory
        The output directory. It is created if necessary.
    subjects
        The number of subjects: about 45% in ``train``, 20% in ``dev`` and the rest in ``test``.
    frames
        Frames per recording.
    seed
        One seed gives the same files, whatever the number of threads.

    Returns
    -------
    Path
        The output directory.
    """
    if subjects < MIN_SUBJECTS or frames < 1 or seed < 0:
        raise FasbookError(
            f"The sample needs at least {MIN_SUBJECTS} subjects, 1 frame and a seed of 0 or more, "
            f"not subjects={subjects}, frames={frames} and seed={seed}."
        )
    directory = Path(directory)
    manifest_path, notice_path = directory / "manifest.csv", directory / "SYNTHETIC.txt"
    if manifest_path.exists() and not notice_path.exists():
        raise FasbookError(
            f"{directory} holds another dataset. Write the sample to a new directory."
        )
    directory.mkdir(parents=True, exist_ok=True)
    notice_path.write_text(_NOTICE)

    train_count, dev_count = round(0.45 * subjects), round(0.2 * subjects)
    splits = (
        ["train"] * train_count
        + ["dev"] * dev_count
        + ["test"] * (subjects - train_count - dev_count)
    )
    tables = parallel_map(
        lambda subject_index: _write_subject(
            directory, subject_index, splits[subject_index], frames, seed
        ),
        range(subjects),
    )
    with (
        atomic_write(manifest_path) as temporary_path,
        temporary_path.open("w", newline="") as file,
    ):
        rows = [row for table in tables for row in table]
        csv.writer(file, lineterminator="\n").writerows([_COLUMNS.split(","), *rows])
    return directory


def _write_subject(
    directory: Path, subject_index: int, split: str, frames: int, seed: int
) -> list[list]:
    rng = np.random.default_rng([seed, subject_index])
    person = draw_person(rng)
    subject = f"subject{subject_index + 1:02}"
    rows = []
    for camera, species in product(CAMERAS, ("live", *SPECIES)):
        [recording_rng] = rng.spawn(1)  # so that more frames leave the first ones unchanged
        label = "bona_fide" if species == "live" else "attack"
        recording = f"{subject}/{camera}_{species}"
        scene, box = _render_presentation(person, species, recording_rng)
        for frame in range(frames):
            image, frame_box = apply_camera_shake(scene, box, recording_rng)
            path = f"{recording}_{frame}.jpg"
            with atomic_write(directory / path) as temporary_path:
                temporary_path.write_bytes(CAMERAS[camera].encode_jpeg(image, recording_rng))
            rows.append(
                [path, label, subject, species, split, recording, camera, *map(round, frame_box)]
            )
    return rows


def _render_presentation(
    person: Person, species: str, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Return the scene and face box of a live person, or of a recaptured photograph of them."""
    scene, box = draw_scene(person, rng)
    if species == "live":
        return scene, box
    photograph = CAMERAS["phone"].capture(scene, rng)
    return recapture(photograph, box, species, rng, background=draw_room(rng))
