"""Detection of identical files by digest, and of near duplicates by perceptual hash."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from contextlib import suppress
from hashlib import sha256
from pathlib import Path

import cv2
import numpy as np

from fasbook._utils.cache import compute_file_digest, get_or_compute
from fasbook._utils.hashing import compute_digest
from fasbook._utils.parallel import parallel_map
from fasbook.data.decode import UnreadableError, read_frames
from fasbook.data.folds import label_components

_HEAD_BYTES = 16_384
_HASH_SIDE = 16  # the hash has a bit for each of the lowest 16 × 16 DCT coefficients
_MAX_HAMMING_DISTANCE = 24
_MIN_CONTRAST = 2  # the standard deviation, in gray levels, below which the bits are noise
_SORT_COUNT, _WINDOW_SIZE = 32, 4


def find_duplicate_files(
    paths: Iterable[str], predicate: Callable[[list[str]], bool] = lambda group: True
) -> Iterator[list[str]]:
    """Yield each group of two or more paths whose files have the same bytes.

    Files are compared by size, then by their first bytes, and only then in full. Empty and
    unreadable files match nothing. A group for which ``predicate`` is false is read no further.
    """

    def partition(group: Iterable[str], key: Callable[[Path], Hashable]) -> list[list[str]]:
        parts = defaultdict(list)
        for path in group:
            with suppress(OSError, ValueError):  # the decoder reports these
                parts[key(Path(path))].append(path)
        return [part for value, part in parts.items() if value and part[1:] and predicate(part)]

    for same_size in partition(dict.fromkeys(paths), lambda file: file.stat().st_size):
        for same_head in partition(same_size, _compute_head_digest):
            yield from partition(same_head, compute_file_digest)


def cluster_near_duplicates(paths: Sequence[str]) -> np.ndarray:
    """Return a cluster number for each file, shared by resized copies and neighboring frames.

    A video is represented by its first frame. Each hash is compared with a fixed number of its
    neighbors in several random orderings of the bits, so the comparisons are linear in the files.
    """
    hashes = _load_hashes(paths)
    indices = np.flatnonzero([bool(value) for value in hashes])
    packed = np.frombuffer(b"".join(filter(None, hashes)), np.uint8).reshape(-1, _HASH_SIDE**2 // 8)
    bits, words = np.unpackbits(packed, axis=1), packed.view(np.uint64)
    edges = [np.stack([np.arange(len(paths))] * 2)]
    random = np.random.default_rng(0)
    for _ in range(_SORT_COUNT):
        keys = np.packbits(bits.take(random.permutation(bits.shape[1])[:64], axis=1), axis=1)
        order = np.argsort(keys.view(">u8")[:, 0], kind="stable")
        for offset in range(1, _WINDOW_SIZE + 1):
            pairs = np.stack([order[:-offset], order[offset:]])
            distances = np.bitwise_count(words[pairs[0]] ^ words[pairs[1]]).sum(axis=1)
            edges.append(indices[pairs[:, distances <= _MAX_HAMMING_DISTANCE]])
    # Every file has an edge to itself, and these come first.
    sources, targets = np.concatenate(edges, axis=1)
    return label_components(sources, targets)[: len(paths)]


def _compute_head_digest(file: Path) -> bytes:
    with file.open("rb") as stream:
        return sha256(stream.read(_HEAD_BYTES)).digest()


def _load_hashes(paths: Sequence[str]) -> list[bytes | None]:
    """Return the hashes from one cache entry, which is keyed by the files' sizes and times."""
    versions = np.zeros((len(paths), 3), np.int64)
    for index, path in enumerate(paths):
        with suppress(OSError, ValueError):
            status = Path(path).stat()
            versions[index] = status.st_size, status.st_mtime_ns, status.st_ctime_ns
    hashes = get_or_compute(
        compute_digest(_compute_perceptual_hash, ascii(list(paths)), versions),
        lambda: parallel_map(_compute_perceptual_hash, paths, label="Hashing files"),
    )
    # A failure to read may be temporary, so it is retried.
    return [
        _compute_perceptual_hash(path) if value is None else value
        for path, value in zip(paths, hashes, strict=True)
    ]


def _compute_perceptual_hash(path: str) -> bytes | None:
    """Return the DCT hash; empty for a uniform picture, and ``None`` for an unreadable file."""
    try:
        [(_, frame)] = read_frames(path, count=1, limit=1)
    except UnreadableError:
        return None
    gray = cv2.cvtColor(frame, cv2.COLOR_RGB2GRAY)
    thumbnail = cv2.resize(gray, (64, 64), interpolation=cv2.INTER_AREA).astype(np.float32)
    if thumbnail.std() < _MIN_CONTRAST:
        return b""
    coefficients = cv2.dct(thumbnail)[:_HASH_SIDE, :_HASH_SIDE]
    return np.packbits(coefficients > np.median(coefficients)).tobytes()
