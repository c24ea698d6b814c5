import numpy as np
import pytest
from scipy import special

from exactbayes.numerics.roots import (
    find_root,
    first_integer,
    maximise,
    sign_changes,
    solve_increasing,
    spread,
)


def test_a_batch_of_cube_roots_takes_few_calls():
    targets, calls = np.linspace(0.1, 900, 500).reshape(20, 25), []

    def excess(x):
        calls.append(x.shape)
        return x**3 - targets

    assert find_root(excess, np.zeros_like(targets), 10) == pytest.approx(np.cbrt(targets), rel=1e-14)
    assert set(calls) == {targets.shape}
    assert len(calls) < 18


@pytest.mark.parametrize("root", [1e-300, 1e-30, -3.0, 0.0, 1e30, -1e300])
@pytest.mark.parametrize("shape", [lambda d: d, np.sign, np.cbrt, lambda d: np.where(d > 0, np.inf, -1)])
def test_a_root_of_any_size_is_found_on_the_whole_line(root, shape):
    found = find_root(lambda x: shape(x - root), -np.inf, np.inf)
    assert found == pytest.approx(root, rel=1e-14, abs=1e-307)


def test_a_row_without_a_sign_change_is_nan():
    found = find_root(lambda x, c: x - c, 0, 1, args=([0.5, 2.0, 1.0],))
    np.testing.assert_allclose(found, [0.5, np.nan, 1.0])


def test_growing_a_bracket_inverts_a_far_tail():
    logs = -np.logspace(-5, 12, 30)
    found = solve_increasing(lambda x, level: special.log_ndtr(x) - level, 0.0, args=(logs,))
    assert found == pytest.approx(special.ndtri_exp(logs), rel=1e-11)


def test_a_root_beyond_the_limits_gives_the_limit():
    found = solve_increasing(lambda x, c: np.tanh(x) - c, 0.0, low=-1, args=([-0.9, 0.0, 2.0],))
    assert found.tolist() == [-1, 0, np.inf]


def test_first_integer():
    found = first_integer(lambda k: k * k >= [0, 50, 10**6, 10**7], np.zeros(4), 1000)
    assert found.tolist() == [0, 8, 1000, 1001]


def test_two_roots_between_grid_points_are_both_found():
    found = sign_changes(lambda x: (x - 3.3) * (x - 3.30001) * (x + 70), spread(-np.inf, np.inf))
    assert found == pytest.approx([-70, 3.3, 3.30001], rel=1e-13)


def test_a_flat_stretch_of_zeros_ends_where_the_function_turns_positive():
    assert sign_changes(lambda x: np.maximum(x - 0.37, 0), np.linspace(0, 1, 5)) == pytest.approx([0.37])


def test_the_narrow_higher_peak_wins():
    place, value = maximise(lambda x: np.maximum(-(x**2), 1 - 900 * (x - 4.1) ** 2), np.linspace(-5, 5, 21))
    assert (place, value) == pytest.approx((4.1, 1))


def test_a_maximum_at_the_end_is_the_end():
    assert maximise(np.exp, np.linspace(0, 2, 9))[0] == 2
