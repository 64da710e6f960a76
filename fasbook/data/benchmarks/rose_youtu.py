"""ROSE-Youtu: 20 people on five phones, with prints, replays and paper masks."""

import re

from fasbook.data.benchmarks.base import DEFAULT, Benchmark, strip_zeros
from fasbook.data.label_parsing import LIVE

_LAST_TRAINING_SUBJECT = 12


def _parse_path(match: re.Match[str]) -> dict[str, object]:
    # The directory layout differs between copies, so every field is parsed from the file name.
    kind = match["kind"].capitalize()
    return {
        "subject": strip_zeros(match["subject"]),
        "species": LIVE if kind == "G" else kind,
        "split": "train" if int(match["subject"]) <= _LAST_TRAINING_SUBJECT else "test",
        "camera": match["phone"],
    }


BENCHMARK = Benchmark(
    name="rose-youtu",
    title="ROSE-Youtu",
    terms="ROSE-Youtu, ROSE Lab, Nanyang Technological University. Used under its owner's licence.",
    pattern=(
        r"(?:_?\d+/)?(?P<kind>G|P[sq]|V[lm]|M[cful])_N?T_(?P<phone>HS|HW|IP|5s|ZTE)_w?g_E_"
        r"(?P<subject>\d+)_\d+"
    ),
    parse_path=_parse_path,
    counts={DEFAULT: {"train": (448, 1300), "test": (449, 1300)}},
)
