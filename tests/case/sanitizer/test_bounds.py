from sanitized_checks import ATOMICS, each_of, faulty, kernel, right, zeroed

FLOATS = {"x": "array<f32>", "y": "array<f32>"}
COPY = kernel("if (g.x >= n) { return; }\ny[g.x] = x[g.x];", "x")
LOCAL = kernel(
    """if (g.x >= n) { return; }
    var held: array<u32, 4>;
    for (var k = 0u; k < 4u; k++) { held[k] = x[g.x]; }
    var s = 0u;
    for (var j = 0u; j < 4u; j++) { s += held[j]; }
    y[g.x] = s;""",
    "4 * x",
)
PRIVATE = LOCAL.edited("var held: array<u32, 4>;", "").edited("@compute", "var<private> held: array<u32, 4>;\n@compute")
VECTOR = LOCAL.edited("array<u32, 4>", "vec4u")
MATRIX = kernel(
    "if (g.x >= n) { return; }\nlet m = mat2x2f(x[g.x], 0.0, x[g.x], 0.0);\nvar s = 0.0;\n"
    "for (var c = 0; c < 2; c++) { s += m[c][0]; }\ny[g.x] = s;",
    "2 * x",
    **FLOATS,
)
TABLE = kernel(
    "if (g.x < n) {\ny[g.x] = STEPS[min(x[g.x], 3u)]; }", "minimum(x, 3)", "const STEPS = array(0u, 1u, 2u, 3u);"
)
LEFT = kernel(
    "let i = i32(g.x);\nif (g.x >= n) { return; }\nvar v = 0.0;\nif (i > 0) { v = x[i - 1]; }\ny[i] = v;",
    "append(0, x[:-1])",
    **FLOATS,
)
MASKED = kernel(
    "if (g.x >= n) { return; }\ny[g.x] = x[g.x] + x[g.x + 1u] * f32(g.x + 1u < n);", "x + append(x[1:], 0)", **FLOATS
)
TILE_SUM = kernel(
    "tile[l] = select(0.0, x[l], l < n);\nworkgroupBarrier();\n"
    "if (l == 0u) { var s = 0.0; for (var k = 0; k < 64; k++) { s += tile[k]; } y[0] = s; }",
    "sum(x)",
    "var<workgroup> tile: array<f32, 64>;",
    n=9,
    **FLOATS,
)
BINS = kernel(
    "if (g.x < n) {\natomicAdd(&y[min(x[g.x], 1u)], 1u); }",
    "append(sum(x == 0), sum(x > 0))",
    y=ATOMICS,
    inputs=zeroed(y=2),
)
PADDED = kernel(
    "if (l < n) { tile[l] = x[l]; }\nworkgroupBarrier();\nif (l < n) { y[l] = tile[l] + tile[l + 1u]; }",
    "x + append(x[1:], 0)",
    "var<workgroup> tile: array<u32, 65>;",
    n=64,
)

ANSWERS = {
    "no guard": faulty(
        COPY.edited("if (g.x >= n) { return; }", ""), "out-of-bounds", "y[g.x]", says="index 150, and its length is 150"
    ),
    "function array": right(LOCAL),
    "function write": faulty(LOCAL.edited("k < 4u", "k <= 4u"), "out-of-bounds", "held[k]"),
    "function read": faulty(LOCAL.edited("j < 4u", "j <= 4u"), "out-of-bounds", "held[j]"),
    "private write": faulty(PRIVATE.edited("k < 4u", "k <= 4u"), "out-of-bounds", "held[k]"),
    "vector write": faulty(VECTOR.edited("k < 4u", "k <= 4u"), "out-of-bounds", "held[k]"),
    "vector read": faulty(VECTOR.edited("j < 4u", "j <= 4u"), "out-of-bounds", "held[j]"),
    "matrix": right(MATRIX),
    "matrix column": faulty(MATRIX.edited("c < 2", "c < 3"), "out-of-bounds", "m[c]"),
    "table": right(TABLE),
    "table, counting on a clamp": faulty(TABLE.edited("min(x[g.x], 3u)", "x[g.x]"), "out-of-bounds", "STEPS[x"),
    "left neighbour": right(LEFT),
    "negative index": faulty(LEFT.edited("i > 0", "i >= 0"), "out-of-bounds", "i - 1", says="index -1"),
    "times zero": right(MASKED, "warned"),
    "an infinity times zero": faulty(
        kernel(
            "if (g.x >= n) { return; }\ny[g.x] = exp(x[g.x]) + x[g.x + n] * f32(n == 0u);",
            "exp(x)",
            inputs={"x": {"shape": ["n"], "value": "where(arange(n) == 3, -inf, 0.5)"}},
            **FLOATS,
        ),
        "out-of-bounds",
        "g.x + n",
    ),
    "an infinity in a tile times zero": faulty(
        kernel(
            "tile[l] = log(f32(l ^ 5u) * abs(x[l]));\nworkgroupBarrier();\ny[l] = x[l] + tile[l + 64u] * f32(n == 0u);",
            "x",
            "var<workgroup> tile: array<f32, 64>;",
            n=64,
            **FLOATS,
        ),
        "out-of-bounds",
        "l + 64u",
    ),
    "zeros at both ends of a halo": faulty(
        kernel(
            "tile[l + 1u] = x[l];\nworkgroupBarrier();\ny[l] = tile[l + 3u];",
            "append(x[2:], [0, 0])",
            "var<workgroup> tile: array<u32, 66>;",
            n=64,
        ),
        "out-of-bounds",
        "l + 3u",
    ),
    "clamped load": right(MASKED.edited("x[g.x + 1u]", "x[min(g.x + 1u, n - 1u)]")),
    "discarded": right(TILE_SUM, "warned"),
    "counting on zero": faulty(TILE_SUM.edited("select(0.0, x[l], l < n)", "x[l]"), "out-of-bounds", "tile[l] ="),
    "maximum past the end": faulty(
        kernel(
            "var m = x[0];\nfor (var k = 0u; k <= n; k++) { m = max(m, x[k]); }\ny[0] = m;",
            "max(x)",
            threads="1",
            dispatch=1,
            inputs={"x": {"shape": ["n"], "range": [100, 200]}},
            **FLOATS,
        ),
        "out-of-bounds",
        "max(m",
    ),
    "past a row, within the tile": faulty(
        kernel(
            "if (l < 9u) {\nt[0][l] = x[l]; }\nworkgroupBarrier();\nif (l < 8u) { y[l] = t[0][l]; }",
            "x[:8]",
            "var<workgroup> t: array<array<u32, 8>, 2>;",
            n=64,
        ),
        "out-of-bounds",
        "t[0][l] =",
    ),
    "uniform": faulty(
        kernel(
            "if (g.x < n) {\ny[g.x] = x[g.x] + u[g.x / 64u].x; }",
            "x",
            "@group(0) @binding(4) var<uniform> u: array<vec4u, 2>;",
            params={"n": "n", "u": [0] * 8},
        ),
        "out-of-bounds",
        "u[g.x",
    ),
    "short circuit": right(kernel("if (g.x < n && x[g.x] >= 0u) { y[g.x] = x[g.x]; }", "x")),
    "bins": right(BINS),
    "bin past the end": faulty(BINS.edited("min(x[g.x], 1u)", "x[g.x]"), "out-of-bounds", "atomicAdd"),
    "halo": right(PADDED),
    "no halo": faulty(PADDED.edited("65", "64"), "out-of-bounds", "l + 1u"),
    "pointer never used": right(kernel("let to = &y[g.x];\nif (g.x < n) { *to = x[g.x]; }", "x"), "passed"),
    "f16 product thrown away by zero": right(
        kernel(
            "if (g.x >= n) { return; }\nlet v = x[g.x + 1u];\ny[g.x] = x[g.x] + v * v * f16(g.x + 1u < n);",
            "x + append(x[1:], 0) ** 2",
            x="array<f16>",
            y="array<f16>",
            inputs={"x": {"shape": ["n"], "range": [-2, 2]}},
        ),
        "warned",
    ),
    "exponential thrown away by zero": right(
        kernel(
            "if (g.x >= n) { return; }\ny[g.x] = x[g.x] + exp(x[g.x + 1u]) * f32(g.x + 1u < n);",
            "x + append(exp(x[1:]), 0)",
            inputs={"x": {"shape": ["n"], "range": [-2, 2]}},
            **FLOATS,
        ),
        "warned",
    ),
    "stray count of one in a test": faulty(
        kernel(
            "if (g.x < n) {\ny[g.x] = u32(x[g.x + 1u] == 3u); }",
            "u32(append(x[1:], 0) == 3)",
            inputs={"x": {"shape": ["n"], "range": [0, 3]}},
        ),
        "out-of-bounds",
        "== 3u",
    ),
}


@each_of(ANSWERS)
def test_bounds(run_sample, answer):
    answer.check(run_sample(answer.sample))
