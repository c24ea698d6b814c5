import numpy as np
import pytest

from exactbayes.design.boundary.continuation import by_continuation
from exactbayes.design.boundary.crossings import scan
from exactbayes.design.methods.integration import integrate
from exactbayes.errors import Error

GRID = np.linspace(-10, 10, 21)


def roots(f, grid=GRID, counts=False):
    return scan(lambda _, x: f(x)[None], np.arange(1), grid[None], counts).at


@pytest.mark.parametrize("half_width", [0.3, 1e-3, 1e-7])
def test_a_piece_between_two_grid_points_is_found(half_width):
    found = roots(lambda x: half_width**2 - (x - 3.37) ** 2)
    assert found == pytest.approx([3.37 - half_width, 3.37 + half_width], abs=1e-6 * half_width)


def test_a_near_miss_is_not_a_piece():
    assert roots(lambda x: -1e-12 - (x - 3.37) ** 2).size == 0


def test_a_jump_and_infinite_margins():
    assert roots(lambda x: np.where(x > 0.123, 1e300, -1.0)) == pytest.approx([0.123], abs=1e-10)


def test_a_single_count_far_from_the_grid_is_found():
    found = roots(lambda x: 0.25 - np.abs(x - 4321), np.linspace(0, 10_000, 11), counts=True)
    assert found.tolist() == [4320.5, 4321.5]


def test_far_ends_may_be_undefined_but_a_hole_is_refused():
    assert roots(lambda x: np.where(np.abs(x) > 8, np.nan, x - 1.5)) == pytest.approx([1.5])
    with pytest.raises(Error, match="no value"):
        roots(lambda x: np.where(x == 3, np.nan, x - 1.5))


SHAPES = {
    "line": lambda x, y: y - 0.8 * x - 30.3,
    "ellipse": lambda x, y: 1 - ((x - 120) / 70) ** 2 - ((y - 90.2) / 41) ** 2,
    "thin band": lambda x, y: 0.09 - (y - 0.731 * x - 20) ** 2,
    "wave": lambda x, y: y - 100 - 60 * np.sin(x / 25),
}


@pytest.mark.parametrize("shape", SHAPES)
def test_walking_finds_what_the_whole_grid_has(shape):
    f, x, evaluations = SHAPES[shape], np.arange(250.0), []

    def margins(rows, y):
        evaluations.append(len(y))
        return f(x[rows], y)[None]

    grid = np.union1d(np.rint(np.linspace(0, 200, 17)), [1, 199])
    found = by_continuation(
        margins, np.zeros(250, int), x, lambda rows: np.tile(grid, (len(rows), 1)), counts=True
    )
    row, left = np.nonzero(np.diff(f(x[:, None], np.arange(201.0)) > 0))
    assert (found.row.tolist(), found.at.tolist()) == (row.tolist(), (left + 0.5).tolist())
    assert sum(evaluations) < (0.05 if shape == "line" else 0.3) * 250 * 201


def test_integration_sees_a_step_next_to_an_edge_and_keeps_small_entries_accurate():
    def f(x):
        return np.array([x > 1e-4, 1e-15 * np.exp(-400 * (x - 0.5) ** 2)])

    values, error = integrate(f, np.array([0.0, 1.0]), 1e-9)
    assert values == pytest.approx([1 - 1e-4, 1e-15 * np.sqrt(np.pi / 400)], rel=1e-9, abs=0)
    assert error < 1e-8


def test_a_noisy_margin_costs_a_bounded_number_of_calls():
    rng, tried = np.random.default_rng(0), []

    def noisy(x):
        tried.append(len(x))
        return np.where(np.abs(x - 5) < 1.5, rng.choice([60.0, 100.0], len(x)), x + 2.5)

    assert roots(noisy) == pytest.approx([-2.5])
    assert sum(tried) < 10_000
