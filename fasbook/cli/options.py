"""Options that several commands share, and the parsing of ``-p NAME VALUE``."""

from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any

import typer

Data = Annotated[Path, typer.Option(help="A dataset directory or a manifest file.")]
Model = Annotated[Path, typer.Argument(help="A file written by `fasbook train`.")]
ModelOut = Annotated[Path, typer.Option(help="The model file to write.")]
Trust = Annotated[
    list[str] | None,
    typer.Option(metavar="MODULE", help="A module of yours that the model may import."),
]
Preset = Annotated[str, typer.Option(help="smoke, quick or paper.")]
Protocol = Annotated[str | None, typer.Option(help="A benchmark's protocol, such as 1 or 3.2.")]
BonaFide = Annotated[str | None, typer.Option(help="The label of live faces, if it is 0 or 1.")]
Layout = Annotated[
    str | None, typer.Option(help="The meaning of each directory level. Default: inferred.")
]
Apcer = Annotated[float | None, typer.Option(help="Accept at most this percentage of attacks.")]
Bpcer = Annotated[float | None, typer.Option(help="Reject at most this percentage of live faces.")]
Scheduler = Annotated[
    str | None,
    typer.Option(
        metavar="ADDRESS", envvar="FASBOOK_SCHEDULER", help="The address of a Dask scheduler."
    ),
]
Parameters = Annotated[
    list[str] | None,
    typer.Option("-p", metavar="NAME VALUE", help="Set a parameter. May be repeated."),
]

# These stay strings: "3.10" and "007" must not be parsed as numbers.
_TEXT_PARAMETERS = ("data", "out", "protocol", "bona_fide", "layout")


def join_parameter_pairs(arguments: list[str]) -> Iterator[str]:
    """Rewrite ``-p NAME VALUE`` as ``-p NAME=VALUE``. Typer repeats only single-value options."""
    remaining = iter(arguments)
    for argument in remaining:
        yield argument
        if argument == "-p":
            name = next(remaining, "")
            yield name if "=" in name else f"{name}={next(remaining, '')}"


def parse_parameters(assignments: list[str] | None) -> dict[str, Any]:
    """Parse ``NAME=VALUE`` strings into numbers, booleans, None or strings, by name."""
    pairs = (assignment.partition("=") for assignment in assignments or [])
    return {
        name: text if name in _TEXT_PARAMETERS else _parse_value(text) for name, _, text in pairs
    }


def _parse_value(text: str) -> Any:
    for number_type in (int, float):
        try:
            return number_type(text)
        except ValueError:
            pass
    return {"true": True, "false": False, "none": None}.get(text.lower(), text)
