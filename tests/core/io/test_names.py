from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from anamode.core.errors import AnamodeError
from anamode.core.io.names import subject_names


@pytest.mark.parametrize(
    ("paths", "expected"),
    [
        ("a/one.ply b/two.v2.PLY c/t1.NII.gz", "one two.v2 t1"),
        ("a/femur.ply b/femur.ply a/talus.ply", "a_femur b_femur talus"),
        ("a/surf/lh.white b/surf/lh.white b/lh.vtk", "a_surf_lh.white b_surf_lh.white lh"),
        ("a/femur.ply a/femur.stl", "femur.ply femur.stl"),
    ],
)
def test_a_name_is_the_stem_with_only_as_much_more_as_tells_it_apart(paths, expected):
    assert subject_names(list(map(Path, paths.split()))) == expected.split()


@given(st.sets(st.from_regex(r"/((a|b|a_b|b_a)/){0,3}(a|b|a_b)\.(ply|stl)", fullmatch=True)))
def test_distinct_files_get_distinct_names(paths):
    assert len(set(subject_names(list(map(Path, paths))))) == len(paths)


def test_a_file_given_twice_is_refused():
    with pytest.raises(AnamodeError, match=r"a\.ply is given 2 times"):
        subject_names([Path("a.ply"), Path("b.ply"), Path.cwd() / "a.ply"])
