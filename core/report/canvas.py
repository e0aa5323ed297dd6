"""For the callers that have not moved yet."""

from anamode.core.report.scenes import printable as printable
