import json
import warnings

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from anamode.core.errors import AnamodeError, AnamodeWarning
from anamode.core.io.landmarks import (
    is_landmark_file,
    read_landmarks,
    read_specimens,
    write_landmarks,
)
from anamode.core.shape.landmarks import Landmarks

GAP = [np.nan] * 3
POINTS = np.array([[1.5, 2, -3], GAP, [7, 8.25, 9], [4, 0, 6]])
FLAT = POINTS * [1, 1, 0]


def markups(scale=1, **settings):
    entries = [{"label": "abcd"[n], "position": list(scale * p)} for n, p in enumerate(POINTS)]
    entries[1] |= {"position": "", "positionStatus": "undefined"}
    return json.dumps({"markups": [{"controlPoints": entries, **settings}]})


def fcsv(system):
    rows = ["1.5,2,-3", "0,0,0", "7,8.25,9", "4,0,6"]
    lines = (f'{n},{r},0,0,0,1,1,1,0,"p,{n}",,,{2 + (n == 1)},0' for n, r in enumerate(rows))
    return f"# Markups fiducial file version = 5.6\n{system}\n" + "\n".join(lines)


SOLID = {
    "a.mrk.json": (markups(), "LPS"),
    "um.mrk.json": (markups(1000, coordinateSystem="RAS", coordinateUnits=["um", "UCUM"]), "RAS"),
    "a.fcsv": (fcsv("# CoordinateSystem = LPS"), "LPS"),
    "old.fcsv": (fcsv("# CoordinateSystem = 0"), "RAS"),
    "older.fcsv": (fcsv(""), "RAS"),
    "a.TPS": ("lm3=4\n3 4 -6\n-1 -1 -1\n14 16,5 18\n8\t0\t12\nID=0\nSCALE=0,5\n", ""),
    "a.pts": ("Version 1.0\n4\nS0 1.5 2 -3\nS1 9999 9999 9999\nS2 7 8.25 9\nS3 4 0 6\n", ""),
    "bare.csv": ("1.5,2,-3\nNA,NA,NA\n7,8.25,9\n4,0,6\n", ""),
    "ends.csv": ("1.5,2,-3,\nNA,NA,NA,\n7,8.25,9,\n4,0,6,\nTotal,1,2,\n", ""),
    "gap.csv": ("x,y,z\n1.5,2,-3\n,,\n7,8.25,9\n4,0,6\n\n,,\n", ""),
    "r.csv": ('"","V1","V2","V3"\n"1",1.5,2,-3\n"2",NA,NA,NA\n"3",7,8.25,9\n"4",4,0,6\n', ""),
    "pandas.csv": (",0,1,2\n0,1.5,2,-3\n1,,,\n2,7,8.25,9\n3,4,0,6\n", ""),
    "eu.csv": ("Skull\nZ (mm);name;X (mm);Y (mm)\n-3;a;1,5;2\n;b;;\n9;c;7;8,25\n6;d;4;0\n", ""),
    "ras.csv": ("label,r,a,s,defined\na,1.5,2,-3,1\nb,0,0,0,0\nc,7,8.25,9,1\nd,4,0,6,1", "RAS"),
}
SEVERAL = {
    "a.tps": "LM=4\n1.5 2\n-1 -1\n7 8.25\n4 0\nID=p\nSCALE=1\n\n"
    "LM=4\n1.5 2\nNA NA\n7 8.25\n4 0\nCOMMENT=a=b\nID=q\nSCALE=2\n",
    "joined.tps": "LM=4\n1.5 2\n-1 -1\n7 8.25\n4 0\nIMAGE=C:\\a\\p.jpg\nID=0\n"
    "LM=4\n3 4\n-1 -1\n14 16.5\n8 0\nIMAGE=q.jpg\nID=0\n",
    "wide.csv": "sex,ID,x1,y1,x2,y2,x3,y3,x4,y4\nf,p,1.5,2,,,7,8.25,4,0\nm,q,3,4,,,14,16.5,8,0\n",
    "sorted.csv": "id,x1,x10,x2,x3,y1,y10,y2,y3\np,1.5,4,,7,2,0,,8.25\nq,3,8,,14,4,0,,16.5",
    "geomorph.csv": ",1.X,1.Y,2.X,2.Y,3.X,3.Y,4.X,4.Y\np,1.5,2,,,7,8.25,4,0\nq,3,4,,,14,16.5,8,0",
    "long.csv": "id,landmark,x,y\np,a,1.5,2\np,b,NA,NA\nq,a,3,4\np,c,7,8.25\nq,d,8,0\n"
    "p,d,4,0\nq,c,14,16.5\n",
}


def saved(folder, name, text):
    (folder / name).write_bytes(text if isinstance(text, bytes) else text.encode())
    return folder / name


@pytest.mark.parametrize("name", SOLID)
@pytest.mark.parametrize("windows", [False, True])
def test_each_format_gives_the_points_their_space_and_the_gap(tmp_path, name, windows):
    text, space = SOLID[name]
    path = saved(tmp_path, name, "\ufeff" + text.replace("\n", "\r\n") if windows else text)
    found = read_landmarks(str(path))
    np.testing.assert_allclose(found.points, POINTS)
    assert (found.space, is_landmark_file(path)) == (space, True)


@pytest.mark.parametrize("name", SEVERAL)
def test_a_file_of_several_flat_specimens_names_and_scales_each(tmp_path, name):
    path = saved(tmp_path, name, SEVERAL[name])
    found = read_specimens(path)
    assert [specimen.name for specimen in found] == ["p", "q"]
    np.testing.assert_allclose([specimen.points for specimen in found], [FLAT, 2 * FLAT])
    with pytest.raises(AnamodeError, match="holds 2 specimens"):
        read_landmarks(path)


def test_curves_are_left_out_with_a_note(tmp_path):
    path = saved(tmp_path, "a.tps", "LM=2\n1 2\n3 4\nCURVES=1\nPOINTS=2\n5 6\n7 8\nID=a")
    with pytest.warns(AnamodeWarning, match="curves"):
        assert read_landmarks(path).points.tolist() == [[1, 2, 0], [3, 4, 0]]


def test_a_bare_point_list_is_no_landmark_file_but_can_serve_as_one(tmp_path):
    path = saved(tmp_path, "a.pts", "1 2 3\n4 5 6\n")
    assert not is_landmark_file(path)
    assert read_landmarks(path).points.tolist() == [[1, 2, 3], [4, 5, 6]]


def test_what_is_written_reads_back(tmp_path):
    given = Landmarks(POINTS, ("a", 'b"', "ü", "<d>"), "RAS")
    write_landmarks(tmp_path / "a.mrk.json", given)
    np.testing.assert_equal(vars(read_landmarks(tmp_path / "a.mrk.json")), vars(given))
    np.testing.assert_array_equal(given.placed_in("").points, POINTS * [-1, -1, 1])


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("a.tps", "LM=3\n1 2\n3 4\nID=a", "has 2 landmarks, and its LM says 3"),
        ("a.tps", "LM=2\n1 2\n3 4 5", "line 2 has 2 coordinates, and line 3 has 3"),
        ("a.tps", "LM=1\n1 2\nID=a\nSCALE=2\nLM=1\n1 2\nID=b", "specimen b .* no positive SCALE"),
        ("a.tps", "LM=1\n1 2\nID=a\nLM=1\n1 2\nID=a", "2 specimens are named 'a'"),
        ("a.tps", "LM=1\n1 two", "line 2 has 'two'"),
        ("a.tps", "LM=1\n1 1e99", "absurdly far"),
        ("a.pts", "Version 1.0\n3\nS0 1 2 3\n", "has 1 landmarks, and its header says 3"),
        ("a.fcsv", fcsv("# CoordinateSystem = 2"), "coordinate system is '2'"),
        ("a.mrk.json", markups(coordinateUnits="px"), "coordinateUnits are 'px'"),
        ("a.mrk.json", '{"markups": []}', "no landmarks"),
        ("a.csv", "id,group\na,b\nc,d\n", "goes with --table"),
        ("a.csv", "about 1,2,3\n4,5,6\n7,8,9\n", "line 1 has 'about 1'"),
        ("a.csv", "x,y,z\n1,5,2,3\n", "line 2 has more cells"),
        ("a.csv", "who,label,x,y\n" + "p,a,1,2\np,b,3,4\n" * 2, "its landmarks repeat"),
    ],
)
def test_a_faulty_file_is_refused_with_the_cause(tmp_path, name, text, message):
    with pytest.raises(AnamodeError, match=f"{name}: .*{message}"):
        read_specimens(saved(tmp_path, name, text))


@settings(max_examples=400)
@given(
    st.sampled_from([*((name, text) for name, (text, _) in SOLID.items()), *SEVERAL.items()]),
    st.floats(0, 1),
    st.integers(0, 12),
    st.binary(max_size=3) | st.text('-,;.\n =e9"[]{}', max_size=4).map(str.encode),
)
def test_damage_gives_sound_landmarks_or_our_error(tmp_path, file, where, lost, added):
    name, content = file[0], file[1].encode()
    place = int(where * len(content))
    path = saved(tmp_path, name, content[:place] + added + content[place + lost :])
    try:
        with warnings.catch_warnings(action="error", category=RuntimeWarning):
            found = read_specimens(path)
    except AnamodeError as error:
        assert name in str(error)
    else:
        for specimen in found:
            assert specimen.points.shape[1] == 3
            assert len(specimen.labels) in (0, len(specimen.points))
            assert np.isnan(specimen.points[~specimen.observed]).all()


def test_real_files(data):
    jaws = read_specimens(data / "landmarks/plethodon.tps")
    assert (len(jaws), jaws[0].name, jaws[0].points[0, 0]) == (40, "s01", 8.89372)
    assert read_landmarks(data / "landmarks/ape-cranium.fcsv").points.shape == (41, 3)
    skull = read_landmarks(data / "shapes/mouse-skulls/AKR_J.mrk.json")
    assert (skull.space, skull.points[0].tolist()) == ("LPS", [-9.1467, -25.1728, 10.0692])


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("long.csv", 'x,y\n987,45\n"1,207",300\n20,800\n'),
        ("small.csv", 'x,y\n9,45\n"1,207",30\n20,80\n'),
        ("points.csv", 'x,y\n98.7,4.5\n"1,207",30.1\n20.2,80.3\n'),
        ("all.csv", 'x,y\n"2,987","1,045"\n"1,207","1,300"\n"1,020","1,800"\n'),
        ("wide.csv", 'id,x1,y1,x2,y2,x3,y3\na,987,45,"1,207",300,20,800\n'),
        ("bare.csv", '987,45\n"1,207",300\n20,800\n'),
        ("german.csv", "x;y\n98,7;4,5\n1.207;30,1\n20,2;80,3\n"),
        ("pixels.tps", "LM=3\n987 45\n1,207 300\n20 800\n"),
        ("pixels.pts", "Version 1.0\n3\na 987 45 1\nb 1,207 300 1\nc 20 800 1\n"),
        ("slicer.fcsv", 'a,987,45,1\nb,"1,207",300,1\nc,20,800,1\n'),
    ],
)
def test_a_mark_that_may_separate_thousands_is_refused(tmp_path, name, text):
    (tmp_path / name).write_text(text)
    with pytest.raises(AnamodeError, match=r"line \d has '.,?\.?\d{3}'.* thousands"):
        read_specimens(tmp_path / name)


@pytest.mark.parametrize(
    "text",
    [
        'x,y\n"1,207","0,5"\n987,3\n4,5\n',
        "x;y\n1,207;2,500\n9,870;3,000\n4,000;5,125\n",
        "x,y\n1.207,2\n9,3\n4,5\n",
    ],
)
def test_a_mark_that_the_file_shows_to_be_decimal_is_read(tmp_path, text):
    (tmp_path / "a.csv").write_text(text)
    assert read_specimens(tmp_path / "a.csv")[0].points[0, 0] == 1.207


def test_numbers_of_landmarks_are_not_taken_for_a_lost_axis(tmp_path):
    (tmp_path / "a.csv").write_text("specimen,landmark,x\na,1,7.5\na,2,9\na,3,2\nb,1,4\n")
    with pytest.raises(AnamodeError, match="no columns x, y and z"):
        read_specimens(tmp_path / "a.csv")
