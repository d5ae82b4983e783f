import pytest

from gpureport.report.text import percent, si


@pytest.mark.parametrize(
    ("value", "unit", "text"),
    [
        (1.234e9, "B/s", "1.23 GB/s"),
        (51.2e12, "flop/s", "51.2 Tflop/s"),
        (999.7, "B", "1.00 kB"),
        (999.4, "B", "999 B"),
        (2.5e-5, "s", "25.0 us"),
        (-0.5, "s", "-500 ms"),
        (0, "s", "0 s"),
        (float("inf"), "B/s", "inf B/s"),
        (1e30, "B", "1.00e+30 B"),
    ],
)
def test_si_keeps_three_digits(value, unit, text):
    assert si(value, unit) == text


@pytest.mark.parametrize(
    ("share", "text"),
    [(0, "0%"), (1e-9, "<1%"), (0.5, "50%"), (0.999, "99%"), (1, "100%"), (1.001, "101%"), (4321, "4.32e+03x")],
)
def test_percent_never_rounds_across_the_limit(share, text):
    assert percent(share) == text
