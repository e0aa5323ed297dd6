"""Lists of input files, one path a line."""

from pathlib import Path

from anamode.core.errors import AnamodeError
from anamode.core.io.reading import reading


def read_path_list(path: Path) -> list[Path]:
    """The files named, relative to the working folder. Blank lines and # comments are skipped."""
    with reading(path, "a list of paths"):
        paths = []
        for number, line in enumerate(path.read_text(encoding="utf-8-sig").split("\n"), 1):
            name = line.strip()
            if not name or name.startswith("#"):
                continue
            entry = Path(name.strip('"')).expanduser()
            if not entry.is_file():
                raise AnamodeError(
                    f"line {number} names {name!r}, which is not a file. Give one path a line, "
                    "absolute or relative to the working folder."
                )
            paths.append(entry)
        if not paths:
            raise AnamodeError("the list names no files.")
        return paths
