"""Faults in host code, and right programs that look like them. Each is one line that is both Python and JavaScript."""

import json
import re
import sys
from pathlib import Path

from capturing import capture

F, U, ATOMS = "array<f32>", "array<u32>", "array<atomic<u32>>"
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
SHARED = "struct P { a: f32, n: u32 }\n"
FIVE = "write(uniform(4), u32([5]))"
Y, X = "y = blank(32)", "x = write(blank(32), f32(ramp(8)))"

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
    "running_total": (Y + "; run(k, [write(blank(32), u32(ramp(8))), y], 1); read(y)" * 2, BINS),
    "warm_up": (f"{X}; {Y}; run(k, [x, y], 1); clear(y); submit(); read(y); run(k, [x, y], 1); read(y)", DOUBLE),
    "zeros_pad_a_sum": (
        f"x = blank(32); {Y}; run(k, [x, {FIVE}], 1); run(j, [x, y], 1); read(y)",
        FILL,
        shader(OVER_ALL.format("r + x[k]"), x=F, y=F),
    ),
}


def _line(name, calls, *shaders):
    # A comment makes each its own kernel.
    made = (
        f'{k} = kernel("{name}", {json.dumps(f"// {name}{chr(10)}{code}")})'
        for k, code in zip("kj", shaders, strict=False)
    )
    return "; ".join([*made, calls])


def checked(run_config, language, cases):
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
    return run_config(Path("out/gpureport.yml").absolute()).cases


def told(cases, names):
    """For each of the program's lines, the words of its faults, and whether each is red."""
    found = {}
    for case in cases:
        for each in (each for each in (*case.findings, *case.warnings) if each.kind == "host"):
            line = each.places[0].line
            assert Path(each.places[0].file).stem == "main"
            found.setdefault(list(names)[line - 2], set()).add((each.message, each in case.findings))
    return found


def assert_faults_are_found(run_config, language):
    cases = checked(run_config, language, {name: each[2:] for name, each in FAULTS.items()})
    found = told(cases, FAULTS)
    for name, (words, is_red, *_) in FAULTS.items():
        assert [(bool(re.search(words, message)), red) for message, red in found.get(name, ())] == [(True, is_red)], (
            name,
            found,
        )
    blamed = [case.message for case in cases if case.kind == "out-of-bounds"]
    assert not blamed, blamed


def assert_look_alikes_pass(run_config, language):
    cases = checked(run_config, language, LOOK_ALIKES)
    assert told(cases, LOOK_ALIKES) == {}
    assert not [each for case in cases for each in case.warnings if each.kind == "unwritten"]
