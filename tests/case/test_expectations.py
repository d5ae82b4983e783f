"""Inputs that are made from others, and what each output is held to."""

import pytest
from twins import shader


def test_derived_inputs_in_any_order(twins):
    config = """
        inputs:
          order: {value: argsort(keys)}
          keys: {value: abs(x)}
          x: [20]
        dispatch: 20
        expect: {y: sort(abs(x))}
    """
    kernel = shader("y[i] = abs(x[order[i]]);", x="array<f32>", order="array<u32>", y="array<f32>")
    twins(config, kernel, ("x[order[i]]", "x[order[order[i]]]", "mismatch"))


def test_each_output_has_its_own_tolerance(twins):
    config = """
        inputs: {x: {shape: [9], range: [1, 2]}}
        outputs: {rough: {tolerance: {rel: 0.01}}}
        dispatch: 9
        expect: {rough: x, fine: x}
    """
    kernel = shader("rough[i] = x[i] * 1.005; fine[i] = x[i];", x="array<f32>", rough="array<f32>", fine="array<f32>")
    twins(config, kernel, ("1.005", "1.02", "mismatch"), ("= x[i];", "= x[i] * 1.005;", "mismatch"))


@pytest.mark.parametrize(
    ("function", "update", "wrong"),
    [
        ("scatter", "x[j]", "x[0]"),
        ("scatter_add", "y[k[j]] + x[j]", "x[j]"),
        ("scatter_max", "max(y[k[j]], x[j])", "x[j]"),
        ("scatter_min", "min(y[k[j]], x[j])", "x[j]"),
    ],
)
def test_scatter_in_any_order(twins, function, update, wrong):
    body = f"""
        inputs: {{x: [40], y: [50], k: {{shape: [40], range: [0, 49]}}}}
        dispatch: 1
        expect: {{y: "{function}(y, k, x)"}}
    """
    loop = f"for (var j = 39; j >= 0; j--) {{ y[k[j]] = {update}; }}"
    kernel = shader(loop, x="storage array<f32>", k="storage array<u32>", y="array<f32>")
    twins(body, kernel, (f"= {update};", f"= {wrong};", "mismatch"))
