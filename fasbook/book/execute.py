"""Execution of one chapter with papermill, and the export and redaction of its outputs."""

import asyncio
import logging
import os
import re
import sys
from base64 import b64decode
from collections import Counter
from collections.abc import Mapping
from copy import deepcopy
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from threading import Event, Thread
from typing import Any

import nbformat
import papermill
from jupyter_client import AsyncKernelManager
from jupyter_client.kernelspec import KernelSpecManager
from nbclient.exceptions import DeadKernelError
from papermill.translators import PythonTranslator
from traitlets import default
from traitlets.config import Config

from fasbook._utils.cache import get_cache_directory
from fasbook.book.kernel import FIGURE_FORMATS, LATEX_MIME_TYPE
from fasbook.book.source import Chapter

_KERNELSPEC = {"name": "python3", "display_name": "Python 3", "language": "python"}
_KERNEL_ARGUMENTS = ("--ext=fasbook.book.kernel", "--IPKernelApp.capture_fd_output=False")
# glibc otherwise returns a network's activations to the system, and every batch faults them in.
_ALLOCATOR_OPTIONS = {"MALLOC_MMAP_THRESHOLD_": str(2**25), "MALLOC_TRIM_THRESHOLD_": str(2**28)}
_EPILOGUE = "__import__('fasbook.book.kernel').book.kernel.has_user_modules()"


@dataclass(frozen=True)
class ExecutionResult:
    """The error that stopped a chapter, if any, and whether it imported a user's module."""

    error_message: str | None = None
    has_user_modules: bool = False


class _CurrentInterpreterManager(AsyncKernelManager):
    """Starts this interpreter, whichever kernel the user has registered as ``python3``."""

    canceled: Event  # setting it kills the kernel

    @default("kernel_spec_manager")
    def _kernel_spec_manager_default(self) -> KernelSpecManager:
        return KernelSpecManager(kernel_dirs=[])

    async def start_kernel(self, **options: Any) -> None:  # type: ignore[override]
        await super().start_kernel(**options, env=_ALLOCATOR_OPTIONS | os.environ)
        Thread(target=self._kill_on_cancellation, daemon=True).start()

    def _kill_on_cancellation(self) -> None:
        self.canceled.wait()
        if self.provisioner:
            asyncio.run(self.provisioner.kill())


def execute_chapter(
    chapter: Chapter,
    parameters: Mapping[str, Any],
    output_directory: Path,
    private_paths: Mapping[str, str],
    canceled: Event,
) -> ExecutionResult:
    """Run a chapter in the working directory, and write its notebook, figures and tables.

    ``private_paths`` maps each path that the page must not show to its replacement. Setting
    ``canceled`` kills the kernel.
    """
    source = deepcopy(chapter.notebook)
    source.metadata.kernelspec = _KERNELSPEC
    source.cells.append(nbformat.v4.new_code_cell(_EPILOGUE))
    logging.getLogger("papermill").setLevel(logging.CRITICAL)  # errors are returned, not logged
    manager_class = type("Manager", (_CurrentInterpreterManager,), {"canceled": canceled})
    error_message = None
    with TemporaryDirectory() as directory:
        path = Path(directory, "chapter.ipynb")
        nbformat.write(source, path)
        # Other users of a machine can connect to a TCP port, but not to a private socket file.
        sockets = {} if sys.platform == "win32" else {"transport": "ipc", "ip": f"{directory}/ipc"}
        try:
            papermill.execute_notebook(
                path,
                path,
                parameters={**parameters, "out": str(output_directory)},
                kernel_manager_class=manager_class,
                extra_arguments=list(_KERNEL_ARGUMENTS),
                config=Config(KernelManager=sockets),
                shutdown_kernel="immediate",  # a graceful shutdown waits for its child processes
                request_save_on_cell_execute=False,
                progress_bar={"desc": chapter.name, "disable": None, "leave": False},
            )
        except papermill.PapermillExecutionError as error:
            traceback = re.sub(r"\x1b\[[\d;]*m", "", "\n".join(error.traceback))
            is_user_error = error.ename in ("FasbookError", "DatasetError")
            error_message = error.evalue if is_user_error else traceback
        except DeadKernelError:
            error_message = "The kernel died, usually for lack of memory. "
            error_message += "Add -p jobs 1, or reduce frames or trees."
        notebook = nbformat.read(path, as_version=4)
    epilogue_outputs = notebook.cells.pop().outputs
    _export_outputs(notebook, chapter.name, output_directory)
    _redact_notebook(notebook, parameters, {**private_paths, str(output_directory): "out"})
    (output_directory / "notebooks").mkdir(parents=True, exist_ok=True)
    nbformat.write(notebook, output_directory / "notebooks" / f"{chapter.name}.ipynb")
    values = [output.get("data", {}).get("text/plain") for output in epilogue_outputs]
    return ExecutionResult(error_message, "False" not in values)


def _export_outputs(notebook: Any, chapter_name: str, output_directory: Path) -> None:
    """Move each PDF, SVG and LaTeX output to a file that is named after its cell's label."""
    counts: Counter[tuple[str, str]] = Counter()
    for cell in notebook.cells:
        label = re.search(r"(?m)^#\| label: ([\w-]+)", cell.source)
        name = label[1] if label else f"cell-{cell.get('execution_count')}"
        for data in (output.data for output in cell.get("outputs", []) if "data" in output):
            for mime_type, suffix in {**FIGURE_FORMATS, LATEX_MIME_TYPE: "tex"}.items():
                is_table = mime_type == LATEX_MIME_TYPE
                if mime_type not in data or not (is_table or FIGURE_FORMATS.keys() <= data.keys()):
                    continue
                counts[name, suffix] += 1
                stem = name if counts[name, suffix] == 1 else f"{name}-{counts[name, suffix]}"
                directory = output_directory / ("tables" if is_table else "figures") / chapter_name
                directory.mkdir(parents=True, exist_ok=True)
                content = data[mime_type].encode() if is_table else b64decode(data[mime_type])
                (directory / f"{stem}.{suffix}").write_bytes(content)
            data.pop(LATEX_MIME_TYPE, None)
            if data.pop("application/pdf", None):
                data.pop("image/svg+xml", None)


def _redact_notebook(
    notebook: Any, parameters: Mapping[str, Any], private_paths: Mapping[str, str]
) -> None:
    """Remove paths, error messages and execution metadata."""
    replacements = {sys.prefix: "…", str(Path(__file__).parents[2]): "…", str(Path.home()): "~"}
    replacements |= {str(get_cache_directory()): "cache", str(Path.cwd()): ".", **private_paths}
    prefixes = sorted((path for path in replacements if len(path) > 1), key=len, reverse=True)
    # The rest of a path can name a person, and can contain spaces.
    pattern = re.compile(rf"(?<![\w/<])({'|'.join(map(re.escape, prefixes))})(?!\w)(/[^\n\"<]*)?")

    def redact(value: Any) -> Any:
        if isinstance(value, list):
            return [redact(item) for item in value]
        if isinstance(value, dict):
            return {key: redact(item) for key, item in value.items() if key != "scheduler"}
        if isinstance(value, str):
            return pattern.sub(lambda match: replacements[match[1]] + "/…" * bool(match[2]), value)
        return value

    for key in ("papermill", "widgets", "jupytext"):
        notebook.metadata.pop(key, None)
    for cell in notebook.cells:
        for key in ("papermill", "execution"):
            cell.metadata.pop(key, None)
        if "injected-parameters" in cell.metadata.get("tags", []):
            cell.source = PythonTranslator.codify(redact(dict(parameters))).strip()
        for output in cell.get("outputs", []):
            if output.output_type == "error":  # any message may name a file or a subject
                output.evalue = "The message was printed on the terminal."
                output.traceback = [f"{output.ename}: {output.evalue}"]
            for fields in (output, output.get("data", {})):
                fields.update({k: redact(v) for k, v in fields.items() if k.startswith("text")})
