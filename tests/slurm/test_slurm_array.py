"""The array script on a real Slurm, which run.sh starts."""

import os
import subprocess
import time

import pytest
from cohorts import LINES, check_table, environment, stamps, write_cohort
from three_subjects import KINDS, Cohort

pytestmark = pytest.mark.skipif(
    not os.environ.get("ANAMODE_TEST_SLURM"), reason="`make test-slurm` starts a Slurm for these"
)
OUT = "my results 100%"


@pytest.fixture
def submit(root, tmp_path):
    def submit(*options, scans="scans.tsv", **variables):
        command = [root / "configs/cohort/slurm-array.sh", scans, OUT, *options]
        said = subprocess.check_output(command, cwd=tmp_path, env=environment() | variables)
        return said.decode()

    return submit


def wait_for_queue():
    for _ in range(600):
        if not subprocess.check_output(["squeue", "--noheader"]):
            return
        time.sleep(0.5)
    pytest.fail("jobs are still in the queue")


def test_a_corrupt_scan_costs_no_other_and_alone_is_done_again(root, tmp_path, submit):
    expected = write_cohort(root, tmp_path)
    scan = tmp_path / LINES[0][0]
    whole = scan.read_bytes()
    scan.write_bytes(whole[:5000])
    assert "4 scans" in submit(MAX_TASKS="2")  # so the corrupt one shares its task
    wait_for_queue()
    check_table(tmp_path, OUT, ["cut off", *expected[1:]])
    before = stamps(tmp_path / OUT)

    scan.write_bytes(whole)
    assert "1 scans" in submit("--mem-per-cpu=1G", "--array=1-240%20")
    wait_for_queue()
    check_table(tmp_path, OUT, expected)
    assert before.items() < stamps(tmp_path / OUT).items()


def test_cancelled_tasks_are_reported_and_done_on_the_next_run(root, tmp_path, submit):
    expected = write_cohort(root, tmp_path)
    array, table = (line.split()[1] for line in submit("--hold").splitlines())
    subprocess.run(["scancel", f"{array}_[2-3]"], check=True)
    subprocess.run(["scontrol", "release", f"{array},{table}"], check=True)
    wait_for_queue()
    check_table(tmp_path, OUT, [expected[0], "not finished", "not finished", expected[3]])

    assert "2 scans" in submit()
    wait_for_queue()
    check_table(tmp_path, OUT, expected)


@pytest.mark.parametrize("kind", KINDS)
def test_each_kind_survives_a_bad_subject_and_a_killed_job(kind, run, root, tmp_path, submit):
    study = Cohort(kind, run, root, tmp_path, OUT)
    chosen = {"scans": study.scans, "METHOD": study.method, "SETTINGS": study.settings}
    submit(**chosen, PATH=study.path)
    subprocess.run(["scancel", "--full", "--signal=KILL", study.held_job()[1]], check=True)
    wait_for_queue()
    before = study.check("cut off", "", "not finished")

    assert submit(**chosen).split()[3] == "2"
    wait_for_queue()
    assert before.items() < study.check("cut off").items()
