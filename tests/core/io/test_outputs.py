import os
import tempfile
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext, suppress
from pathlib import Path
from threading import Barrier

import pytest

from anamode.core.errors import AnamodeError
from anamode.core.io.outputs import (
    check_folder,
    check_outputs,
    protecting,
    remove,
    source_mark,
    together,
    write_bytes,
)
from anamode.core.io.reading import reading

NOBODY = 65534


def names_in(folder):
    return sorted(str(path.relative_to(folder)) for path in folder.rglob("*"))


def test_files_appear_only_when_their_block_ends(tmp_path):
    with together():
        write_bytes(tmp_path / "new/a.txt", b"a")
        assert not (tmp_path / "new/a.txt").exists()
    assert names_in(tmp_path) == ["new", "new/a.txt"]


def test_a_failure_keeps_old_files_and_finished_subjects_and_nothing_else(tmp_path):
    (tmp_path / "old.txt").write_bytes(b"old")
    with pytest.raises(KeyError), together():
        write_bytes(tmp_path / "old.txt", b"new")
        write_bytes(tmp_path / "made/deep/a.txt", b"new")
        with together():
            write_bytes(tmp_path / "made/subject.txt", b"finished")
        raise KeyError
    assert names_in(tmp_path) == ["made", "made/subject.txt", "old.txt"]
    assert (tmp_path / "old.txt").read_bytes() == b"old"


def test_a_folder_in_the_way_of_a_later_output_costs_no_earlier_one(tmp_path):
    (tmp_path / "b.txt").mkdir()
    with pytest.raises(AnamodeError, match="is a folder"), together():
        write_bytes(tmp_path / "a.txt", b"a")
        write_bytes(tmp_path / "b.txt", b"b")
    assert names_in(tmp_path) == ["b.txt"]


def test_a_pipe_is_not_replaced_by_a_file(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    (tmp_path / "a.txt").symlink_to("pipe")
    with pytest.raises(AnamodeError, match="a device or a pipe"):
        write_bytes(tmp_path / "a.txt", b"a")
    assert (tmp_path / "pipe").is_fifo()


@pytest.mark.parametrize("present", [True, False])
def test_a_link_is_replaced_and_what_it_led_to_is_kept(tmp_path, present):
    if present:  # as in git-annex's store
        (tmp_path / "stored").write_bytes(b"old")
        (tmp_path / "stored").chmod(0o400)
    (tmp_path / "link.txt").symlink_to("stored")
    write_bytes(tmp_path / "link.txt", b"new")
    expected = {"link.txt": b"new", **({"stored": b"old"} if present else {})}
    assert {path.name: path.read_bytes() for path in tmp_path.iterdir()} == expected


def test_a_private_file_stays_private_and_a_write_protected_one_is_kept(tmp_path):
    path = tmp_path / "a.txt"
    path.touch(0o600)
    write_bytes(path, b"first")
    assert path.stat().st_mode & 0o777 == 0o600
    path.chmod(0o444)
    with pytest.raises(AnamodeError, match="write-protected"):
        write_bytes(path, b"second")
    assert path.read_bytes() == b"first"


def test_a_file_that_a_command_reads_is_not_replaced_even_if_it_is_read_last(tmp_path):
    (tmp_path / "a.txt").write_bytes(b"old")
    with pytest.raises(AnamodeError, match="also an input"), protecting([]), together():
        write_bytes(tmp_path / "a.txt", b"new")
        with reading(tmp_path / "a.txt", "a table"):
            pass
    assert (tmp_path / "a.txt").read_bytes() == b"old"


def test_of_subjects_with_one_name_only_the_first_gets_it_when_their_jobs_race(tmp_path):
    def job(number):
        source, output = tmp_path / f"sub-{number}/femur.nii", tmp_path / "out/femur.txt"
        with suppress(AnamodeError), together():
            write_bytes(output, source_mark(source, output).encode(), source=source)
            everyone.wait()
        return output.read_text() == source_mark(source, output)

    everyone = Barrier(8)
    with ThreadPoolExecutor(8) as pool:
        assert sum(pool.map(job, range(8))) == 1
    assert names_in(tmp_path) == ["out", "out/femur.txt"]


def test_the_longest_name_that_the_folder_takes_can_be_written(tmp_path):
    longest = os.pathconf(tmp_path, "PC_NAME_MAX")
    write_bytes(tmp_path / ".txt".rjust(longest, "a"), b"a")
    with pytest.raises(AnamodeError, match="too long"):
        write_bytes(tmp_path / ".txt".rjust(longest + 1, "a"), b"a")
    assert len(names_in(tmp_path)) == 1


def test_jobs_that_write_one_name_at_once_leave_one_whole_file(tmp_path):
    def job(number):
        with suppress(KeyError), together():
            write_bytes(tmp_path / "new/same.txt", bytes([number]) * 100_000)
            write_bytes(tmp_path / f"new/{number}.txt", b"own")
            if number % 2:
                raise KeyError

    with ThreadPoolExecutor(8) as pool:
        list(pool.map(job, range(40)))
    assert len(names_in(tmp_path / "new")) == 21
    content = (tmp_path / "new/same.txt").read_bytes()
    assert content == content[:1] * 100_000 and content[0] % 2 == 0


def test_a_job_survives_a_failing_neighbour_that_removes_their_new_folder(tmp_path, monkeypatch):
    make = Path.mkdir

    def made_and_removed(folder, **options):
        make(folder, **options)
        folder.rmdir()
        monkeypatch.undo()

    monkeypatch.setattr(Path, "mkdir", made_and_removed)
    write_bytes(tmp_path / "new/a.txt", b"a")
    assert names_in(tmp_path) == ["new", "new/a.txt"]


@pytest.mark.parametrize("alias", [Path.symlink_to, Path.hardlink_to])
def test_an_output_that_is_an_input_under_another_name_is_refused(tmp_path, alias):
    (tmp_path / "scan.nii").touch()
    alias(tmp_path / "labels.nii", tmp_path / "scan.nii")
    with pytest.raises(AnamodeError, match="also an input"), protecting([tmp_path / "scan.nii"]):
        check_outputs([tmp_path / "labels.nii"])


def test_two_outputs_of_one_name_are_refused(tmp_path):
    with pytest.raises(AnamodeError, match="two outputs"):
        check_outputs([tmp_path / "a.txt", tmp_path / "b/../a.txt"])


def test_a_file_in_the_way_of_the_folder_is_named(tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(AnamodeError, match="file is a file, not a folder"):
        check_outputs([tmp_path / "file/new/a.txt"])


@pytest.fixture
def locked():
    """A folder that this user can't write in. Root can write anywhere, so it steps down."""
    user = os.getuid()
    with tempfile.TemporaryDirectory() as folder:
        Path(folder).chmod(0o555)
        if user == 0:
            os.setresuid(NOBODY, NOBODY, 0)
        yield Path(folder)
        os.setreuid(-1, user)
        os.setreuid(user, user)


def test_an_unwritable_folder_is_refused_early_and_late(locked):
    with pytest.raises(AnamodeError, match=r"Cannot write .*[Pp]ermission"):
        check_folder(locked / "new")
    with pytest.raises(AnamodeError, match=r"a\.txt: Permission denied"):
        write_bytes(locked / "a.txt", b"a")


def test_an_outdated_file_goes_only_if_the_new_ones_come(tmp_path):
    for name in "abc":
        (tmp_path / name).touch()
    with suppress(KeyError), together():
        remove(tmp_path / "a")
        raise KeyError
    with together():
        remove(tmp_path / "b")
        remove(tmp_path / "c")
        write_bytes(tmp_path / "c", b"new")
    assert names_in(tmp_path) == ["a", "c"]


@pytest.mark.parametrize(
    ("old", "named", "replaced"),
    [
        (b"subject,mode_1,mode_2,mode_3\na,1,2,3\n", True, True),
        (b"", True, True),
        (b"subject,age,group\na,1,x\n", True, False),
        (b"subject,age,group\na,1,x\n", False, False),
        (b"subject\na\n", True, False),
        (b"subject,mode_1,age\na,1,60\n", True, False),
        (b"subject,mode_1,age\na,1,60\n", False, True),
        (b'"subject","mode_1"\n"a",1\n', True, False),
        (b"subject,mode_1\r\na,1\r\n", True, False),
    ],
)
def test_a_table_replaces_only_one_of_its_own_kind(tmp_path, old, named, replaced):
    path, new = tmp_path / "scores.CSV", b"subject,mode_1\nb,4\n"
    path.write_bytes(old)
    refusal = nullcontext() if replaced else pytest.raises(AnamodeError, match="other columns")
    with refusal, together([path] * named):
        write_bytes(tmp_path / "model.npz", b"new")
        write_bytes(path, new)
    assert path.read_bytes() == (new if replaced else old)
    assert (tmp_path / "model.npz").exists() == replaced
