import csv
import os
from concurrent.futures import ThreadPoolExecutor

from anamode.core.io.subject_folder import update_table


def rows(path):
    with path.open() as file:
        return [tuple(row.values()) for row in csv.DictReader(file)]


def test_jobs_that_run_at_once_lose_no_row(tmp_path):
    path = tmp_path / "out" / "table.csv"
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda n: update_table(path, [{"subject": f"s{n}", "x": -n}]), range(24)))
    assert set(rows(path)) == {(f"s{n}", str(-n)) for n in range(24)}
    assert list(path.parent.iterdir()) == [path]


def test_a_subject_run_again_keeps_its_place_even_after_a_killed_job(tmp_path):
    path, lock = tmp_path / "table.csv", tmp_path / ".table.csv.lock"
    update_table(path, [{"subject": "=a", "x": 1}, {"subject": "007", "x": -0.5}])
    lock.touch()
    os.utime(lock, (0, 0))
    update_table(path, [{"subject": "=a", "x": 2}])
    assert rows(path) == [("'=a", "2"), ("007", "-0.5")]
