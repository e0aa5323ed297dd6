"""For the callers that have not moved yet."""

from typing import Any

from anamode.core.report.figures import show


def quality_plot(quality: Any, kind: str) -> bytes:
    return show(quality, kind)
