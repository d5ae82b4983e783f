import itertools

import numpy as np
import pytest

from gpureport import ConfigError
from gpureport.config.expressions.syntax import parse_expression
from gpureport.config.loader import load_config
from gpureport.numerics import views
from gpureport.places import Place
from gpureport.plan.scope import Scope


@pytest.fixture
def ask(project):
    """Evaluates an expression about a buffer x."""

    def evaluate(expression, shape, layout="row-major"):
        inputs = f"{{x: {{shape: {shape}, layout: {layout}}}}}"
        config = f"checks: {{it: {{wgsl: kernel.wgsl, inputs: {inputs}, dispatch: 1, expect: {{y: x}}}}}}"
        (check,) = load_config(project(config, kernel="")).checks
        return Scope(check, {}).value(parse_expression(expression, Place("test")))

    return evaluate


@pytest.mark.parametrize(
    ("layout", "strides", "offset", "ordering"),
    [
        ("row-major", [15, 5, 1], 0, "row-major"),
        ("column-major", [15, 1, 3], 0, "column-major"),
        ("{order: [2, 0, 1]}", [3, 1, 6], 0, "none"),
        ("{order: [0, 2, 1], ggml: true}", [3, 1, 6], 0, "none"),
        ("{pad: 3}", [24, 8, 1], 0, "none"),
        ("{order: column-major, pad: 1}", [20, 1, 4], 0, "none"),
        ("{pad: [0, 1, 2]}", [28, 7, 1], 0, "none"),
        ("{offset: 9}", [15, 5, 1], 9, "row-major"),
        ("{strides: [0, -5, 1], offset: 10}", [0, -5, 1], 10, "none"),
        ("{strides: [1, 5, 15], ggml: true}", [15, 5, 1], 0, "row-major"),
    ],
)
def test_layouts(ask, layout, strides, offset, ordering):
    answers = ask("[strides(x), offset(x), ordering(x), is_contiguous(x)]", [2, 3, 5], layout)
    assert answers == [strides, offset, ordering, ordering != "none"]


@pytest.mark.parametrize(
    ("expression", "shape", "layout", "size", "stride"),
    [
        ("view(x)", [7], "row-major", [7, 1, 1, 1], [1, 7, 7, 7]),
        ("view(x)", [3, 5], "row-major", [3, 5, 1, 1], [5, 1, 15, 15]),
        ("view(x)", [3, 5], "column-major", [3, 5, 1, 1], [1, 3, 15, 15]),
        ("view(x)", [2, 4, 3, 5], "row-major", [3, 5, 4, 2], [5, 1, 15, 60]),
        ("view(x.T)", [3, 5], "row-major", [5, 3, 1, 1], [1, 5, 15, 15]),
        ("view(x.reshape(5, -1))", [3, 5], "row-major", [5, 3, 1, 1], [3, 1, 15, 15]),
        ("view(broadcast_to(x, (3, 5)))", [5], "row-major", [3, 5, 1, 1], [0, 1, 5, 5]),
        ("view(x, ggml=True)", [2, 4, 3, 5], "row-major", [5, 3, 4, 2], [1, 5, 15, 60]),
        # ggml_permute(x, 1, 2, 0, 3) moves axis 0 to 1, 1 to 2 and 2 to 0.
        (
            "view(permute(x, [1, 2, 0, 3], ggml=True), ggml=True)",
            [2, 4, 3, 5],
            "row-major",
            [4, 5, 3, 2],
            [15, 1, 5, 60],
        ),
        ("view(x, vec4=True)", [3, 8], "row-major", [3, 2, 1, 1], [2, 1, 6, 6]),
        ("view(x, vec4=True)", [2, 8, 3], "column-major", [2, 3, 2, 1], [1, 2, 6, 12]),
        ("view(x, vec4=True)", [8, 1], "row-major", [2, 1, 1, 1], [1, 1, 2, 2]),
    ],
)
def test_four_axes(ask, expression, shape, layout, size, stride):
    assert ask(expression, shape, layout) == {"size": size, "stride": stride}


def test_slices_move_the_offset(ask):
    assert ask("[offset(x[1:, 2::2]), strides(x[1:, 2::2]), x[1].shape]", [3, 5], "{offset: 4}") == [11, [5, 2], (5,)]


def test_a_vector_is_contiguous_in_both_orders(ask):
    question = "[is_contiguous(x, 'row-major'), is_contiguous(x, 'column-major')]"
    assert (ask(question, [1, 5]), ask(question, [2, 5])) == ([True, True], [True, False])


@pytest.mark.parametrize("order", list(itertools.permutations(range(4))))
def test_every_order_matches_numpys(order):
    shape = (2, 3, 4, 5)
    logical = np.arange(120).reshape(shape)
    assert np.array_equal(views.contiguous(shape, order).of(logical.transpose(order).ravel()), logical)


def test_overlap_is_never_missed():
    for strides in itertools.product(range(-3, 8), repeat=2):
        view = views.strided((3, 2), strides, 20)
        addresses = view.of(np.arange(view.span))
        assert view.may_overlap or np.unique(addresses).size == 6
    assert not views.contiguous((3, 1, 2), [2, 1, 0], [1]).may_overlap


@pytest.mark.parametrize(
    ("expression", "shape", "layout", "cause"),
    [
        ("view(x)", [2, 3, 4], "{order: [0, 1, 1]}", r"axis 1 is repeated in \[0, 1, 1\]"),
        ("view(x)", [2, 3], "{order: [0, 2]}", "there is no axis 2"),
        ("view(x)", [2, 3, 4], "{order: [0, 1]}", "names 2 axes, but the tensor has 3"),
        ("view(x)", [2, 3], "colum-major", "did you mean 'column-major'"),
        ("view(x)", [2, 3], "{strides: [1]}", "1 strides, but the tensor has 2 axes"),
        ("view(x)", [2, 3], "{strides: [-3, 1]}", "before the start of the buffer"),
        ("view(x)", [1, 1, 1, 2, 3], "row-major", "at most four axes"),
        ("view(x.transpose(0, 0))", [2, 3], "row-major", "axis 0 is repeated"),
        ("view(permute(x, [0, 0, 1, 2], ggml=True))", [2, 3], "row-major", "axis 0 is repeated"),
        ("view(x.T.reshape(6))", [2, 3], "row-major", "not contiguous"),
        ("view(x.reshape(5))", [2, 3], "row-major", "cannot reshape"),
        ("view(x, vec4=True)", [4, 6], "row-major", "size divisible by 4, and axis 1 has size 6"),
        ("view(x, vec4=True)", [2, 4], "{pad: 1}", "strides divisible by 4, and axis 0 has stride 5"),
        ("view(x, vec4=True)", [2, 4], "{offset: 2}", "offset divisible by 4"),
        ("view(x[:, ::2], vec4=True)", [2, 8], "row-major", "an axis of stride 1"),
        ("repeat_to(zeros(x.shape), [4, 4])", [2, 3], "row-major", "each axis must divide its target"),
    ],
)
def test_impossible_view_names_its_cause(ask, expression, shape, layout, cause):
    with pytest.raises(ConfigError, match=cause):
        ask(expression, shape, layout)
