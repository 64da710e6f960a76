"""``fasbook site``: the site of a run."""

import shlex
import sys
from pathlib import Path
from typing import Annotated

import typer


def build_run_site(
    directory: Annotated[Path, typer.Argument(help="A directory written by `fasbook run`.")],
    theme: Annotated[
        Path | None, typer.Option(help="A local copy of MyST's book theme. Default: download it.")
    ] = None,
) -> None:
    """Turn a run into a static site, in DIRECTORY/site."""
    from fasbook.book.site.build import build_site
    from fasbook.experiments.run_directory import RunDirectory

    run = RunDirectory(directory.expanduser())
    site_directory = build_site(run, theme)
    if run.read_metadata()["parameters"].get("show_faces"):
        print("show_faces was set, so the site shows faces from the dataset.", file=sys.stderr)
    command = [sys.executable, "-m", "http.server", "--bind", "127.0.0.1", "--directory"]
    print(f"The site is in {site_directory}. To serve it at http://127.0.0.1:8000:\n")
    print(f"  {shlex.join([*command, str(site_directory)])}")
