"""3D Slicer's coordinate tag, as it appears in a header or a comment."""

import re

_HEADER_BYTES = 2048


def space_tag(content: bytes) -> str:
    match = re.search(rb"SPACE=(LPS|RAS)", content[:_HEADER_BYTES])
    return match[1].decode() if match else ""


def banner(space: str) -> str:
    return f"anamode output. SPACE={space}" if space else "anamode output."
