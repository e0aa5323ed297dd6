"""A command's result as text or as JSON."""

import math
import sys
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import click

Summary = Mapping[str, Any]
# A command whose result is text, such as one number, returns that text beside its summary.
Answer = tuple[Summary, str]


def print_result(result: Summary | Answer, as_json: bool, quiet: bool) -> None:
    summary, answer = result if isinstance(result, tuple) else (result, None)
    if sys.stdout is None and (as_json or answer is not None):
        raise click.ClickException("Cannot write to standard output: it is closed.")
    if as_json:
        import json

        _echo(json.dumps(_plain(summary)))
    elif answer is not None:
        _echo(answer)
    elif not quiet:
        _echo(summary_text(summary))


def _echo(text: str) -> None:
    try:
        click.echo(text)
    except BrokenPipeError:
        raise  # click leaves quietly
    except OSError as error:
        with suppress(OSError):
            sys.stdout.close()  # or Python would try the write again on its way out
        raise click.ClickException(f"Cannot write to standard output: {error.strerror}.") from error


def summary_text(summary: Summary) -> str:
    return "\n".join(
        f"{key.replace('_', ' ')}: {_text(value)}" for key, value in _plain(summary).items()
    )


def _plain(value: Any) -> Any:
    """`value` in the types that JSON has."""
    if hasattr(value, "tolist"):
        value = value.tolist()
    if isinstance(value, Mapping):
        return {str(key): _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    if isinstance(value, float) and not math.isfinite(value):
        return None
    return str(value) if isinstance(value, Path) else value


def _text(value: Any) -> str:
    if isinstance(value, dict):
        return ", ".join(f"{key} {_text(item)}" for key, item in value.items())
    if isinstance(value, list):
        if any(isinstance(item, dict | list) for item in value):
            return "".join(f"\n  {_text(item)}" for item in value)
        return " ".join(map(_text, value)) or "none"
    if isinstance(value, float):
        return f"{value:.2f}" if 100 <= abs(value) < 1e12 else f"{value:.4g}"
    return "undefined" if value is None else str(value)
