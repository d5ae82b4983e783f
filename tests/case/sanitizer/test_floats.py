"""What WGSL leaves open about floats: a NaN in `max`, and the last bits of a quotient."""

from sanitized_checks import each_of, faulty, kernel, right

FLOATS = {"x": "array<f32>", "y": "array<f32>"}
SIGNED = {"inputs": {"x": {"shape": ["n"], "range": [-4, 4]}}, **FLOATS}


def each(expression, expect, **keys):
    return kernel(f"if (g.x >= n) {{ return; }}\nlet v = x[g.x];\ny[g.x] = {expression};", expect, **keys)


def unreferenced(sample):
    return sample.with_keys(expect=None, outputs={"y": ["n"]})


ROOT = each("max(sqrt(v), 0.0)", "sqrt(maximum(x, 0))", **SIGNED)
ROWS = each("x[u32(f32(g.x) / 3.0)]", "x[arange(n) // 3]", **FLOATS)
BILINEAR = kernel(
    """if (g.x >= n) { return; }
    let at = f32(g.x) / 3.0;
    y[g.x] = mix(x[u32(at)], x[u32(at) + 1u], fract(at));""",
    "x[arange(n) // 3] + (x[arange(n) // 3 + 1] - x[arange(n) // 3]) * (arange(n) / 3 - arange(n) // 3)",
    values=["uniform"],
    tolerance={"abs": 1e-5},
    **FLOATS,
)

ANSWERS = {
    "max of NaN": faulty(ROOT, "portability", "max(", says="NaN"),
    "min of NaN": faulty(each("min(sqrt(v), 9.0)", "where(x < 0, 9, sqrt(abs(x)))", **SIGNED), "portability", "min("),
    "clamp of NaN in a vector": faulty(
        ROOT.edited("max(sqrt(v), 0.0)", "clamp(sqrt(vec2(1.0, v)), vec2(0.0), vec2(9.0)).y"), "portability", "clamp("
    ),
    "max of NaN with no reference": faulty(unreferenced(ROOT), "portability", "max("),
    "max before the root": right(ROOT.edited("max(sqrt(v), 0.0)", "sqrt(max(v, 0.0))")),
    "max of NaN thrown away": right(ROOT.edited("max(sqrt(v), 0.0)", "select(0.0, max(sqrt(v), 0.0), v >= 0.0)")),
    "an infinity in max": right(each("max(log(abs(v) * f32(n == 0u)), 1.0)", "x * 0 + 1", **SIGNED)),
    "quotient as an index": faulty(ROWS, "portability", "/ 3.0", says="Divide as integers"),
    "quotient as an index with no reference": faulty(unreferenced(ROWS), "portability", "/ 3.0"),
    "quotient in a variable": faulty(
        ROWS.edited("let v = x[g.x];", "var row = f32(g.x);\nrow /= 3.0;").edited("f32(g.x) / 3.0", "floor(row)"),
        "portability",
        "/= 3.0",
    ),
    "ratio of sizes": faulty(ROWS.edited("f32(g.x) / 3.0", "f32(g.x) * (50.0 / f32(n))"), "portability", "50.0 /"),
    "quotient as a result": faulty(each("u32(f32(g.x) / 3.0)", "arange(n) // 3"), "portability", "/ 3.0"),
    "quotient compared": faulty(each("u32(f32(g.x) / 3.0 == 2.0)", "u32(arange(n) == 6)"), "portability", "/ 3.0"),
    "remainder": faulty(each("u32(f32(g.x) % 3.0)", "arange(n) % 3"), "portability", "% 3.0"),
    "integers": right(ROWS.edited("u32(f32(g.x) / 3.0)", "g.x / 3u")),
    "margin": right(ROWS.edited("f32(g.x) / 3.0", "(f32(g.x) + 0.5) / 3.0")),
    "rounded": right(ROWS.edited("f32(g.x) / 3.0", "round(f32(g.x - g.x % 3u) / 3.0)")),
    "power of two": right(each("x[u32(f32(g.x) / 4.0)]", "x[arange(n) // 4]", **FLOATS)),
    "continuous": right(BILINEAR),
    "continuous with no reference": right(unreferenced(BILINEAR)),
    "data that the formula cuts too": right(each("floor(v / 3.0)", "floor(x / 3)", **SIGNED)),
    "bytes with no reference": right(unreferenced(each("u32(f32(v % 256u) / 255.0 * 1.2 * 255.0)", None))),
    "data with no reference": right(unreferenced(each("floor(v / 3.0)", None, **SIGNED))),
}


@each_of(ANSWERS)
def test_floats(run_sample, answer):
    answer.check(run_sample(answer.sample))
