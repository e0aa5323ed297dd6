import csv

import numpy as np

from anamode.core.io.tables import write_table


def test_names_stay_text_and_numbers_stay_numbers(tmp_path):
    names = ["=1+1", "-a", "@a", 'a, "b"\nc', "a\rb", "Größe"]
    values = [-1.5, np.float32(0.5), np.int64(-3), np.nan, None, 1e-12]
    write_table(tmp_path / "a.csv", [{"=x": n, "y": v} for n, v in zip(names, values, strict=True)])
    with (tmp_path / "a.csv").open(newline="", encoding="utf-8") as file:
        first, second = zip(*csv.reader(file), strict=True)
    assert first == ("'=x", "'=1+1", "'-a", "'@a", names[3], "a\nb", "Größe")
    assert second == ("y", "-1.5", "0.5", "-3", "", "", "1e-12")
