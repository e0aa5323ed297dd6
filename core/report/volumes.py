"""For the callers that have not moved yet."""

from typing import Any

from anamode.core.report.figures import show


def volume_pictures(volumes: Any) -> list[bytes]:
    return [show(volumes)]
