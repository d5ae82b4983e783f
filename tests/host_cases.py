"""Faults in host code, and right programs that look like them. Each is one line that is both Python and JavaScript."""

import json
import re
import sys
from pathlib import Path

from capturing import capture

F, U, ATOMS = "array<f32>", "array<u32>", "array<atomic<u32>>"
KINDS = ("host", "unwritten", "uninitialised")
ALL = "if i < arrayLength(&y) "


def shader(body, head="", **variables):
    """With 8 invocations to a workgroup. What is no array is a uniform."""
    for binding, (name, type_) in enumerate(variables.items()):
        space = "storage, read_write" if type_.startswith("array") else "uniform"
        head += f"@group(0) @binding({binding}) var<{space}> {name}: {type_};\n"
    opening = "@compute @workgroup_size(8) fn main(@builtin(global_invocation_id) id: vec3u)"
    return f"{head}{opening} {{ let i = id.x;\n{body} }}"


SLICE = shader("y[p + i] = 1.0;", y=F, p="u32")
SCALE = shader("y[i] += p;", y=F, p="f32")
COUNTED = shader("if i < p { y[i] += 1.0; }", y=F, p="u32")
DOUBLE = shader(ALL + "{ y[i] = 2.0 * x[i]; }", x=F, y=F)
SHORT = shader("if i < arrayLength(&y) - 1u { y[i] = x[i]; }", x=F, y=F)
STEP = shader("next[i] = 0.5 * state[i];", state=F, next=F)
PAIR = shader("y[i] = dot(p.a, p.b);", "struct P { a: vec3f, b: vec3f }\n", y=F, p="P")
MASS = shader("y[i] = p.a.x * p.m;", "struct P { a: vec3f, m: f32 }\n", y=F, p="P")
POINTS = shader(ALL + "{ y[i] = x[i].z; }", x="array<vec3f>", y=F)
BINS = shader("atomicAdd(&y[x[i] % 4u], 1u);", x=U, y=ATOMS)
APPEND = shader("y[atomicAdd(&n[0], 1u)] = 1.0;", y=F, n=ATOMS)
FILL = shader("if i < p { y[i] = -1.0; }", y=F, p="u32")
PAINT = shader(
    "if i < textureDimensions(image).x { textureStore(image, vec2(i, 0u), vec4f(0.5)); }",
    "@group(0) @binding(0) var image: texture_storage_2d<rgba8unorm, write>;\n",
)
OVER_ALL = "if i == 0u {{ var r = x[0]; for (var k = 1u; k < 8u; k++) {{ r = {}; }} y[0] = r; }}"
TOTAL = shader("if i == 0u { for (var k = 0u; k < arrayLength(&x); k++) { y[0] += x[k]; } }", x=F, y=F)
SUM = shader(
    "if i == 0u { var r = 0.0; for (var k = 0u; k < arrayLength(&x); k++) { r += x[k]; } y[0] = r; }", x=F, y=F
)
LEAST = shader(OVER_ALL.format("min(r, x[k])"), x=F, y=F)
PARTIALS = shader(
    "if i % 8u == 0u { var r = 0.0; for (var k = i; k < min(i + 8u, arrayLength(&x)); k++) { r += x[k]; }"
    " y[i / 8u] = r; }",
    x=F,
    y=F,
)
GUARDED = shader("if i < p { y[i] = 2.0 * x[i]; }", x=F, y=F, p="u32")
ONE_SHORT = GUARDED.replace("i < p", "i < p - 1u")
ADD = shader(ALL + "{ y[i] += x[i]; }", x=F, y=F)
POSITIVE = shader("if x[i] > 0.0 { y[i] = x[i]; }", x=F, y=F)
BLUR = shader("let n = arrayLength(&x); y[i] = 0.5 * (x[i] + x[(i + 1u) % n]);", x=F, y=F)
INTERIOR = shader("if i > 0u && i < 7u { y[i] = x[i - 1u] + x[i + 1u]; }", x=F, y=F)
TALLY = shader("if i < p { atomicAdd(&y[x[i] % 4u], 1u); }", x=U, y=ATOMS, p="u32")
DRIFT = shader("x[i] += 0.25; atomicAdd(&cells[u32(x[i]) % 4u], 1u);", x=F, cells=ATOMS)
COUNTS = "write(blank(12), u32([{}, 1, 1]))"
SHARED = "struct P { a: f32, n: u32 }\n"
FIVE = "write(uniform(4), u32([5]))"
Y, X = "y = blank(32)", "x = write(blank(32), f32(ramp(8)))"


def data(count, room=None, type_="f32"):
    return f"write(blank({4 * (room or count)}), {type_}(ramp({count})))"


def param(value):
    return f"write(uniform(4), u32([{value}]))"


# Each has its words, whether it is red, its calls, and its shaders, which are `k` and `j`.
FAULTS = {
    "rewritten": (
        "rewrites 'p'",
        True,
        "y = blank(64); p = write(uniform(4), u32([0])); encode(k, [y, p], 1);"
        " write(p, u32([8])); run(k, [y, p], 1); read(y)",
        SLICE,
    ),
    "rewritten_and_back": (
        "rewrites 'p'",
        True,
        "y = blank(64); p = uniform(4)"
        + "".join(f"; write(p, u32([{n}])); encode(k, [y, p], 1)" for n in (0, 8, 0))
        + "; submit(); read(y)",
        SLICE,
    ),
    "wrong_one_bound": (
        "reads 'x' from a buffer",
        False,
        f"{Y}; run(k, [blank(32), {FIVE}], 1); run(j, [blank(32), y], 1); read(y)",
        FILL,
        DOUBLE,
    ),
    "texels": ("2 of the 3 .* 'image'", False, "run(k, [image(20)], 2)", PAINT),
    "never_bound": (
        "nothing ever binds",
        False,
        f"{Y}; write(uniform(20), f32([2])); run(k, [y, uniform(20)], 1); read(y)",
        SCALE,
    ),
    "wrong_one_read": ("nothing ever writes", False, f"{X}; run(k, [x, blank(32)], 1); read(blank(32))", DOUBLE),
    "tight_struct": (
        "in 24 bytes, and WGSL in 32",
        False,
        f"{Y}; run(k, [y, write(uniform(32), f32(ramp(6)))], 1); read(y)",
        PAIR,
    ),
    "loose_struct": (
        "pads a vec3",
        False,
        f"{Y}; run(k, [y, write(uniform(32), f32([1, 2, 3, 0, 5]))], 1); read(y)",
        MASS,
    ),
    "tight_array": (
        "in 12 bytes, and WGSL in 16.*reads out of range",
        True,
        f"{Y}; run(k, [write(blank(96), f32(ramp(24))), y], 1); read(y)",
        POINTS,
    ),
    "float_bits": (
        "the bits of the float 8.0",
        False,
        f"{Y}; run(k, [y, write(uniform(4), f32([8]))], 1); read(y)",
        COUNTED,
    ),
    "bits_stray": (
        "float 5.0.*writes out of range",
        True,
        "y = blank(20); run(k, [y, write(uniform(4), f32([5]))], 1); read(y)",
        COUNTED,
    ),
    "bits_stray_in_two_kernels": (
        "float 5.0.*writes out of range",
        True,
        "y = blank(20); p = write(uniform(4), f32([5])); run(k, [y, p], 1); run(j, [y, p], 1); read(y)",
        COUNTED,
        COUNTED.replace("+=", "*="),
    ),
    "bits_that_only_a_later_kernel_uses": (
        "the bits of the float 8.0",
        False,
        f"{Y}; p = write(uniform(8), f32([2, 8])); run(k, [y, p], 1); run(j, [y, p], 1); read(y)",
        shader("y[i] += p.a;", SHARED, y=F, p="P"),
        shader("if i < p.n { y[i] *= 2.0; }", SHARED, y=F, p="P"),
    ),
    "integer_bits": (
        "the bits of the integer 3",
        False,
        f"{Y}; run(k, [y, write(uniform(4), u32([3]))], 1); read(y)",
        SCALE,
    ),
    "nan": ("holds a NaN", False, f"{Y}; run(k, [y, write(uniform(4), u32([0x7FC00000]))], 1); read(y)", SCALE),
    "rounded_down": (
        "2 of the 3 .* rounded down",
        False,
        "y = blank(256); run(k, [y, write(uniform(4), u32([20]))], 2); read(y)",
        COUNTED,
    ),
    "other_size": (
        "2 of the 8 .* larger workgroups",
        False,
        "y = blank(256); run(k, [write(blank(256), f32(ramp(64))), y], 2); read(y)",
        DOUBLE,
    ),
    "no_swap": ("4 times from the same 'state'", False, f"{X}; {Y}; {'run(k, [x, y], 1); ' * 4}read(y)", STEP),
    "no_clear": (
        "nothing has cleared",
        False,
        f"x = write(blank(32), u32(ramp(8))); {Y}" + "; run(k, [x, y], 1); read(y)" * 2,
        BINS,
    ),
    "counter": (
        "nothing has cleared.*out of range",
        True,
        f"n = blank(4); {Y}" + "; run(k, [y, n], 1); read(y)" * 2,
        APPEND,
    ),
    "late_clear": ("overwrites what", False, f"{X}; {Y}; encode(k, [x, y], 1); clear(y); submit(); read(y)", DOUBLE),
    "no_swap_in_a_stencil": (
        "3 times from the same 'x'",
        False,
        f"x = {data(16)}; y = blank(64); {'run(k, [x, y], 2); ' * 3}read(y)",
        BLUR,
    ),
    "no_swap_between_passes": (
        "takes the input of .* again",
        False,
        f"{X}; {Y}; run(k, [x, y], 1); run(j, [x, y], 1); read(y)",
        DOUBLE,
        BLUR,
    ),
    "no_clear_of_a_plain_sum": ("nothing has cleared", False, f"{X}; {Y}" + "; run(k, [x, y], 1); read(y)" * 2, TOTAL),
    "no_clear_of_a_grid": ("nothing has cleared", False, f"{X}; {Y}" + "; run(k, [x, y], 1); read(y)" * 3, DRIFT),
    "clear_in_elements": (
        "as many bytes of 'y' as it has elements",
        False,
        f"x = {data(8, type_='u32')}; y = blank(16)" + "; clear(y, 4); run(k, [x, y], 1); read(y)" * 2,
        BINS,
    ),
    "counts_stray_in_a_later_pass": (
        "nothing has cleared.*writes out of range",
        True,
        "n = blank(16); y = blank(12)" + f"; run(k, [{data(8, type_='u32')}, n], 1); run(j, [n, y], 1); read(y)" * 2,
        BINS,
        shader("if i == 0u { y[n[0]] = 1.0; }", n=U, y=F),
    ),
    "rounded_down_in_a_reduction": (
        "2 of the 3 .* end of 'x'.* rounded down",
        False,
        f"y = blank(8); run(k, [{data(20)}, y], 2); read(y)",
        PARTIALS,
    ),
    "other_size_in_a_scatter": (
        "2 of the 4 .* end of 'x'.* larger workgroups",
        False,
        f"{Y}; run(k, [{data(32, type_='u32')}, y, {param(32)}], 2); read(y)",
        TALLY,
    ),
    "indirect": (
        "2 of the 3 .* rounded down",
        False,
        f"y = blank(256); run(k, [y, {param(20)}], {COUNTS.format(2)}); read(y)",
        COUNTED,
    ),
    "next_upload_too_early": (
        "rewrites 'p'",
        False,
        f"{Y}; p = write(uniform(4), f32([1])); encode(k, [y, p], 1); write(p, f32([2])); submit();"
        " run(k, [y, p], 1); read(y)",
        SCALE,
    ),
    "nan_in_a_comparison": (
        "holds a NaN",
        False,
        f"{Y}; run(k, [y, {param(0x7FC00000)}], 1); read(y)",
        shader("y[i] = f32(f32(i) < p);", y=F, p="f32"),
    ),
    "identity_without_padding": (
        "in 36 bytes, and WGSL in 48: it ends before",
        False,
        f"{Y}; run(k, [y, write(uniform(48), f32([1, 0, 0, 0, 1, 0, 0, 0, 1]))], 1); read(y)",
        shader("y[i] = determinant(p);", y=F, p="mat3x3f"),
    ),
    "vector_that_ends_in_zero": (
        "in 16 bytes, and WGSL in 32: -9.0 lies",
        False,
        f"{Y}; run(k, [y, write(uniform(32), f32([2, 0, -9, 0, 0, 0, 0, 0]))], 1); read(y)",
        shader("y[i] = p.t * p.g.y;", "struct P { t: f32, g: vec3f }\n", y=F, p="P"),
    ),
    "passes_in_the_wrong_order": (
        "before a later pass writes it",
        False,
        f"z = blank(96); y = blank(96); run(j, [z, y], 3); run(k, [{data(24)}, z], 3); read(y)",
        DOUBLE,
        BLUR,
    ),
    "copy_in_elements": (
        "only as many bytes were copied",
        False,
        f"{X}; {Y}; z = blank(32); run(k, [x, y], 1); copy(y, z, 8); read(z)",
        DOUBLE,
    ),
    "rounded_down_before_a_sum": (
        "2 of the 3 .* rounded down",
        False,
        f"y = blank(80); z = blank(4); run(k, [{data(20)}, y], 2); run(j, [y, z], 1); read(z)",
        DOUBLE,
        SUM,
    ),
    "no_clear_between_pictures": (
        "nothing has cleared",
        False,
        Y + "".join(f"; run(k, [{data(n, 8, 'u32')}, y], 1); read(y)" for n in (8, 7, 6)),
        shader("atomicAdd(&bins[pixels[i] % 4u], 1u);", pixels=U, bins=ATOMS),
    ),
    "reset_too_early": (
        "resets 'y' between two",
        True,
        f"{X}; {Y}" + "; write(y, f32([0])); encode(k, [x, y], 1)" * 2 + "; submit(); read(y)",
        TOTAL,
    ),
    "second_uniform_never_bound": (
        "nothing ever binds",
        False,
        f"{Y}; p = write(uniform(24), f32([1])); write(uniform(24), f32([2])); {'run(k, [y, p], 1); ' * 2}read(y)",
        SCALE,
    ),
    "uploaded_after_use": (
        "first upload to 'p'",
        False,
        f"{Y}; p = uniform(28); run(k, [y, p], 1); write(p, f32([2])); read(y)",
        SCALE,
    ),
    "one_slot": (
        "2 slots with different bytes",
        False,
        f"{Y}; p = write(write(uniform(512), f32([1])), f32([2]), 256); {'run(k, [y, head(p, 4)], 1); ' * 2}read(y)",
        SCALE,
    ),
    "one_step_behind": (
        "input of the last step",
        False,
        f"{X}; {Y}; run(k, [x, y], 1); run(k, [y, x], 1); read(y)",
        DOUBLE,
    ),
    "two_as_a_mode": (
        "the bits of the float 2.0",
        False,
        f"{Y}; run(k, [y, write(uniform(4), f32([2]))], 1); read(y)",
        shader("y[i] = f32(p == 2u);", y=F, p="u32"),
    ),
    "width_that_ends_in_a_mask": (
        "the bits of the float 12.0",
        False,
        f"{Y}; run(k, [y, write(blank(4), f32([12]))], 1); read(y)",
        shader("y[i] = (i % p[0]) & 1u;", y=U, p=U),
    ),
    "fewer_than_the_count": (
        "5 of the 8 .* too small",
        False,
        f"y = blank(256); run(k, [{data(64)}, y, {param(64)}], 5); read(y)",
        GUARDED,
    ),
    "no_workgroups": (
        "0 of the 1 .* rounded down",
        False,
        f"y = blank(20); run(k, [{data(5)}, y], 0); read(y)",
        DOUBLE,
    ),
    "rounded_down_in_a_pair": (
        "1 of the 2 .* rounded down",
        False,
        f"x = {data(12)}; y = blank(48); run(k, [x, y], 1); run(k, [y, x], 1); read(x)",
        DOUBLE,
    ),
    "counts_that_differ": (
        "writes 5 of 8",
        False,
        f"{X}; {Y}; z = blank(32); run(k, [x, y, {FIVE}], 1); run(k, [y, z, {param(8)}], 1); read(z)",
        GUARDED,
    ),
    "left_unwritten": (
        "writes 5 of 8",
        False,
        f"x = blank(32); {Y}; run(k, [x, {FIVE}], 1); run(j, [x, y], 1); read(y)",
        FILL,
        shader(OVER_ALL.format("max(r, x[k])"), x=F, y=F),
    ),
}
LOOK_ALIKES = {
    "uploads_after_encoding": (
        f"{Y}; p = uniform(4)"
        + "".join(f"; encode(k, [y, p], 1); write(p, f32([{n}])); submit()" for n in (1, 2, 3))
        + "; read(y)",
        SCALE,
    ),
    "same_bytes_again": (
        f"{Y}; p = uniform(4)" + "; write(p, f32([2])); encode(k, [y, p], 1)" * 2 + "; submit(); read(y)",
        SCALE,
    ),
    "spare_uniform": (
        f"{Y}; p = write(uniform(20), f32([1])); write(uniform(20), f32([2])); run(k, [y, p], 1); read(y)",
        SCALE,
    ),
    "workgroups_that_are_all_alike": (
        f"y = blank(8); run(k, [{data(12, type_='u32')}, y], 1); read(y)",
        shader(
            "atomicAdd(&y[0], 1u); if atomicLoad(&y[0]) > 8u { atomicStore(&y[1], x[arrayLength(&x) - 1u]); }",
            x=U,
            y=ATOMS,
        ),
    ),
    "reads_first_state": (f"{X}; {Y}; read(y); run(k, [x, y], 1); read(y)", DOUBLE),
    "junk_in_padding": (f"{Y}; run(k, [y, write(uniform(32), f32(ramp(8)))], 1); read(y)", PAIR),
    "homogeneous": (f"{Y}; run(k, [y, write(uniform(32), f32([1, 2, 3, 1, 0, 0, 0, 0]))], 1); read(y)", PAIR),
    "junk_in_array": (f"{Y}; run(k, [write(blank(128), f32(ramp(32))), y], 1); read(y)", POINTS),
    "bitcast": (
        f"{Y}; run(k, [y, write(uniform(4), f32([8]))], 1); read(y)",
        shader("y[i] = bitcast<f32>(p);", y=F, p="u32"),
    ),
    "seed": (
        f"{Y}; run(k, [y, write(uniform(4), f32([8]))], 1); read(y)",
        shader("let h = (p + i) * 747796405u; y[i] = h ^ (h >> 9u);", y=U, p="u32"),
    ),
    "sentinel": (f"{Y}; run(k, [y, write(uniform(4), u32([0xFFFFFFFF]))], 1); read(y)", COUNTED),
    "unused_nan": (
        f"{Y}; run(k, [y, write(uniform(8), u32([0, 0x7FC00000]))], 1); read(y)",
        shader(
            "if p.on == 1u { y[i] = p.v * 2.0; } else { y[i] = 1.0; }", "struct P { on: u32, v: f32 }\n", y=F, p="P"
        ),
    ),
    "capacity": ("y = blank(256); run(k, [write(blank(256), f32(ramp(16))), y], 2); read(y)", DOUBLE),
    "recycled": (
        "x = write(blank(256), f32(ramp(64))); y = blank(256); run(k, [write(x, f32(ramp(16))), y], 2); read(y, 64)",
        DOUBLE,
    ),
    "slices": (
        "y = blank(64); p = uniform(4); run(k, [y, write(p, u32([0]))], 1);"
        " run(k, [y, write(p, u32([8]))], 1); read(y)",
        SLICE,
    ),
    "all_texels": ("run(k, [image(20)], 3)", PAINT),
    "zero_input": (f"{Y}; run(k, [blank(32), y], 1); read(y)", DOUBLE),
    "benchmark": (f"{X}; {Y}; {'run(k, [x, y], 1); ' * 4}read(y)", DOUBLE),
    "swaps": (f"{X}; {Y}; {'run(k, [x, y], 1); run(k, [y, x], 1); ' * 3}read(x)", STEP),
    "differences": (
        f"{X}; {Y}; run(k, [x, y], 1); read(y)",
        shader("if i < 7u { y[i] = x[i + 1u] - x[i]; }", x=F, y=F),
    ),
    "fewer_asked_for": (
        f"{X}; {Y}; run(k, [x, y, {FIVE}], 1); read(y)",
        shader("if i < p { y[i] = x[i]; }", x=F, y=F, p="u32"),
    ),
    "rest_unread": (f"{X}; {Y}; run(k, [x, y], 1); read(y, 28)", SHORT),
    "rest_uploaded": (f"{X}; {Y}; run(k, [x, y], 1); write(y, f32([1]), 28); read(y)", SHORT),
    "rest_by_another": (
        f"{X}; {Y}; run(k, [x, y], 1); run(j, [y], 1); read(y)",
        SHORT,
        shader("if i == 7u { y[i] = 1.0; }", y=F),
    ),
    "zeros_for_negatives": (
        f"{Y}; run(k, [write(blank(32), f32([1, 2, 3, 4, 5, 6, 7, -8])), y], 1); read(y)",
        shader("if x[i] > 0.0 { y[i] = x[i]; }", x=F, y=F),
    ),
    "running_total": (Y + "".join(f"; run(k, [{data(n, 8, 'u32')}, y], 1); read(y)" for n in (8, 7, 6)), BINS),
    "steady_motion": (f"{X}; {Y}" + "; run(k, [x, y], 1); read(y)" * 3, ADD),
    "heat_map": (f"{X}; {Y}" + "; run(k, [x, y], 1); read(y)" * 3, DRIFT.replace("cells", "heat")),
    "default_then_real": (
        f"{Y}; p = write(uniform(4), f32([1])); encode(k, [y, p], 1); write(p, f32([2])); submit(); read(y)",
        SCALE,
    ),
    "two_ways_to_one_result": (
        f"{X}; {Y}; run(k, [x, y], 1); run(j, [x, y], 1); read(y)",
        DOUBLE,
        shader("y[i] = x[i] + x[i];", x=F, y=F),
    ),
    "scatter_in_slices": (
        f"x = {data(16, type_='u32')}; {Y}" + "".join(f"; run(k, [x, y, {param(n)}], 1)" for n in (0, 8)) + "; read(y)",
        shader("if p + i < arrayLength(&x) { atomicAdd(&y[x[p + i] % 4u], 1u); }", x=U, y=ATOMS, p="u32"),
    ),
    "scatter_of_a_prefix": (f"{Y}; run(k, [{data(20, type_='u32')}, y, {param(16)}], 2); read(y)", TALLY),
    "border": (f"{X}; {Y}; run(k, [x, y], 1); run(k, [y, x], 1); run(j, [x, y], 1); read(y)", INTERIOR, LEAST),
    "pool_with_room": (
        f"{X}; {Y}; run(k, [x, y], 1); read(y); run(j, [{data(5, 8)}, y, {FIVE}], 1); read(y)",
        DOUBLE,
        GUARDED,
    ),
    "spare_room_is_mapped_and_dropped": (
        f"{X}; {Y}; run(k, [x, y], 1); read(y); run(j, [{data(5, 8)}, y, {FIVE}], 1); run(k, [y, x], 1); read(x)",
        DOUBLE,
        GUARDED,
    ),
    "residual": (
        f"{X}; {Y}; z = blank(32); run(j, [x, z], 1); read(z); run(k, [x, y], 1); run(k, [y, z], 1);"
        " run(j, [z, y], 1); read(y)",
        DOUBLE,
        ADD,
    ),
    "cleared_when_recycled": (
        f"{X}; {Y}; run(k, [x, y], 1); read(y); clear(y); run(j, [x, y], 1); read(y)",
        DOUBLE,
        TOTAL,
    ),
    "even_then_odd": (
        f"x = {data(16)}; y = blank(64); run(k, [x, y], 1); run(j, [x, y], 1); read(y)",
        shader("y[2u * i] = x[2u * i];", x=F, y=F),
        shader("y[2u * i + 1u] = -x[2u * i + 1u];", x=F, y=F),
    ),
    "reset_for_the_next_frame": (
        f"{X}; {Y}; z = blank(32); write(y, f32([0])); encode(k, [x, y], 1);"
        " write(y, f32([0])); run(j, [y, z], 1); read(z)",
        TOTAL,
        DOUBLE,
    ),
    "reads_one_state_behind": (f"{X}; {Y}" + "; run(k, [x, y], 1); read(x); run(k, [y, x], 1); read(y)" * 2, DOUBLE),
    "few_alive": (f"x = blank(32); {Y}; run(k, [x, {FIVE}], 1); run(j, [x, y], 1); read(y)", FILL, DOUBLE),
    "half_in_each_frame": (
        f"x = {data(16)}; y = blank(64)" + "".join(f"; run(k, [x, y, {param(n)}], 1); read(y)" for n in (1, 0, 1)),
        shader("y[2u * i + p] = x[2u * i + p];", x=F, y=F, p="u32"),
    ),
    "only_the_head_is_redone": (
        f"x = {data(32)}; y = blank(128); z = blank(4); run(k, [x, y], 4); run(j, [y, z], 1); read(z);"
        " write(x, f32(ramp(32))); run(k, [x, y], 1); run(j, [y, z], 1); read(z)",
        DOUBLE,
        SUM,
    ),
    "zeros_between_samples": (f"{X}; y = blank(64); run(k, [x, y], 1); read(y)", shader("y[2u * i] = x[i];", x=F, y=F)),
    "pinned_element": (
        f"{X}; y = {data(8)}; run(k, [x, y], 1); run(k, [y, x], 1); read(x)",
        shader("if i > 0u { y[i] = 0.5 * x[i]; }", x=F, y=F),
    ),
    "heads_of_runs": (
        f"{X}; {Y}; run(k, [x, y], 1); read(y)",
        shader("if i > 0u { y[i] = u32(x[i] != x[i - 1u]); }", x=F, y=U),
    ),
    "ring_of_samples": (
        f"x = {data(8)}; {Y}"
        + "".join(f"; run(k, [{data(8)}, x, {param(n)}], 1); run(j, [x, y], 1); read(y)" for n in (0, 1, 2)),
        shader("if i == 0u { y[p] = x[0] + x[7]; }", x=F, y=F, p="u32"),
        SUM,
    ),
    "warm_up": (f"{X}; {Y}; run(k, [x, y], 1); clear(y); submit(); read(y); run(k, [x, y], 1); read(y)", DOUBLE),
    "zeros_pad_a_sum": (
        f"x = blank(32); {Y}; run(k, [x, {FIVE}], 1); run(j, [x, y], 1); read(y)",
        FILL,
        shader(OVER_ALL.format("r + x[k]"), x=F, y=F),
    ),
}

# Words that no pass wrote. Each has its kind too, and the guilty line is the body of one of its shaders.
HOLES = {
    "last": ("unwritten", "leaves element 7 of the 8", False, f"{X}; {Y}; run(k, [x, y], 1); read(y)", SHORT),
    "first": (
        "unwritten",
        "leaves elements 0 to 1 of the 8",
        False,
        f"{X}; {Y}; run(k, [x, y, {param(8)}], 1); read(y)",
        GUARDED.replace("i < p", "i > 1u && i < p"),
    ),
    "stride": (
        "unwritten",
        "elements 3, 7, 11 and so on, which are 8 of the 32",
        False,
        f"y = blank(128); run(k, [{data(32)}, y], 1); read(y)",
        shader("for (var k = 0u; k < 3u; k++) { y[4u * i + k] = x[4u * i + k]; }", x=F, y=F),
    ),
    "last_into_a_sum": (
        "unwritten",
        "leaves element 7 of the 8",
        False,
        f"{X}; {Y}; run(k, [x, y], 1); z = blank(4); run(j, [y, z], 1); read(z)",
        SHORT,
        SUM,
    ),
    "last_partial": (
        "unwritten",
        "leaves element 3 of the 4",
        False,
        f"y = blank(16); z = blank(4); run(k, [{data(32)}, y], 4); run(j, [y, z], 1); read(z)",
        PARTIALS.replace("i % 8u == 0u", "i % 8u == 0u && i < 24u"),
        SUM,
    ),
    "last_of_a_pair": (
        "unwritten",
        "leaves element 7 of the 8",
        False,
        f"{X}; {Y}; run(k, [x, y], 1); run(k, [y, x], 1); read(x)",
        SHORT,
    ),
    "last_in_a_pool": (
        "unwritten",
        "leaves element 4 of the 5 .* an earlier use",
        True,
        f"{X}; {Y}; run(k, [x, y], 1); read(y); run(j, [{data(5, 8)}, y, {FIVE}], 1); read(y, 20)",
        DOUBLE,
        ONE_SHORT,
    ),
    "zeros_win_over_partials": (
        "uninitialised",
        "writes 3 of 8 .* the unwritten rest",
        False,
        f"{Y}; run(k, [{data(24)}, y], 3); z = blank(4); run(j, [y, z], 1); read(z)",
        PARTIALS,
        LEAST,
    ),
    "stale_partials": (
        "uninitialised",
        "writes 2 of 4 .* an earlier use",
        True,
        "y = blank(16); z = blank(4)"
        + "".join(f"; run(k, [{data(8 * n)}, y], {n}); run(j, [y, z], 1); read(z)" for n in (4, 2)),
        PARTIALS,
        SUM,
    ),
    "partials_at_a_stride": (
        "uninitialised",
        "writes 8 of",
        False,
        f"{X}; y = blank(64); run(k, [x, y], 1); z = blank(4); run(j, [y, z], 1); read(z)",
        shader("y[2u * i] = x[i];", x=F, y=F),
        shader(OVER_ALL.format("r + x[k]"), x=F, y=F),
    ),
    "sum_into_a_recycled_buffer": (
        "uninitialised",
        "adds to 'y'",
        True,
        f"{X}; {Y}; run(k, [x, y], 1); read(y); run(j, [x, y], 1); read(y)",
        DOUBLE,
        TOTAL,
    ),
    "new_at_first_and_then_recycled": (
        "uninitialised",
        "adds to 'y'",
        False,
        f"{X}; {Y}; run(j, [x, y], 1); read(y); run(k, [x, y], 1); read(y); run(j, [x, y], 1); read(y)",
        DOUBLE,
        ADD,
    ),
    "counts_on_old_floats": (
        "uninitialised",
        "adds to 'y'",
        True,
        f"{X}; {Y}; run(k, [x, y], 1); read(y); run(j, [{data(8, type_='u32')}, y], 1); read(y)",
        DOUBLE,
        BINS,
    ),
    "negatives_keep_stale_data": (
        "unwritten",
        "only where its data says so",
        False,
        f"x = write(blank(32), f32([1, -2, 3, 4, 5, 6, 7, 8])); {Y}; run(j, [x, blank(32)], 1);"
        " run(k, [x, y], 1); read(y); run(j, [x, y], 1); read(y)",
        DOUBLE,
        POSITIVE,
    ),
}


def _line(name, calls, *shaders):
    # A comment makes each its own kernel.
    made = (
        f'{k} = kernel("{name}", {json.dumps(f"// {name}{chr(10)}{code}")})'
        for k, code in zip("kj", shaders, strict=False)
    )
    return "; ".join([*made, calls])


def checked(run_config, language, cases, **options):
    """The run's cases. The program has the first of those that are given on its second line."""
    lines = "\n".join(_line(name, *case) for name, case in cases.items())
    Path("site-packages").mkdir()  # so that they count as a library's
    for name in ("calls.py", "calls.cjs"):
        Path(name).rename(f"site-packages/{name}")
    if language == "python":
        Path(file := "main.py").write_text(f"import sys; sys.path += ['site-packages']; from calls import *\n{lines}\n")
    else:
        lines = lines.replace("read(", "await read(")
        Path(file := "main.cjs").write_text(
            f'require("./site-packages/calls.cjs")().then(async (d) => {{\n{lines}\nd.destroy(); }});'
        )
    ran = capture("--max-sizes", "1", "--", sys.executable if language == "python" else "node", file)
    assert ran.returncode == 0, ran.stderr
    results = run_config(Path("out/gpureport.yml").absolute(), **options).cases
    assert not [each.finding for each in results if each.status == "error"]
    return results


def told(cases, names):
    """For each of the program's lines, the kind and the words of its faults, and whether each is red."""
    found = {}
    for case in cases:
        for each in (each for each in (*case.findings, *case.warnings) if each.kind in KINDS):
            first, call = each.places[0], each.places[each.kind != "host"]
            assert Path(call.file).stem == "main"
            assert each.variable.isidentifier() or "not submitted" in each.message
            assert each.kind == "host" or (first.file.endswith(".wgsl")), each
            found.setdefault(list(names)[call.line - 2], set()).add((each.kind, each.message, each in case.findings))
    return found


def assert_faults_are_found(run_config, language):
    faults = {name: ("host", *each) for name, each in FAULTS.items()} | HOLES
    cases = checked(run_config, language, {name: each[3:] for name, each in faults.items()})
    found = told(cases, faults)
    wrong = {
        name: found.get(name)
        for name, (kind, words, is_red, *_) in faults.items()
        if [(own, bool(re.search(words, message)), red) for own, message, red in found.get(name, ())]
        != [(kind, True, is_red)]
    }
    assert not wrong, "\n".join(map(str, wrong.items()))
    blamed = [case.message for case in cases if case.kind == "out-of-bounds"]
    assert not blamed, blamed


def assert_look_alikes_pass(run_config, language):
    found = told(checked(run_config, language, LOOK_ALIKES, filter="program"), LOOK_ALIKES)
    assert not found, "\n".join(map(str, found.items()))
