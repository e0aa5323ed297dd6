"""Specimens of a landmark file keep their own rows and points, by whatever route they come."""

import numpy as np
import pandas as pd
import pytest

import anamode
from anamode import AnamodeError
from anamode.core.io.frames import as_table

COUNT, POINTS = 14, 11
RANDOM = np.random.default_rng(0)
ARC = np.c_[np.arange(POINTS), np.sin(np.arange(POINTS) / 2)] * 10
SHAPES = ARC + RANDOM.normal(0, 0.3, (COUNT, POINTS, 2))
NUMBERS = RANDOM.permutation(COUNT) + 1
WIDE = pd.DataFrame(SHAPES.reshape(COUNT, -1))
TITLES = [f"{axis}{n + 1}" for n in range(POINTS) for axis in "xy"]


def digitised(path, images=NUMBERS, shapes=SHAPES, first=1):
    """As tpsDig saves them: the IDs only count."""
    lines = f"LM={POINTS}\n" + "%f %f\n" * POINTS + "IMAGE=s%d.jpg\nID=%d\n"
    records = zip(shapes, images, range(first, first + len(shapes)), strict=True)
    path.write_text("".join(lines % (*shape.ravel(), *rest) for shape, *rest in records))
    return anamode.read_population(path)


@pytest.mark.parametrize("first", [0, 1])
@pytest.mark.parametrize("title", ["id", "image"])
def test_a_table_of_images_is_paired_by_image_or_refused(tmp_path, title, first):
    population = digitised(tmp_path / "a.tps", first=first)
    together = anamode.aligned(population)
    frame = pd.DataFrame({title: [f"s{n}" for n in sorted(NUMBERS)], "x": np.sort(NUMBERS) + 0.5})
    frame.to_csv(tmp_path / "table.csv", index=False)
    for table in (frame, tmp_path / "table.csv"):
        assert as_table(table, together)["x"] == list(NUMBERS + 0.5)
    anamode.write_aligned(tmp_path, population, together)
    with pytest.raises(AnamodeError, match="no row for"):
        anamode.read_subjects(table, anamode.read_population(tmp_path / "coordinates.csv"))


@pytest.mark.parametrize("title", ["individual", "Specimen.ID", "subject_no"])
def test_a_frame_that_has_the_numbers_is_not_taken_in_order(tmp_path, title):
    together = anamode.aligned(digitised(tmp_path / "a.tps", NUMBERS + 100))
    frame = pd.DataFrame({title: NUMBERS, "x": NUMBERS + 0.5})
    assert as_table(frame, together)["x"] == list(np.sort(NUMBERS) + 0.5)


def test_the_coordinates_of_two_runs_of_sliding_are_not_pooled(tmp_path):
    for name, half in (("a", slice(7)), ("b", slice(7, None))):
        population = digitised(tmp_path / "a.tps", NUMBERS[half], SHAPES[half], half.start or 0)
        together = anamode.aligned(population, sliders=[[1, 2, 3], [4, 5, 6]])
        anamode.write_aligned(tmp_path / name, population, together)
    with pytest.raises(AnamodeError, match="can't be compared"):
        anamode.aligned(anamode.read_population(sorted(tmp_path.glob("*/coordinates.csv"))))


@pytest.mark.parametrize("prefix", ["", "LM"])
def test_numbered_landmarks_are_in_order_however_a_long_table_is_sorted(tmp_path, prefix):
    rows = [(f"s{n:02}", f"{prefix}{k + 1}", *SHAPES[n, k]) for n, k in np.ndindex(COUNT, POINTS)]
    long = pd.DataFrame(sorted(rows), columns=["specimen", "landmark", "x", "y"])
    long.to_csv(tmp_path / "a.csv", index=False)
    np.testing.assert_allclose(anamode.read_population(tmp_path / "a.csv").shapes[..., :2], SHAPES)


@pytest.mark.filterwarnings("ignore:.*is taken for 11 landmarks in 2-D")
@pytest.mark.parametrize(
    "titles",
    [
        [axis + f".{n}" * (n > 0) for n in range(POINTS) for axis in "xy"],
        [f"V{n + 1}" for n in range(2 * POINTS)],
    ],
)
def test_the_titles_that_r_makes_up_lose_no_landmark(tmp_path, titles):
    WIDE.set_axis(titles, axis=1).to_csv(tmp_path / "a.csv")
    np.testing.assert_allclose(anamode.read_population(tmp_path / "a.csv").shapes[..., :2], SHAPES)


def test_a_bare_matrix_does_not_lose_a_coordinate_to_the_names(tmp_path):
    WIDE.to_csv(tmp_path / "a.csv", header=False, index=False)
    with pytest.raises(AnamodeError, match="holds coordinates, and not names"):
        anamode.read_population(tmp_path / "a.csv")


def test_a_counter_does_not_name_the_specimens_if_another_column_can(tmp_path):
    names = pd.DataFrame({"No.": np.sort(NUMBERS), "Animal": NUMBERS})
    names.join(WIDE.set_axis(TITLES, axis=1)).to_csv(tmp_path / "a.csv", index=False)
    assert anamode.read_population(tmp_path / "a.csv").subjects == tuple(map(str, NUMBERS))


@pytest.mark.parametrize("levels", [("AA", "Aa", "aa"), ("+/+", "+/-", "-/-"), ("a, b", "c", "d")])
def test_genotypes_and_other_categories_stay_as_written(tmp_path, levels):
    cells = [levels[n % 3] for n in range(COUNT)]
    lines = (f'"{n}" "s{number}" "{cells[n]}"\n' for n, number in enumerate(NUMBERS))
    (tmp_path / "table.txt").write_text('"id" "kind"\n' + "".join(lines))  # R's write.table
    table = anamode.read_subjects(tmp_path / "table.txt", digitised(tmp_path / "a.tps"))
    assert table["kind"] == cells


def test_flat_specimens_of_one_side_are_not_mirrored_by_their_noise():
    solid = np.dstack([SHAPES, RANDOM.normal(0, 0.03, (COUNT, POINTS))])
    assert anamode.aligned(anamode.Population(solid), mirror=True).mirrored == ()
