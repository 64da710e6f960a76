"""The benchmarks that fasbook identifies. A new one needs a module and an entry in the table."""

from collections.abc import Sequence
from pathlib import Path

from fasbook.data.benchmarks import (
    casia_fasd,
    casia_surf,
    celeba_spoof,
    lcc_fasd,
    msu_mfsd,
    msu_ussa,
    nuaa,
    oulu_npu,
    replay_attack,
    rose_youtu,
    siw,
    siw_mv2,
)
from fasbook.data.benchmarks.base import Benchmark
from fasbook.data.diagnostics import DatasetError

BENCHMARKS = tuple[Benchmark, ...](
    module.BENCHMARK
    for module in (
        *(casia_fasd, casia_surf, celeba_spoof, lcc_fasd, msu_mfsd, msu_ussa),
        *(nuaa, oulu_npu, replay_attack, rose_youtu, siw, siw_mv2),
    )
)

# Below this fraction, the files are a user's collection that includes some of a benchmark's.
_MIN_MATCHING_FRACTION = 0.3


def identify_benchmark(directory: Path, files: Sequence[Path]) -> Benchmark | None:
    """Return the benchmark whose naming rule the media files of ``directory`` follow, if any."""
    matching = {benchmark: list(filter(benchmark.match, files)) for benchmark in BENCHMARKS}
    found = [
        benchmark
        for benchmark, paths in matching.items()
        if any(benchmark.signature.search(path.as_posix()) for path in paths)
    ]
    if len(found) > 1:
        titles = ", ".join(benchmark.title for benchmark in found)
        summary = f"The directory holds several benchmarks ({titles}). Give the directory of one."
        raise DatasetError(summary, [directory])
    for benchmark in found:
        if len(matching[benchmark]) >= _MIN_MATCHING_FRACTION * len(benchmark.filter_files(files)):
            return benchmark
    return None
