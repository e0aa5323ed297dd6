"""Checks of the parameters that a caller gives. Imports nothing heavy."""

import math
from collections.abc import Collection
from numbers import Integral, Real

from anamode.core.errors import AnamodeError


def require_choice(name: str, value: object, choices: Collection[str]) -> None:
    if not isinstance(value, str) or value not in choices:
        raise AnamodeError(f"{name} can be {', '.join(map(repr, choices))}; not {value!r}.")


def require_count(name: str, value: object, least: int = 1, most: float = math.inf) -> None:
    if (
        not isinstance(value, Integral)
        or isinstance(value, bool)
        or not least <= int(value) <= most
    ):
        limit = f"from {least:,} to {most:,}" if math.isfinite(most) else f"of {least:,} or more"
        raise AnamodeError(f"{name} must be a whole number {limit}, not {value!r}.")


def require_number(name: str, value: object, least: float, most: float = math.inf) -> None:
    if not isinstance(value, Real) or not least <= float(value) <= most:
        limit = f"from {least:g} to {most:g}" if math.isfinite(most) else f"of {least:g} or more"
        raise AnamodeError(f"{name} must be a number {limit}, not {value!r}.")


def require_instance(name: str, value: object, kind: type, source: str) -> None:
    """`source` names the call that makes one."""
    if not isinstance(value, kind):
        raise AnamodeError(f"{name} must come from {source}; it is a {type(value).__name__}.")
