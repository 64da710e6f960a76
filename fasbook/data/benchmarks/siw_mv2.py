"""SiW-Mv2: videos of 14 attack species, including masks, makeup and partial attacks."""

import re
from pathlib import Path

import pandas as pd

from fasbook.data.benchmarks.base import Benchmark, ProtocolSelection, read_lines
from fasbook.data.diagnostics import DatasetError, DatasetWarning, WarningKind, make_file_warnings
from fasbook.data.label_parsing import LIVE

# The prefixes of the file names, in the order of the folds of protocol 2. "Paper" is a print.
_SPECIES = (
    *("Makeup_Co", "Makeup_Im", "Makeup_Ob", "Mask_Half", "Mask_Mann", "Mask_Paper"),
    *("Mask_Silicone", "Mask_Trans", "Paper", "Partial_Eye", "Partial_Funnyeye"),
    *("Partial_Mouth", "Partial_Paperglass", "Replay"),
)
_LISTS = {
    f"{split}list_{kind}.txt": split for split in ("train", "test") for kind in ("all", "live")
}


def _parse_path(match: re.Match[str]) -> dict[str, object]:
    return {"species": (match["species"] or LIVE).lower()}


def _apply_protocol(rows: pd.DataFrame, protocol: str, root: Path) -> ProtocolSelection:
    """Follow the lists. Protocol 2 tests on every video of one species, and trains on the rest."""
    files = {name: min(root.rglob(name), default=None) for name in _LISTS}
    split_of: dict[str, str] = {}
    for name, file in files.items():
        if file is None:
            summary = f"SiW-Mv2's lists ({', '.join(_LISTS)}) are not all in its directory"
            if protocol != "1":
                raise DatasetError(f"{summary}, and protocol {protocol} needs them.")
            summary += ", so the split is not the official one."
            return rows, [DatasetWarning(WarningKind.UNOFFICIAL_PROTOCOL, summary)]
        split_of |= dict.fromkeys(read_lines(file), _LISTS[name])
    rows = rows.assign(split=[split_of.get(Path(path).stem, "") for path in rows["path"]])
    if fold := protocol.partition(".")[2]:
        is_unseen = rows["species"] == _SPECIES[int(fold) - 1].lower()
        rows = rows.assign(split=rows["split"].mask(is_unseen, "test"))
        rows = rows[is_unseen | (rows["species"] == LIVE) | (rows["split"] != "test")]
    unlisted = rows["path"][rows["split"] == ""]
    warnings = make_file_warnings(
        WarningKind.SKIPPED_FILES, "Files absent from the split lists were excluded", unlisted, root
    )
    return rows[rows["split"] != ""], warnings


BENCHMARK = Benchmark(
    name="siw-mv2",
    title="SiW-Mv2",
    terms="SiW-Mv2, Michigan State University. Used under its owner's licence.",
    pattern=rf"(?:Live/Live|Spoof/[^/]+/(?P<species>{'|'.join(_SPECIES)}))_\d+",
    signature=re.compile(r"/(Makeup|Mask|Partial)_[^/]+$"),
    parse_path=_parse_path,
    apply_protocol=_apply_protocol,
    counts={"1": {}} | {f"2.{fold}": {} for fold in range(1, len(_SPECIES) + 1)},
)
