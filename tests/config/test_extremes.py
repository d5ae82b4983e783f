"""Which inputs an expression hands to a maximum, a minimum or a sort."""

import ast

import pytest

from gpureport.config.expressions.extremes import feeds
from gpureport.config.expressions.syntax import parse_expression
from gpureport.places import Place


def number(node):
    try:
        return float(ast.literal_eval(node))
    except (ValueError, TypeError):
        return None


@pytest.mark.parametrize(
    ("text", "wanted"),
    [
        ("x.reshape(2, -1).T.max(0)", {("x", -1, 1)}),
        ("np.amin(p.mass[1:])", {("p.mass", 1, 1)}),
        ("argsort(x)", {("x", -1, 1), ("x", 1, 1)}),
        ("softmax(x / 0.25 - y)", {("x", -1, 5), ("y", 1, 5)}),
        ("softmax(concatenate([x @ x.T + y, y]))", {("y", -1, 2)}),
        ("maximum(x[::2], x[1::2])", {("x", -1, 1)}),
        ("max(x) if 0 else min(y)", {("y", 1, 1)}),
        ("maximum(x, 0)", set()),
        ("max(abs(x))", set()),
        ("softmax(x * y)", set()),
        ("softmax(f16(x))", set()),
        ("softmax(where(y > 0, x, -inf))", set()),
    ],
)
def test_feeds(text, wanted):
    found = feeds(parse_expression(text, Place("test")), ["x", "y", "p.mass"], number)
    assert {(feed.input, feed.sign, feed.gain) for feed in found} == wanted
