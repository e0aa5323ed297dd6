"""For the callers that have not moved yet."""

from typing import Any

from anamode.core.report.figures import show


def tissue_picture(result: Any, scan: Any) -> bytes:
    return show(result)
