"""The MyST build: downloading the theme, rendering the pages and replacing the earlier site."""

import os
import re
import shutil
import subprocess
import sys
from importlib.metadata import version
from pathlib import Path
from tempfile import TemporaryDirectory

from fasbook._utils.cache import get_cache_directory
from fasbook._utils.validation import FasbookError
from fasbook.book.site.pages import list_finished_chapters
from fasbook.book.site.project import write_project
from fasbook.experiments.run_directory import RunDirectory

_LISTING_NAME = ".fasbook-site"  # lists a build's entries; the next build deletes only those
_TIMEOUT_SECONDS = 1200  # MyST has no timeout for a theme server that fails to start


def build_site(run: RunDirectory, theme: Path | None = None) -> Path:
    """Build the static site of a run, as ``fasbook site`` does.

    Parameters
    ----------
    run : RunDirectory
        A run with at least one finished chapter.
    theme : Path, optional
        A local copy of MyST's book theme. Default: download it into the cache.

    Returns
    -------
    Path
        The run's ``site`` directory. If the build fails, an earlier site is unchanged.
    """
    if not list_finished_chapters(run):
        raise FasbookError(
            f"{run.path} holds no finished chapter. Name a directory that `fasbook run` wrote."
        )
    site = run.path / "site"
    is_occupied = site.is_file() or (site.is_dir() and any(site.iterdir()))
    if is_occupied and not (site / _LISTING_NAME).exists():
        raise FasbookError(f"{site} is not a site that fasbook built. Move or remove it.")
    theme = theme.expanduser().resolve() if theme else _download_theme()
    if not ((theme / "template.yml").is_file() and (theme / "public").is_dir()):
        raise FasbookError(
            f"{theme} is not a built MyST theme, which holds template.yml and public/. "
            "Name a copy of github.com/myst-templates/book-theme."
        )
    with run.lock(), TemporaryDirectory() as temporary_directory:
        project = Path(temporary_directory).resolve()
        write_project(run, project, theme)
        # Not --strict, with which some versions of MyST request every external link.
        for line in find_diagnostics(run_myst(project, "build", "--html")):
            print(line, file=sys.stderr)
        html = project / "_build" / "html"
        clear_site(site)
        site.mkdir(exist_ok=True)
        listing = "\n".join(sorted(entry.name for entry in html.iterdir()))
        (site / _LISTING_NAME).write_text(listing, encoding="utf-8")
        shutil.copytree(html, site, dirs_exist_ok=True)
    return site


def run_myst(directory: Path, *arguments: str) -> str:
    """Run MyST in ``directory``, and return its output."""
    # A conda environment's Node.js is not on the PATH until the environment is activated.
    path = os.pathsep.join([str(Path(sys.executable).parent), *os.get_exec_path()])
    if not shutil.which("node", path=path):
        raise FasbookError("MyST needs Node.js 26 or later. Install it, with npm, and try again.")
    try:
        process = subprocess.run(
            [sys.executable, "-m", "mystmd_py.main", *arguments],
            cwd=directory,
            env=os.environ | {"PATH": path, "HOST": "localhost", "FORCE_COLOR": "0"},
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            encoding="utf-8",
            timeout=_TIMEOUT_SECONDS,
        )
    except subprocess.TimeoutExpired:
        raise FasbookError(
            f"MyST timed out after {_TIMEOUT_SECONDS} s. Check that `npm run start` works in the "
            "theme's directory."
        ) from None
    if process.returncode or "Error fetching" in process.stdout:  # a missing page exits with 0
        lines = find_diagnostics(process.stdout) or process.stdout.strip().splitlines()[-5:]
        raise FasbookError("\n".join(["MyST failed:", *lines]))
    return process.stdout


def find_diagnostics(log: str) -> list[str]:
    """Return the warnings and errors in MyST's output."""
    return list(dict.fromkeys(re.findall(r"(?m)^(?:⚠|⛔|Error fetching).*", log)))


def clear_site(site: Path) -> None:
    """Delete an earlier build, and keep the entries that a user added, such as ``CNAME``."""
    if (site / _LISTING_NAME).exists():
        names = (site / _LISTING_NAME).read_text(encoding="utf-8").splitlines()
        for entry in [entry for entry in site.iterdir() if entry.name in names]:
            shutil.rmtree(entry) if entry.is_dir() else entry.unlink()


def _download_theme() -> Path:
    theme = get_cache_directory() / f"book-theme-{version('mystmd')}"
    if not theme.exists():
        with TemporaryDirectory(dir=theme.parent) as directory:
            try:
                run_myst(Path(directory), "templates", "download", "--site", "book-theme", "theme")
            except FasbookError as error:
                raise FasbookError(
                    f"{error}\nMyST's book theme was not downloaded. Without a network, copy "
                    "github.com/myst-templates/book-theme from another machine, after `npm ci` in "
                    "it there, and name the copy with --theme DIR (for make, THEME=DIR)."
                ) from None
            Path(directory, "theme").rename(theme)
    return theme
