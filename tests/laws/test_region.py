import pickle

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from exactbayes.errors import Error
from exactbayes.laws import Region

ends = st.sampled_from([-np.inf, 0, 1, 2, 3, np.inf])
regions = st.lists(st.tuples(ends, ends, st.booleans(), st.booleans()), max_size=3).map(Region)
PROBES = np.arange(-1, 4.5, 0.5)


@settings(derandomize=True, max_examples=200, deadline=None)
@given(regions, regions)
def test_set_operations_agree_with_membership(first, second):
    a, b = first.contains(PROBES), second.contains(PROBES)
    for region, expected in [
        (first | second, a | b),
        (first & second, a & b),
        (~first, ~a),
        (first - second, a & ~b),
    ]:
        assert region.contains(PROBES).tolist() == expected.tolist()
    assert (first == second) == (a == b).all()
    assert (first <= second) == (b | ~a).all()
    assert hash(~~first) == hash(pickle.loads(pickle.dumps(first)))


@pytest.mark.parametrize(
    ("region", "text"),
    [
        (Region.interval(3, 5, (True, True)), "3 <= t <= 5"),
        (~Region.interval(3, 5, (True, False)), "t < 3 or t >= 5"),
        (Region.point(-0.0), "t = 0"),
        (~Region.point(4), "t != 4"),
        (Region.everything(), "any t"),
        (Region.empty(), "no t"),
    ],
)
def test_description(region, text):
    assert region.describe("t") == text


def test_ends():
    region = Region.point(1) | Region.interval(2, np.inf)
    assert (region.bounds, region.edges, region.single_point) == ((1, np.inf), (1, 2), None)
    with pytest.raises(Error, match="not a number"):
        Region.interval(np.nan, 1)
