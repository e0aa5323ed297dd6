from pathlib import Path

import pytest

from anamode.core.errors import AnamodeError
from anamode.core.io.lists import read_path_list

NAMES = ["a.ply", "Größe 1, #2.ply"]


@pytest.fixture
def listing(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in NAMES:
        Path(name).touch()

    def listing(content):
        Path("list.txt").write_bytes(content)
        return read_path_list(Path("list.txt"))

    return listing


@pytest.mark.parametrize(
    "layout",
    ["{}\n{}\n", "{}\n{}", "\ufeff{}\r\n{}\r\n", "{}\r{}\r", '# cohort\n\n  {}\t\n"{}"\n\n'],
)
def test_a_list_reads_the_same_however_it_was_saved(listing, layout):
    assert listing(layout.format(*NAMES).encode()) == list(map(Path, NAMES))


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"a.ply\n\nb.ply\n", "line 3 names 'b.ply', which is not a file"),
        (b".\n", "line 1 names '.', which is not a file"),
        (b"# nothing\n", "the list names no files"),
        (b"", "the file is empty"),
        ("a.ply\n".encode("utf-16"), "not UTF-8"),
    ],
)
def test_a_bad_list_is_refused_with_its_line(listing, content, cause):
    with pytest.raises(AnamodeError, match=f"list.txt: {cause}"):
        listing(content)


def test_a_spreadsheets_header_and_empty_cells_are_skipped(listing):
    assert listing(b'Mesh file,\r\n"a.ply",\r\n,\r\n') == listing(b"a.ply")
