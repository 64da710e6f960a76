"""``fasbook init``: a copy of the book to edit."""

import shlex
from pathlib import Path
from typing import Annotated

import typer

from fasbook._utils.validation import FasbookError


def copy_book(directory: Annotated[Path, typer.Argument(help="Where to put the copy.")]) -> None:
    """Make a copy of the book to edit."""
    from fasbook.book.source import copy_files, get_installed_book_directory, list_book_files

    source = get_installed_book_directory()
    files = list_book_files(source)
    if directory.is_file():
        raise FasbookError(f"{directory} is a file. Name a directory for the copy.")
    for file in files:
        if (directory / file).exists() or (directory / file).is_symlink():
            raise FasbookError(
                f"{directory / file} exists, and init overwrites nothing. Name another directory."
            )
    copy_files(files, source, directory)
    print(
        f"Copied the book to {directory}. There, fasbook runs the chapters as you edit them:\n\n"
        f"  cd {shlex.quote(str(directory))}\n  jupyter lab\n  fasbook run"
    )
