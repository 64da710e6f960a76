"""The entry point. Each command imports its implementation only when it runs."""

import atexit
import gc
import sys
from io import TextIOWrapper
from typing import Annotated

import typer

from fasbook import __version__
from fasbook._utils.validation import FasbookError
from fasbook.cli import calibrate, check, evaluate, export, init, metrics, run, score, site, train
from fasbook.cli.options import join_parameter_pairs

app = typer.Typer(
    help="An executable book on face anti-spoofing.",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
)
app.command("run")(run.run_chapters)
app.command("site")(site.build_run_site)
app.command("init")(init.copy_book)
app.command("check")(check.check_dataset)
app.command("train")(train.train_model)
app.command("score")(score.score_files)
app.command("calibrate")(calibrate.calibrate_model)
app.command("evaluate")(evaluate.evaluate_models)
app.command("export")(export.export_model)
app.command("metrics")(metrics.report_metrics)


def _show_version(is_requested: bool) -> None:
    if is_requested:
        print(f"fasbook {__version__}")
        raise typer.Exit


@app.callback()
def _declare_global_options(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, help="Show the version.")
    ] = False,
) -> None:
    pass


def _skip_final_collection() -> None:
    """Skip the garbage collection at interpreter shutdown, which delays the exit."""
    if "triton" not in sys.modules:  # Triton reports uncollected objects as leaks
        gc.freeze()


def main() -> None:
    """Run a command. A `FasbookError` or `OSError` exits with its message and no traceback."""
    gc.set_threshold(50_000)  # the default threshold slows the imports by a tenth
    atexit.register(_skip_final_collection)
    if isinstance(sys.stdout, TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # file names can hold any bytes
    try:
        app(list(join_parameter_pairs(sys.argv[1:])))
    except (FasbookError, OSError) as error:
        sys.exit(f"Error: {error}")
