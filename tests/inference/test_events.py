import numpy as np
import pytest

from exactbayes import Error
from exactbayes.inference import CompoundEvent, parse_event


@pytest.mark.parametrize(
    ("text", "normalised"),
    [
        ("3 <= theta <= 5", "3 <= theta <= 5"),
        ("5 >= theta > 3", "3 < theta <= 5"),
        ("theta < 3 or theta > 5", "theta < 3 or theta > 5"),
        ("|delta| < 0.2", "-0.2 < delta < 0.2"),
        ("|1 - 2p| >= 0.2", "p <= 0.4 or p >= 0.6"),
        ("0.1*K <= 0.3", "K <= 3"),
        ("-theta > 2", "theta < -2"),
        ("b - a > 1", "b - a > 1"),
        ("b > a + 1 and a - b > -3", "1 < b - a < 3"),
        ("theta != 4", "theta != 4"),
        ("theta < inf", "any theta"),
    ],
)
def test_shifts_factors_and_bars_move_into_the_region(text, normalised):
    assert str(parse_event(text)) == normalised


@pytest.mark.parametrize(
    ("text", "literal"),
    [
        ("a < b < 2a", lambda a, b: (a < b) & (b < 2 * a)),
        ("|a - b + 1|/2 < 0.4 or a*b > 1", lambda a, b: (abs(a - b + 1) / 2 < 0.4) | (a * b > 1)),
        ("-a - 2b >= 1", lambda a, b: -a - 2 * b >= 1),
        ("3 - |2 - |a|| < 2.5 and b/-2 < a", lambda a, b: (3 - abs(2 - abs(a)) < 2.5) & (b / -2 < a)),
        ("|a| < |b|", lambda a, b: abs(a) < abs(b)),
    ],
)
def test_an_event_holds_where_its_text_does(text, literal):
    a, b = np.random.default_rng(1).normal(0, 2, (2, 2000))
    event = parse_event(text)
    assert np.array_equal(event.holds({"a": a, "b": b}), literal(a, b))
    assert np.array_equal((~event).holds({"a": a, "b": b}), ~literal(a, b))


def test_events_on_different_expressions_stay_apart():
    assert isinstance(parse_event("a > 0 and b > 0"), CompoundEvent)


def test_a_parameter_may_be_called_pi():
    assert str(parse_event("pi < 0.5", ("pi",))) == "pi < 0.5"


@pytest.mark.parametrize(
    "text", ["theta", "1 < 2", "theta - theta < 1", "theta < N(0, 1)", "theta < 1/0", "theta < log(-1)"]
)
def test_what_is_not_an_event_is_refused(text):
    with pytest.raises(Error):
        parse_event(text)
