"""The cohort's list and table, and the workflow on the real Snakemake."""

import os
import re
import shutil
import signal
import subprocess
import sys
import time

import pytest
from cohorts import LINES, check_table, environment, stamps, write_cohort
from three_subjects import KINDS, Cohort

needs_snakemake = pytest.mark.skipif(not shutil.which("snakemake"), reason="needs Snakemake")
OUT = "my results"


@pytest.fixture
def snakemake(root, tmp_path):
    def snakemake(*options, out=OUT, config=("scans=scans.tsv",), **variables):
        workflow = ["snakemake", "-s", root / "configs/cohort/Snakefile", "--cores", "1"]
        return subprocess.Popen(
            [*workflow, *options, "--config", *config, f"out={out}"],
            cwd=tmp_path,
            env=environment() | {"XDG_CACHE_HOME": str(tmp_path / "cache")} | variables,
            start_new_session=True,
        )

    return snakemake


@pytest.fixture
def cohort(root, tmp_path):
    def cohort(action, *args):
        (tmp_path / OUT / "logs").mkdir(parents=True, exist_ok=True)
        command = [sys.executable, root / "configs/cohort/cohort.py", action, "scans.tsv", OUT]
        return subprocess.run([*command, *args], cwd=tmp_path, capture_output=True, text=True)

    return cohort


@needs_snakemake
def test_a_corrupt_and_a_missing_scan_cost_no_other(root, tmp_path, snakemake):
    expected = write_cohort(root, tmp_path)
    corrupt, missing = tmp_path / LINES[0][0], tmp_path / LINES[1][1]
    whole = {path: path.read_bytes() for path in (corrupt, missing)}
    corrupt.write_bytes(whole[corrupt][:5000])
    missing.unlink()
    assert snakemake().wait() == 1
    check_table(tmp_path, OUT, ["cut off", "does not exist", *expected[2:]])
    before = stamps(tmp_path / OUT)

    for path, content in whole.items():
        path.write_bytes(content)
    assert snakemake().wait() == 0
    check_table(tmp_path, OUT, expected)
    assert before.items() < stamps(tmp_path / OUT).items()


@needs_snakemake
def test_a_killed_run_resumes_where_it_stopped(root, tmp_path, snakemake):
    expected = write_cohort(root, tmp_path)
    # In place of anamode: the real one, after which the third job stays running until it is killed.
    real = shutil.which("anamode", path=environment()["PATH"])
    (tmp_path / "bin").mkdir()
    (tmp_path / "bin/anamode").write_text(
        f'#!/bin/sh\n"{real}" "$@" || exit\necho >> jobs\n'
        'if [ "$(wc -l < jobs)" -eq 3 ]; then touch running; sleep 300; fi\n'
    )
    (tmp_path / "bin/anamode").chmod(0o755)
    path = f"{tmp_path / 'bin'}{os.pathsep}{os.environ['PATH']}"
    process = snakemake(PATH=path)
    while not (tmp_path / "running").exists():
        assert process.poll() is None
        time.sleep(0.1)
    os.killpg(process.pid, signal.SIGKILL)
    process.wait()
    before = stamps(tmp_path / OUT)

    assert snakemake("--unlock").wait() == 0
    assert snakemake(PATH=path).wait() == 0
    check_table(tmp_path, OUT, expected)
    assert len(before.items() & stamps(tmp_path / OUT).items()) == 2
    assert (tmp_path / "jobs").read_text().count("\n") == 5  # the killed job and the last, again


def test_only_missing_and_stale_results_are_pending(root, tmp_path, cohort, run, monkeypatch):
    def pending(*args):
        return [line.split("\t") for line in cohort("pending", *args).stdout.splitlines()]

    monkeypatch.chdir(tmp_path)
    expected = write_cohort(root, tmp_path)
    for _log, _program, *args in pending("spectral-exact"):
        run(*args)
    assert pending("spectral-exact") == []
    assert cohort("table").returncode == 0
    check_table(tmp_path, OUT, expected)

    later = time.time() + 100
    os.utime(tmp_path / LINES[1][1], (later, later))
    assert [words[3] for words in pending("spectral-exact")] == [str(tmp_path / LINES[1][0])]
    assert cohort("table").returncode == 1
    check_table(tmp_path, OUT, [expected[0], "not finished", *expected[2:]])

    (tmp_path / "my.toml").write_text("[spectral-exact]\nclasses = 2\n")
    assert len(pending("spectral-exact", "my.toml")) == 4


@pytest.mark.parametrize(
    ("content", "cause"),
    [(b"a.nii\nb.nii\na.nii\n", "line 3"), (b"\tmask.nii", "line 1"), (b"# none\n", "no scans")],
)
def test_a_bad_list_is_refused_with_its_line(tmp_path, cohort, content, cause):
    (tmp_path / "scans.tsv").write_bytes(content)
    result = cohort("pending", "spectral-exact")
    assert result.returncode == 1 and cause in result.stderr


PLAIN = "a, b/t1.nii\tm.nii\tt2.mgz\nc.nii.gz\nd.nii\t\td2.nii\n"


@pytest.mark.parametrize(
    "saved",
    [
        "scan\tmask\tT2\n" + PLAIN,
        "T2;mask;scan\nt2.mgz;m.nii;a, b/t1.nii\n;;c.nii.gz\nd2.nii;;d.nii\n",
        '\ufeff"a, b/t1.nii",m.nii,t2.mgz\r\nc.nii.gz,,\r\nd.nii,,d2.nii\r\n,,\r\n',
        "Scans;;\nT1;brain;T2\na, b/t1.nii;m.nii;t2.mgz\nc.nii.gz;;\nd.nii;;d2.nii",
        ',id,T1,T2,Mask\n1,x,"a, b/t1.nii",t2.mgz,m.nii\n2,y,c.nii.gz,,\n3,z,d.nii,d2.nii,\n',
    ],
)
def test_a_list_from_a_spreadsheet_is_read_as_the_plain_one(tmp_path, cohort, saved):
    def pending(text):
        (tmp_path / "scans.tsv").write_bytes(text.encode())
        return cohort("pending", "spectral-exact").stdout.splitlines()

    assert len(pending(PLAIN)) == 3 and pending(saved) == pending(PLAIN)
    assert pending("id,scan\n7,c.nii.gz\n") == pending(PLAIN)[1:2]
    assert "a, b/t1.nii" in pending("a, b/t1.nii\n")[0]


def test_each_subject_gets_its_own_further_outputs(root, tmp_path, cohort, run, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_cohort(root, tmp_path)
    (tmp_path / "my.toml").write_text('[spectral-exact]\npve = "p"\nbias = "field.nii.gz"\n')
    for line in cohort("pending", "spectral-exact", "my.toml").stdout.splitlines()[:2]:
        run(*line.split("\t")[2:])
    assert [len(list(tmp_path.glob(f"{OUT}/{name}/*.nii.gz"))) for name in ("pve", "bias")] == [
        6,
        2,
    ]


@needs_snakemake
def test_a_folder_name_that_snakemake_takes_for_a_number_is_refused(root, tmp_path, snakemake):
    write_cohort(root, tmp_path)
    assert [snakemake("-n", out=name).wait() for name in ("2027_01_02", "2027")] == [1, 0]


@needs_snakemake
@pytest.mark.parametrize("kind", KINDS)
def test_each_kind_survives_a_bad_subject_and_a_killed_job(kind, run, root, tmp_path, snakemake):
    study = Cohort(kind, run, root, tmp_path, OUT)
    chosen = {key: getattr(study, key) for key in ("scans", "method", "settings")}
    config = [f"{key}={value}" for key, value in chosen.items() if value]
    process = snakemake(config=config, PATH=study.path)
    os.kill(int(study.held_job()[0]), signal.SIGKILL)
    assert process.wait() == 1
    first = study.check("cut off", "", "not finished")

    assert snakemake(config=config).wait() == 1
    second = study.check("cut off")
    study.mend()
    assert snakemake(config=config).wait() == 0
    assert first.items() < second.items()
    if kind in KINDS[:2]:  # for shapes, the mended subject has become the template
        assert second.items() < study.check().items()
    study.result("sub-healthy").unlink()
    assert snakemake(config=config).wait() == 0
    study.check()


@pytest.mark.parametrize(
    ("text", "names"),
    [
        ("a/x.1.nii.gz\nb/y.mgz\n", ["x.1", "y"]),
        ("s/a/anat/t1.nii\ns/b/anat/T1.nii\nc.nii\n", ["a_anat_t1", "b_anat_T1", "c"]),
        ("T1,Subject ID,session\nx.nii,p 1,a\ny.nii,p 1,b\nz.nii,,\n", ["p_1_a", "p_1_b", "z"]),
        ("id;scan\n../7;x.nii\n7;y.nii\n", ["7_x", "7_y"]),
        ("x.nii\nx.nii\tm.nii\nMu\u0308ller.nii\n%.nii\n", ["x_#", "x_#", "Müller", "#"]),
    ],
)
def test_subjects_of_segment_have_readable_and_distinct_names(tmp_path, cohort, text, names):
    (tmp_path / "scans.tsv").write_text(text, encoding="utf-8")
    found = re.findall(r"logs/(\S+)\.log\t", cohort("pending", "segment").stdout)
    assert [re.sub("[0-9a-f]{10}", "#", name) for name in found] == names
    assert len(set(found)) == len(names)


def test_a_name_that_passes_to_another_file_is_done_again(root, tmp_path, cohort):
    def pending(name):
        (tmp_path / "scans.tsv").write_text(f"id,file\nx,{femurs / name}\n")
        return cohort("pending", "fit-pca").stdout.count("\n")

    femurs = root / "data-samples/femurs"
    assert pending("femur_01.vtk") == 1
    (tmp_path / OUT / "meshes").mkdir()
    (tmp_path / OUT / "meshes/x.vtk").touch()
    assert [pending("femur_01.vtk"), pending("femur_02.vtk")] == [0, 1]


@pytest.mark.parametrize("folder", ["meshes", "surfaces"])
def test_an_input_is_never_taken_for_a_stale_result(root, tmp_path, cohort, folder):
    (tmp_path / OUT / folder).mkdir(parents=True)
    own = shutil.copyfile(
        root / "data-samples/femurs/femur_01.vtk", tmp_path / OUT / folder / "a.vtk"
    )
    (tmp_path / "scans.tsv").write_text(f"{own}\n")
    assert "would be replaced" in cohort("pending", "fit-pca").stderr and own.exists()
