import csv

import numpy as np
from hypothesis import given
from hypothesis.extra.numpy import arrays, floating_dtypes

from anamode.core.io.sheets import read_records
from anamode.core.io.tables import write_columns, write_table


def test_names_stay_text_and_numbers_stay_numbers(tmp_path):
    names = ["=1+1", "-a", "@a", 'a, "b"\nc', "a\rb", "Größe"]
    values = [-1.5, np.float32(0.5), np.int64(-3), np.nan, None, 1e-12]
    write_table(tmp_path / "a.csv", [{"=x": n, "y": v} for n, v in zip(names, values, strict=True)])
    with (tmp_path / "a.csv").open(newline="", encoding="utf-8") as file:
        first, second = zip(*csv.reader(file), strict=True)
    assert first == ("'=x", "'=1+1", "'-a", "'@a", names[3], "a\nb", "Größe")
    assert second == ("y", "-1.5", "0.5", "-3", "", "", "1e-12")


@given(arrays(floating_dtypes(), 6))
def test_an_array_is_written_as_its_numbers_are_one_by_one(tmp_path, values):
    write_columns(tmp_path / "whole.csv", {"n": range(6), "x": values})
    write_table(tmp_path / "rows.csv", [{"n": n, "x": x} for n, x in enumerate(values)])
    assert (tmp_path / "whole.csv").read_text() == (tmp_path / "rows.csv").read_text()


def test_a_table_that_was_read_is_written_again_unchanged(tmp_path):
    first, second = tmp_path / "first.csv", tmp_path / "second.csv"
    rows = [{"Subject": "=a;b", "x": -1.5e-12}, {"Subject": "caf\udce9, 2", "x": None}]
    write_table(first, rows)
    assert [row["subject"] for row in read_records(first, "subject")] == ["=a;b", "caf\udce9, 2"]
    assert read_records(first, "subject", "y") == []
    write_table(second, read_records(first))
    assert second.read_bytes() == first.read_bytes()
