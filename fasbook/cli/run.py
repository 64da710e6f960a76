"""``fasbook run``: execute the book's chapters."""

from pathlib import Path
from typing import Annotated, Any

import typer

from fasbook.cli import options


def run_chapters(
    chapters: Annotated[
        list[str] | None, typer.Argument(help="Such as 4 or fusion. All of them by default.")
    ] = None,
    data: Annotated[
        list[Path] | None,
        typer.Option(help="A dataset directory or manifest. May be repeated. Default: the sample."),
    ] = None,
    preset: options.Preset = "quick",
    protocol: options.Protocol = None,
    bona_fide: options.BonaFide = None,
    layout: options.Layout = None,
    parameter: options.Parameters = None,
    out: Annotated[Path | None, typer.Option(help="Default: a directory in runs/.")] = None,
    scheduler: options.Scheduler = None,
    force: Annotated[
        bool, typer.Option("--force", help="Rerun chapters that are up to date.")
    ] = False,
) -> None:
    """Execute the book's chapters on a dataset."""
    from fasbook.book.runner import run_book
    from fasbook.book.summary import format_run_summary

    values: dict[str, Any] = {"preset": preset, "out": out, "data": data, "protocol": protocol}
    values |= {"bona_fide": bona_fide, "layout": layout, "scheduler": scheduler, "force": force}
    values |= options.parse_parameters(parameter)
    if "chapters" in values:
        raise typer.BadParameter("Name chapters as arguments, not with -p: fasbook run 4 5.")
    run = run_book(chapters or [], **values)
    print(format_run_summary(run))
