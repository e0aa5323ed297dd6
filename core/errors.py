"""The one error and the one warning that anamode raises."""

import warnings
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager


class AnamodeError(ValueError):
    """Input that cannot give a right result. The message names the cause and the repair.

    It names a parameter in backticks, as `id_column`, `align="rigid"` or `force=True`, which the
    command line shows as --id-column, --align rigid and --force.
    """


class AnamodeWarning(UserWarning):
    """Something that the user should know about a result that is nonetheless right."""


def warn(message: str) -> None:
    warnings.warn(message, AnamodeWarning, stacklevel=2)


@contextmanager
def about(name: object) -> Iterator[None]:
    """Put a file's or a subject's name before any error raised inside the block."""
    try:
        yield
    except AnamodeError as error:
        raise AnamodeError(f"{name}: {error}") from error


def status(overruled: Iterable[object]) -> dict[str, str]:
    """For a summary: the mark of a result that `force` let through, given the refusals."""
    return {"status": "check"} if any(overruled) else {}


def listed(names: Sequence[str], most: int = 3) -> str:
    """The first few names, for a message."""
    return ", ".join(names[:most]) + f" and {len(names) - most} more" * (len(names) > most)
