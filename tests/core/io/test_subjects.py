from pathlib import Path

import pytest

from anamode.core.errors import AnamodeError
from anamode.core.io.subjects import read_subjects

MESHES = [Path("out/007.vtk"), Path("out/Müller.vtk"), Path("out/c.vtk")]
CLEAN = "subject,group,age\n007,case,41.5\nMüller,control,38\nc,case,60\n"


def read(tmp_path, text, meshes=MESHES, encoding="utf-8"):
    path = tmp_path / "subjects.csv"
    path.write_bytes(text.encode(encoding))
    table = read_subjects(path, meshes, "group")
    return table.words("group"), table.values("age")


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace(",", ";").replace(".", ","),
        "sep=;\n" + CLEAN.replace(",", ";"),
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", " , "),
        CLEAN.replace("41.5", '"41,5"'),
        CLEAN.replace("group,age", "Group,AGE").replace("c,case", "C,Case"),
        CLEAN.replace("007", "7"),
        CLEAN.replace("Mü", "Mu\u0308"),
        "Femur study,,\n,,\n\n" + CLEAN.replace("\nc", "\n,,\nc") + "\nTotal,,139.5\n",
        "group\n" + CLEAN + "d,other,\n",
        'age,file,group\n60,C:\\raw\\c.stl,case\n41.5,raw/007.nii.gz,case\n38,"Müller.ply",control',
    ],
)
def test_a_table_as_people_save_it_reads_as_the_clean_one(tmp_path, text):
    assert read(tmp_path, text) == (["case", "control", "case"], [41.5, 38, 60])


def test_meshes_of_one_name_are_told_apart_by_folder(tmp_path):
    meshes = [Path("p1/femur.vtk"), Path("p2/femur.vtk")]
    assert read(tmp_path, "f,group,age\np2_femur,b,2\np1/femur.stl,a,1\n", meshes)[0] == ["a", "b"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (CLEAN.replace("group", "arm"), "no header has a column named 'group'.*arm"),
        (CLEAN.replace("age", "years"), "named 'age'; its columns are subject, group, years"),
        (CLEAN.replace("\nc,", "\nd,"), "no row for out/c.vtk"),
        (CLEAN + "c,control,1\n", "lines 4 and 5 are both for out/c.vtk"),
        (CLEAN.replace("38", "NA"), "line 3 has no value for 'age'"),
        (CLEAN.replace("38", "38 y"), "line 3 has '38 y' for 'age'"),
        (CLEAN.replace("38", "unknown"), "line 3 has 'unknown' for 'age'"),
        (CLEAN.replace("41.5", "41,5"), "line 2 has more cells than the header"),
        (CLEAN.replace("41.5", '"1,204"').replace("38", "987"), "line 2 has '1,204'"),
        ("", "empty"),
    ],
)
def test_a_doubtful_table_is_refused_with_the_cause(tmp_path, text, message):
    with pytest.raises(AnamodeError, match=f"subjects.csv: .*{message}"):
        read(tmp_path, text)


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
def test_another_encoding_is_named(tmp_path, encoding):
    with pytest.raises(AnamodeError, match="UTF-8"):
        read(tmp_path, CLEAN, encoding=encoding)
