"""Lists of input files, one path a line."""

import re
from pathlib import Path

from anamode.core.errors import AnamodeError
from anamode.core.io.names import PathLike
from anamode.core.io.reading import reading


def read_path_list(path: PathLike) -> list[Path]:
    """The files named, relative to the working folder.

    Blank lines, # comments, and a spreadsheet's header and empty cells are skipped.
    """
    path = Path(path)
    with reading(path, "a list of paths"):
        paths: list[Path] = []
        header_allowed = True
        # The names' bytes are kept, as a file's name need not be UTF-8.
        text = path.read_text(encoding="utf-8-sig", errors="surrogateescape")
        if "\0" in text:
            raise AnamodeError("not UTF-8 text; a list of paths saved as UTF-8 was expected.")
        for number, line in enumerate(text.split("\n"), 1):
            name = line.strip().rstrip(",;\t").strip('"')
            if not name or name.startswith("#"):
                continue
            entry = Path(name).expanduser()
            is_header = header_allowed and re.fullmatch(r"[\w ]+", name) and not entry.exists()
            header_allowed = False
            if is_header:
                continue
            if not entry.is_file():
                raise AnamodeError(
                    f"line {number} names {name!r}, which is not a file. Give one path a line, "
                    "absolute or relative to the working folder."
                )
            paths.append(entry)
        if not paths:
            raise AnamodeError("the list names no files.")
        return paths
