"""Each kernel follows the strides that it is given, so a wrong layout shows as a wrong result."""

import pytest
from twins import shader


@pytest.mark.parametrize(
    "stray", ["y[0] = 0;", "y[7] = 0;", "y[22] = 0;", "y[7] = x[7];"], ids=["before", "between", "after", "copied"]
)
def test_gaps_in_an_output_must_come_back_untouched(twins, stray):
    config = """
        inputs: {x: {shape: [3, 5], layout: &gappy {pad: 2, offset: 2}}}
        outputs: {y: {layout: *gappy}}
        dispatch: 15
        expect: {y: x}
    """
    kernel = shader("let at = 2 + i / 5 * 7 + i % 5; y[at] = x[at];", x="array<f32>", y="array<f32>")
    twins(config, kernel, ("y[at] = x[at];", f"y[at] = x[at]; {stray}", "out-of-bounds"))


@pytest.mark.parametrize(
    "layout", ["{strides: [0, 1]}", "{strides: [1, 1]}", "{strides: [-6, 1], offset: 13}", "{strides: [1, 0]}"]
)
def test_strides_that_repeat_overlap_or_run_backwards(twins, layout):
    config = f"""
        inputs: {{x: {{shape: [3, 5], layout: {layout}}}}}
        params: {{p: "[*strides(x), offset(x)]"}}
        dispatch: 15
        expect: {{y: x}}
    """
    body = "y[i] = x[dot(vec3i(vec3u(i / 5, i % 5, 1)), p)];"
    twins(
        config,
        shader(body, x="array<f32>", y="array<f32>", p="uniform vec3i"),
        ("i / 5, i % 5", "i % 3, i / 3", "mismatch"),
    )


def test_vec4_view_of_a_column_major_matrix(twins):
    config = """
        inputs: {x: {shape: [8, 3], layout: {order: column-major, pad: 4, offset: 8}}}
        outputs: {y: {layout: column-major}}
        params:
          v: view(x, vec4=True)
          start: offset(x, vec4=True)
        dispatch: 6
        expect: {y: x}
    """
    kernel = shader(
        "y[i] = x[start + dot(vec2u(i % v.size.x, i / v.size.x), v.stride.xy)];",
        "struct View { size: vec4u, stride: vec4u }",
        x="array<vec4f>",
        y="array<vec4f>",
        v="uniform View",
        start="uniform u32",
    )
    twins(config, kernel, ("start + ", "4 * start + ", "out-of-bounds"))


def test_padded_and_conditional_layouts(twins):
    body = """
        shapes: {mode: [0, 1, 2]}
        inputs:
          x: {shape: [2, 3, 5], layout: "'padded' if mode == 2 else 'column-major' if mode else 'row-major'"}
        params: {p: [strides(x), offset(x)]}
        dispatch: 30
        expect: {y: x}
    """
    read = "y[i] = x[p.start + i / 15 * p.stride.x + i / 5 % 3 * p.stride.y + i % 5 * p.stride.z];"
    kernel = shader(read, "struct P { stride: vec3u, start: u32 }", x="array<f32>", y="array<f32>", p="uniform P")
    faults = ("p.start + ", "", "mismatch"), ("p.stride.x", "max(3 * p.stride.y, 15)", "mismatch")
    twins(body, kernel, *faults)
