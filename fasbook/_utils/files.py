"""Atomic file writes."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from uuid import uuid4


@contextmanager
def atomic_write(path: Path, mode: int = 0o666) -> Iterator[Path]:
    """Yield a temporary path that is renamed to ``path`` if the block succeeds.

    The file gets the permissions ``mode & ~umask``, even if the writer recreates it.
    """
    path.parent.mkdir(parents=True, exist_ok=True)
    temporary_path = path.with_name(f".{uuid4().hex}.partial")
    try:
        temporary_path.touch(mode)
        permissions = temporary_path.stat().st_mode
        yield temporary_path
        if temporary_path.stat().st_mode != permissions:  # some file systems refuse chmod
            temporary_path.chmod(permissions)
        temporary_path.replace(path)
    finally:
        temporary_path.unlink(missing_ok=True)
