"""Fake benchmark trees, made from their naming rules and independently of the readers.

``build_benchmark(name, directory)`` creates a small tree; ``subjects=None`` creates the full tree.
"""

from itertools import product
from typing import NamedTuple


class Entry(NamedTuple):
    path: str  # from the benchmark's root
    split: str  # under the default protocol
    subject: int
    species: str  # "live" is bona fide


def generate_replay_attack_files(split, subject):
    directory, client = split.replace("dev", "devel"), f"client{subject:03}_session01"
    for light in ("adverse", "controlled"):
        for recording in (1, 2):
            yield f"{directory}/real/{client}_webcam_authenticate_{light}_{recording}.mov", "live"
        presentations = [("print", "photo"), *product(("mobile", "highdef"), ("photo", "video"))]
        for support, (device, medium) in product(("fixed", "hand"), presentations):
            source = "mobile" if device == "mobile" else "highdef"
            name = f"attack_{device}_{client}_{source}_{medium}_{light}.mov"
            species = "print" if device == "print" else f"{device}_{medium}"
            yield f"{directory}/attack/{support}/{name}", species


def generate_casia_fasd_files(split, subject):
    directory = f"{split}_release/{subject - 20 if split == 'test' else subject}"
    for index, species in enumerate(("live", "warped", "cut", "video")):
        for clip in (2 * index + 1, 2 * index + 2, f"HR_{index + 1}"):
            yield f"{directory}/{clip}.avi", species


def generate_msu_mfsd_files(split, subject):
    for camera, suffix in (("android", "mp4"), ("laptop", "mov")):
        client = f"client{subject:03}_{camera}_SD"
        yield f"scene01/real/real_{client}_scene01.{suffix}", "live"
        for species in ("ipad_video", "iphone_video", "printed_photo"):
            yield f"scene01/attack/attack_{client}_{species}_scene01.{suffix}", species


def generate_oulu_npu_files(split, subject):
    accesses = enumerate(("live", "print1", "print2", "display1", "display2"), start=1)
    for phone, session, (access, species) in product(range(1, 7), (1, 2, 3), accesses):
        yield f"{split.title()}_files/{phone}_{session}_{subject:02}_{access}.avi", species


def generate_siw_files(split, subject):
    kinds = [(1, 1, "live"), (1, 2, "live"), (2, 1, "print1"), (2, 2, "print2")]
    kinds += [(3, medium, f"replay{medium}") for medium in (1, 2, 3, 4)]
    for kind, medium, species in kinds:
        directory = f"{split.title()}/{'live' if kind == 1 else 'spoof'}/{subject:03}"
        yield f"{directory}/{subject:03}-{1 + medium % 2}-{kind}-{medium}-1.mov", species


def generate_rose_youtu_files(split, subject):
    kinds = ("G", "G", "G", "Ps", "Pq", "Vl", "Vm", "Mc", "Mf", "Mu")
    for recording, kind in enumerate(kinds):
        phone = ("HS", "HW", "IP", "5s", "ZTE")[recording % 5]
        name = f"{kind}_{'NT' if recording % 2 else 'T'}_{phone}_wg_E_{subject}_{recording + 1}.mp4"
        yield f"{subject}/{name}", "live" if kind == "G" else kind


def generate_msu_ussa_files(split, subject):
    yield f"MSU_USSA_Public/LiveSubjectsImages/{subject}.jpg", "live"
    for medium, camera in product(
        ("MacBook", "Nexus", "PrintedPhoto", "Tablet"), ("Front", "Rear")
    ):
        species = f"{medium}_{camera}Camera"
        yield f"MSU_USSA_Public/SpoofSubjectImages/{species}/{subject}.jpg", species


def generate_nuaa_files(split, subject):
    for session, frame in product((1, 2) if split == "train" else (3,), (0, 1)):
        name = f"{subject:04}/{subject:04}_00_00_{session:02}_{frame}.jpg"
        yield f"ClientRaw/{name}", "live"
        yield f"ImposterRaw/{name}", "print"


MFSD_TRAIN = [2, 3, 5, 6, 7, 8, 9, 11, 12, 21, 22, 34, 53, 54, 55]
MFSD_TEST = [1, 13, 14, 23, 24, 26, 28, 29, 30, 32, 33, 35, 36, 37, 39, 42, 48, 49, 50, 51]

# Each benchmark's files for one subject, and the subjects of each split.
RULES = {
    "replay-attack": (
        generate_replay_attack_files,
        {"train": range(1, 16), "dev": range(16, 31), "test": range(100, 120)},
    ),
    "casia-fasd": (generate_casia_fasd_files, {"train": range(1, 21), "test": range(21, 51)}),
    "msu-mfsd": (generate_msu_mfsd_files, {"train": MFSD_TRAIN, "test": MFSD_TEST}),
    "oulu-npu": (
        generate_oulu_npu_files,
        {"train": range(1, 21), "dev": range(21, 36), "test": range(36, 56)},
    ),
    "siw": (generate_siw_files, {"train": range(2, 150, 2), "test": range(1, 150, 2)}),
    "rose-youtu": (
        generate_rose_youtu_files,
        {"train": [2, 3, 12, 4, 5], "test": [13, 14, 23, 15, 16]},
    ),
    "msu-ussa": (
        generate_msu_ussa_files,
        {"train": [n for n in range(1, 1001) if n % 5 != 1], "test": range(1, 1001, 5)},
    ),
    "nuaa": (generate_nuaa_files, {"train": range(1, 10), "test": range(1, 10)}),
}


def list_entries(name, subjects=3):
    """Return the entries of the first ``subjects`` subjects per split, or of all if ``None``."""
    generate_files, subjects_by_split = RULES[name]
    if name == "msu-ussa" and subjects:
        subjects_by_split = {
            "train": subjects_by_split["train"][: 4 * subjects],
            "test": subjects_by_split["test"][:subjects],
        }
        subjects = None  # `subjects` subjects are now in each of the five folds
    return [
        Entry(path, split, subject, species)
        for split, split_subjects in subjects_by_split.items()
        for subject in split_subjects[:subjects]
        for path, species in generate_files(split, subject)
    ]


def make_files(directory, paths, content=None):
    """Create empty files, or files holding ``content(path)``, and return the directory."""
    for parent in {(directory / path).parent for path in paths}:
        parent.mkdir(parents=True, exist_ok=True)
    for path in paths:
        (directory / path).write_bytes(content(path) if content else b"")
    return directory


def build_benchmark(name, directory, subjects=3, write=None):
    """Make a copy of a benchmark in ``directory`` and return its entries.

    The files are empty, unless ``write(path, entry)`` is given to encode each one.
    """
    entries = list_entries(name, subjects)
    make_files(directory, [entry.path for entry in entries])
    for entry in entries if write else []:
        write(directory / entry.path, entry)
    subject_splits = sorted({(entry.subject, entry.split) for entry in entries})
    if name == "msu-ussa":
        folds = "".join(f"{(subject - 1) % 5 + 1}\n" for subject, _ in subject_splits)
        (directory / "MSU_USSA_Public/FiveFoldSubjectID").write_text(folds)
    if name == "msu-mfsd":
        for list_split in ("train", "test"):
            lines = [f"{subject:02}" for subject, split in subject_splits if split == list_split]
            (directory / f"{list_split}_sub_list.txt").write_bytes("\r\n".join(lines).encode())
    return entries
