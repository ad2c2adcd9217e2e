import pytest

from streams.units import ACCELERATION, LENGTH, SPEED, STRAIN, to_si


@pytest.mark.parametrize(
    ("dimension", "spellings", "factor"),
    [
        (ACCELERATION, ["m/s2", "m/s^2", "m/s²", "m s-2", "m·s⁻²", "m.s-2", "m/s/s", "M/Sec**2"], 1),
        (ACCELERATION, ["g", " G "], 9.80665),
        (ACCELERATION, ["Gal", "cm/s2"], 0.01),
        (LENGTH, ["mm", "MM"], 0.001),
        (SPEED, ["m/s", "m s-1", "m/sec"], 1),
        (SPEED, ["km/h", "kph", "kmh", "km/hr", "km h-1"], 1000 / 3600),
        (SPEED, ["kn", "knots"], 0.514444),
        (STRAIN, ["µε", "με", "µm/m", "microstrain", "micro-strain", "µStrain", "uE", "微应变"], 1e-6),
        (LENGTH, ["Millimetres", "millimeter", "毫米"], 0.001),
        (LENGTH, ["inches", "Inch"], 0.0254),
        (LENGTH, ["microns", "micrometres"], 1e-6),
        (SPEED, ["miles/hour", "Miles per hour", "mi/hr", "MPH"], 0.44704),
        (SPEED, ["meters/second", "metres per second"], 1),
        (SPEED, ["kilometers/hour"], 1000 / 3600),
        (ACCELERATION, ["metres per second squared", "meters/second^2"], 1),
        (ACCELERATION, ["milli-g"], 9.80665e-3),
    ],
)
def test_spellings(dimension, spellings, factor):
    assert [to_si(each, dimension) for each in spellings] == pytest.approx([factor] * len(spellings))


@pytest.mark.parametrize("unit", ["", "m/s", "g", "furlong", "0.1mm"])
def test_what_is_no_length_is_refused(unit):
    assert to_si(unit, LENGTH) is None


@pytest.mark.parametrize("dimension", [LENGTH, ACCELERATION, SPEED, STRAIN])
def test_every_unit_offered_is_accepted(dimension):
    assert all(to_si(unit, dimension) for unit in dimension.units)
