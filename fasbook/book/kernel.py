"""The IPython extension that a chapter's kernel loads under ``fasbook run``."""

import gc
import site
import sys
import threading
from base64 import b64encode
from functools import partial
from io import BytesIO
from pathlib import Path
from typing import Any

from tqdm import tqdm

from fasbook.book.latex import format_latex_table

FIGURE_FORMATS = {"application/pdf": "pdf", "image/svg+xml": "svg"}
LATEX_MIME_TYPE = "application/vnd.fasbook.latex"


def load_ipython_extension(shell: Any) -> None:
    """Add PDF and SVG to each figure's output, and LaTeX to each table's."""
    sys.stderr = sys.__stderr__  # warnings and progress bars go to the terminal, not to the page
    tqdm.set_lock(threading.RLock())  # its default semaphore is reported as leaked at shutdown
    gc.set_threshold(100_000)  # the default scans the heap many times while torch is imported
    register = shell.display_formatter.mimebundle_formatter.for_type
    register("matplotlib.figure.Figure", partial(_render_figure, shell))
    register("pandas.DataFrame", _render_table)
    register("pandas.io.formats.style.Styler", lambda styler: _render_table(styler.data))


def has_user_modules() -> bool:
    """Return whether a module was imported from outside fasbook and the installed libraries."""
    roots = (sys.prefix, sys.base_prefix, site.getusersitepackages(), Path(__file__).parents[1])
    files = {getattr(module, "__dict__", {}).get("__file__") for module in [*sys.modules.values()]}
    return any(not file.startswith(tuple(map(str, roots))) for file in files if file)


def _render_figure(shell: Any, figure: Any) -> dict[str, str]:
    import matplotlib

    # The inline backend's printer would render the PNG a second time.
    shell.display_formatter.formatters["image/png"].pop(matplotlib.figure.Figure, None)
    figure.draw_without_rendering()
    bounds, engine = figure.get_tightbbox().padded(0.05), figure.get_layout_engine()
    bundle = {}
    options: Any = {"pdf.fonttype": 42, "svg.fonttype": "none"}
    options |= {"figure.constrained_layout.use": False, "figure.autolayout": False}
    with matplotlib.rc_context(options):
        figure.set_layout_engine(None)  # with any engine, even "none", savefig draws twice
        for mime_type, suffix in {"image/png": "png", **FIGURE_FORMATS}.items():
            file = BytesIO()
            dpi = "figure" if suffix == "png" else 200  # the resolution of embedded images
            figure.savefig(file, format=suffix, bbox_inches=bounds, dpi=dpi)
            bundle[mime_type] = b64encode(file.getvalue()).decode()
    if engine:
        figure.set_layout_engine(engine)
    return bundle


def _render_table(table: Any) -> dict[str, str]:
    return {LATEX_MIME_TYPE: format_latex_table(table)}
