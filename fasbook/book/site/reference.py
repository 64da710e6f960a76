"""The API reference: each subpackage's exports, with docstrings parsed by numpydoc."""

import inspect
import re
import textwrap
from annotationlib import Format
from collections.abc import Iterator
from functools import cached_property
from importlib import import_module
from typing import Any

from numpydoc.docscrape import NumpyDocString

SUBPACKAGES = ("data", "features", "models", "evaluation", "experiments", "book")
_LIST_SECTIONS = ("Parameters", "Attributes", "Returns", "Yields", "Raises", "Warns")


def format_reference_page(subpackage: str) -> str:
    """Format the exports of one of `SUBPACKAGES` as MyST Markdown."""
    module = import_module(f"fasbook.{subpackage}")
    blocks = [f"---\ntitle: {module.__name__}\n---", *_format_docstring(module)]
    for name in module.__all__:
        blocks += [f"## `{name}`", *_format_entry(name, getattr(module, name))]
    return "\n\n".join(filter(None, blocks)) + "\n"


def _format_entry(name: str, value: Any) -> Iterator[str]:
    if not callable(value):
        is_mapping = isinstance(value, dict)
        yield _format_code(f"list({name}) = {list(value)}" if is_mapping else f"{name} = {value!r}")
        return
    yield _format_code(name + _format_signature(value))
    yield from _format_docstring(value)
    # scikit-learn adds methods to every estimator, so each member's own module is checked.
    for key, member in vars(value).items() if inspect.isclass(value) else ():
        is_property = isinstance(member, property | cached_property)
        member = member if is_property else getattr(value, key, None)
        module_name = getattr(member, "__module__", None) or ""
        is_method = inspect.isroutine(member) and module_name.startswith("fasbook")
        if not key.startswith("_") and (is_property or is_method):
            yield _format_code(f"{name}.{key}{'' if is_property else _format_signature(member)}")
            yield from _format_docstring(member)


def _format_code(code: str) -> str:
    text = textwrap.fill(code, 80, subsequent_indent="    ", break_on_hyphens=False)
    return f"```python\n{text}\n```"


def _format_signature(function: Any) -> str:
    """Format a signature without annotations, because the docstrings give the types."""
    signature = inspect.signature(function, annotation_format=Format.FORWARDREF)
    parameters = [
        parameter.replace(annotation=parameter.empty)
        for parameter in signature.parameters.values()
        if parameter.name != "self" and not parameter.name.startswith("_")
    ]
    return re.sub(r"<function (\S+) at \w+>", r"\1", str(inspect.Signature(parameters)))


def _format_docstring(value: Any) -> Iterator[str]:
    sections = NumpyDocString(re.sub(r":\w+:`", "`", inspect.cleandoc(value.__doc__ or "")))
    yield from ("\n".join(sections[name]) for name in ("Summary", "Extended Summary"))
    for title in (*_LIST_SECTIONS, "Notes", "References", "Examples"):
        if not sections[title]:
            continue
        yield f"**{title}**"
        if title in _LIST_SECTIONS:
            for name, type_name, lines in sections[title]:
                term = " : ".join(filter(None, [name, type_name])).replace("`", "")
                yield f"- `{term}` {' '.join(map(str.strip, lines))}"
        else:
            text = "\n".join(sections[title])
            yield f"```python\n{text}\n```" if title == "Examples" else text
