from pathlib import Path

import pytest
from openpyxl import Workbook

from anamode.core.errors import AnamodeError, AnamodeWarning
from anamode.core.io.landmarks import read_specimens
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
        (CLEAN.replace("38", "NA"), "line 3 has no value .* for 'age'"),
        (CLEAN.replace("38", "38 y"), "line 3 has '38 y' for 'age'"),
        (CLEAN.replace("38", "old"), "line 3 has 'old' for 'age'"),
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


def test_another_encoding_is_harmless_in_a_column_that_is_not_used(tmp_path):
    text = "id,group,age,town\na,case,41,Köln\nb,control,38,Málaga\n"
    assert read(tmp_path, text, ["a.vtk", "b.vtk"], "cp1252") == (["case", "control"], [41, 38])
    with pytest.raises(AnamodeError, match="UTF-8"):
        read(tmp_path, text.replace("control", "témoin"), ["a.vtk", "b.vtk"], "cp1252")


def grouped(tmp_path, text, files, **options):
    (tmp_path / "t.csv").write_text(text)
    return "".join(read_subjects(str(tmp_path / "t.csv"), files, "group", **options)["group"])


NUMBERED = ["001.vtk", "002.vtk", "003.vtk", "004.vtk"]


@pytest.mark.parametrize("title", ["", "X", "Unnamed: 0", "...1", "index"])
@pytest.mark.parametrize("numbers", ["1234", "0123", "2143"])
@pytest.mark.parametrize("prefix", ["00", "", "P"])
def test_row_numbers_are_never_taken_for_ids(tmp_path, title, numbers, prefix):
    rows = (f"{n},{prefix}{i},{g}\n" for n, i, g in zip(numbers, "1324", "aabb", strict=True))
    assert grouped(tmp_path, f"{title},id,group\n" + "".join(rows), NUMBERED) == "abab"


def test_row_numbers_do_not_stand_in_for_ids_that_fail(tmp_path):
    with pytest.raises(AnamodeError, match=r"no row for 004\.vtk"):
        grouped(tmp_path, ",id,group\n1,1,a\n2,3,a\n3,2,b\n4,44,b\n", NUMBERED)
    with pytest.raises(AnamodeError, match="looks like row numbers"):
        grouped(tmp_path, ",name,group\n1,Al,a\n2,Bo,a\n3,Cy,b\n4,Di,b\n", NUMBERED)
    assert grouped(tmp_path, ",group\n001,a\n003,a\n002,b\n004,b\n", NUMBERED) == "abab"


def test_two_columns_that_match_differently_need_a_choice(tmp_path):
    text = "visit,id,group\n1,1,a\n2,3,a\n3,2,b\n4,4,b\n"
    with pytest.raises(AnamodeError, match=r"by column 'visit', .* by column 'id'.*`id_column`"):
        grouped(tmp_path, text, NUMBERED)
    assert grouped(tmp_path, text, NUMBERED, id_column="ID") == "abab"
    assert grouped(tmp_path, text, NUMBERED, id_column="visit") == "aabb"


@pytest.mark.parametrize(
    "pattern",
    [
        "sub-0{}/femur.vtk",
        "sub-0{}_femur.vtk",
        "sub-0{0}/anat/sub-0{0}_x.vtk",
        "L_sub-0{}.mrk.json",
    ],
)
@pytest.mark.parametrize("prefix", ["sub-0", "0", ""])
def test_an_id_may_be_a_part_of_the_path(tmp_path, pattern, prefix):
    rows = (f"{n},{prefix}{i},{g}\n" for n, i, g in zip("1234", "1324", "aabb", strict=True))
    files = [pattern.format(n) for n in range(1, 5)]
    assert grouped(tmp_path, "no,participant_id,group\n" + "".join(rows), files) == "abab"


def test_one_row_never_serves_two_shapes(tmp_path):
    files = ["s1_left.vtk", "s1_right.vtk", "s2_left.vtk", "s2_right.vtk"]
    with pytest.raises(AnamodeError, match="no row for s1_left"):
        grouped(tmp_path, "id,group\ns1,a\ns2,b\n", files)


def column(tmp_path, cells):
    text = "id,v\n" + "".join(f"s{n},{cell}\n" for n, cell in enumerate(cells))
    (tmp_path / "t.csv").write_text(text)
    return read_subjects(tmp_path / "t.csv", [f"s{n}.vtk" for n in range(len(cells))])["v"]


@pytest.mark.parametrize("levels", ["3T 1.5T", "20-29 30-39 40+", "low high none"])
def test_a_few_levels_are_categories_even_if_they_start_with_digits(tmp_path, levels):
    assert column(tmp_path, 4 * levels.split()) == 4 * levels.split()


@pytest.mark.parametrize("gap", ["unknown", "NA", "", "not recorded", "-999", "#DIV/0!", "inf"])
def test_the_subjects_without_a_number_are_named_however_many_they_are(tmp_path, gap):
    with pytest.raises(AnamodeError, match=r"line 2 has .* leave out s0, s1, s3, s4\.$"):
        column(tmp_path, [gap, gap, "41", gap, gap, "58"])


@pytest.mark.parametrize(
    "gap", ["N.A.", "unknown", "<NA>", "n.d.", "Not recorded", "#NULL!", "--", "?", "NaT", " "]
)
def test_a_word_for_no_value_is_no_category(tmp_path, gap):
    with pytest.raises(AnamodeError, match=r"line 4 has no value.* leave out s2\.$"):
        column(tmp_path, ["Jord", "Teyah", gap, "Jord", "Teyah", "Jord"])


def test_spss_code_for_no_answer_is_no_number(tmp_path):
    with pytest.raises(AnamodeError, match="code for a missing value"):
        column(tmp_path, [1, 2, 9, 1, 2, 1])


@pytest.mark.parametrize("gap", [" ", "\t"])
def test_a_table_from_write_table_in_r_has_no_title_for_its_names(tmp_path, gap):
    text = '"group" "age"\n"c" "case" 60\n"007" "case" 41.5\n"Müller" "control" 38\n'
    assert read(tmp_path, text.replace(" ", gap)) == (["case", "control", "case"], [41.5, 38, 60])


@pytest.mark.parametrize("counter", ['""', "X", "Unnamed: 0", "Obs"])
@pytest.mark.parametrize("title", ["Specimen.ID", "specimen id", "SubjectNo", "ID", "catalogue"])
def test_row_numbers_never_name_the_specimens_of_a_wide_table(tmp_path, counter, title):
    rows = (f"{n},Jord,1.{n},{name},0,0,9,1,4,5\n" for n, name in enumerate((3, 1, 2), 1))
    header = f"{counter},species,mass,{title},x1,y1,x2,y2,x3,y3\n"
    (tmp_path / "wide.csv").write_text(header + "".join(rows))
    assert [each.name for each in read_specimens(tmp_path / "wide.csv")] == ["3", "1", "2"]


def test_a_long_tables_labels_match_in_any_case_and_a_typo_is_named(tmp_path):
    rows = "".join(f"{s},{n},{x},1\n" for s in "abc" for x, n in enumerate(("nasion", "inion")))
    path, text = tmp_path / "long.csv", "Specimen.ID,landmark,x,y\n" + rows
    path.write_text(text.replace("b,inion", "b,INION"))
    assert all(each.observed.all() for each in read_specimens(path))
    path.write_text(text.replace("b,inion", "b,inoin"))
    with pytest.raises(AnamodeError, match="only b has a landmark 'inoin'"):
        read_specimens(path)


def test_a_wide_table_that_has_lost_its_last_column_is_refused(tmp_path):
    (tmp_path / "wide.csv").write_text("id,x1,y1,x2,y2,x3,y3,x4\na,0,0,9,1,4,5,7\n")
    with pytest.raises(AnamodeError, match="landmark 4 lacks a column"):
        read_specimens(tmp_path / "wide.csv")


def test_a_stray_spelling_is_taken_for_the_usual_one_and_named(tmp_path):
    with pytest.warns(AnamodeWarning, match=r"'Left\.' is taken to be 'left'"):
        assert column(tmp_path, ["Left.", "left", "right", "left"]) == [
            "left",
            "left",
            "right",
            "left",
        ]


def test_measurements_with_units_are_no_categories(tmp_path):
    with pytest.raises(AnamodeError, match=r"line 2 has '40y'.*without units"):
        column(tmp_path, [f"{age}y" for age in range(40, 52)])


def test_a_workbook_reads_as_its_csv(tmp_path):
    book = Workbook()
    book.active.append(["Notes"])
    sheet = book.create_sheet()
    for row in (["Study"], [], ["id", "group", "age"], ["c", "case", 60], [7, "case", 41.5]):
        sheet.append(row)
    sheet.append(["Müller", "control", 38])
    book.save(tmp_path / "t.xlsx")
    table = read_subjects(tmp_path / "t.xlsx", MESHES, "group")
    assert (table["group"], table["age"]) == (["case", "control", "case"], [41.5, 38, 60])


def test_a_column_of_scans_names_subjects_by_number_unless_it_counts_them(tmp_path):
    path = tmp_path / "subjects.csv"
    path.write_text("scan,age\n1002,30\n1000,20\n")
    assert read_subjects(path, ["1000_t1.vtk", "1002_t1.vtk"])["age"] == [20, 30]
    path.write_text("scan,age\n1,30\n2,20\n")
    with pytest.raises(AnamodeError, match="`id_column`"):
        read_subjects(path, ["sub-01.vtk", "sub-02.vtk"])
