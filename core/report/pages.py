"""HTML pages, filled from the Jinja templates beside this file. They extend `page.html`."""

from base64 import b64encode
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from jinja2 import Environment, FileSystemLoader, StrictUndefined


def filled(
    template: str, filters: Mapping[str, Callable[..., Any]] | None = None, /, **values: object
) -> bytes:
    """The page, with every value escaped. The filter `base64` is for embedding a file's bytes."""
    environment = Environment(
        loader=FileSystemLoader(Path(__file__).parent),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {"base64": lambda data: b64encode(data).decode(), **(filters or {})}
    return environment.get_template(template).render(values).encode(errors="backslashreplace")
