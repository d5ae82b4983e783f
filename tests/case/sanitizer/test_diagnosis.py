from sanitized_checks import each_of, faulty, kernel, right

FLOATS = {"x": "array<f32>", "y": "array<f32>"}
LOGISTIC = kernel(
    "if (g.x >= n) { return; }\nlet e = exp(-x[g.x]);\nlet d = 1.0 + e;\ny[g.x] = 1.0 / d;",
    "1 / (1 + exp(-x))",
    **FLOATS,
)
ROOT = kernel(
    "if (g.x >= n) { return; }\nlet r = root(x[g.x]);\ny[g.x] = r + 1.0;",
    "sqrt(abs(x)) + 1",
    "fn root(v: f32) -> f32 { return sqrt(abs(v)); }",
    **FLOATS,
)
BRANCHES = kernel(
    "if (g.x >= n) { return; }\nif (g.x < 64u) { y[g.x] = x[g.x]; }\nelse { y[g.x] = x[g.x] + 0.0; }", "x", **FLOATS
)

ANSWERS = {
    "absorbed overflow": right(LOGISTIC),
    "infinity over infinity": faulty(
        LOGISTIC.edited("1.0 / d", "1.0 - e / d").with_keys(
            expect={"y": "(1 + tanh(x / 2)) / 2"}, inputs={"x": {"shape": ["n"], "range": [-200, 200]}}
        ),
        "mismatch",
        "let e",
        says="exp(",
    ),
    "root of a negative": faulty(ROOT.edited("abs(v)", "v"), "mismatch", "fn root", "let r", says="gives NaN"),
    "the store of two": faulty(BRANCHES.edited("+ 0.0", "+ 1.0"), "mismatch", "else"),
    "wrong sum, harmless stray read": faulty(
        kernel(
            "if (g.x >= n) { return; }\nlet next = select(0.0, x[g.x + 1u], g.x + 1u < n);\ny[g.x] = x[g.x] - next;",
            "x + append(x[1:], 0)",
            **FLOATS,
        ),
        "mismatch",
        "- next",
    ),
    "wrong sum, harmless race": faulty(
        kernel("let i = min(g.x, n - 1u);\ny[i] = x[i] + 1.0;", "x", **FLOATS), "mismatch", "y[i]"
    ),
    "wrong sum of slots in any order": faulty(
        kernel(
            "let slot = atomicAdd(&count, 1u);\ntile[slot] = x[l];\nworkgroupBarrier();\n"
            "if (l == 0u) { var s = 1.0; for (var k = 0; k < 64; k++) { s += tile[k]; }\ny[0] = s; }",
            "sum(x)",
            "var<workgroup> count: atomic<u32>; var<workgroup> tile: array<f32, 64>;",
            n=64,
            **FLOATS,
        ),
        "mismatch",
        "y[0]",
    ),
    "wrong product, harmless subnormals": faulty(
        kernel(
            "if (g.x < n) {\nlet v = x[g.x] * x[g.x];\ny[g.x] = v * 2.0; }",
            "x * x",
            x="array<f16>",
            y="array<f16>",
            tolerance={"ulp": 2},
        ),
        "mismatch",
        "v * 2",
    ),
    "f16 sum overflows": faulty(
        kernel(
            "var s = 0.0h;\nfor (var k = 0u; k < n; k++) { s += x[k]; }\ny[0] = f32(s);",
            "sum(x)",
            x="array<f16>",
            y="array<f32>",
            threads="1",
            dispatch=1,
            inputs={"x": {"shape": ["n"], "range": [900, 1000]}},
            precision="f32",
        ),
        "mismatch",
        "s += x",
    ),
}


@each_of(ANSWERS)
def test_diagnosis(run_sample, answer):
    answer.check(run_sample(answer.sample))
