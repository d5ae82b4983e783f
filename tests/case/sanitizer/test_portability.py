from sanitized_checks import ATOMICS, each_of, faulty, kernel, right, zeroed

FLOATS = {"x": "array<f32>", "y": "array<f32>"}
SUM = kernel(
    "let s = subgroupAdd(x[l]);\nif (lane == 0u) { atomicAdd(&y[0], s); }",
    "sum(x)",
    y=ATOMICS,
    n=64,
    inputs=zeroed(y=1),
)
BUTTERFLY = kernel(
    "var s = x[l];\nfor (var d = 1u; d < min(size, 64u); d *= 2u) {\ns += subgroupShuffleXor(s, d); }\n"
    "if (lane == 0u) { atomicAdd(&y[0], s); }",
    "sum(x)",
    y=ATOMICS,
    n=64,
    inputs=zeroed(y=1),
)
BALLOT = kernel(
    "let c = countOneBits(subgroupBallot(x[l] > 0u));\nif (lane == 0u) { atomicAdd(&y[0], c.x + c.y + c.z + c.w); }",
    "sum(x > 0)",
    y=ATOMICS,
    n=64,
    inputs=zeroed(y=1),
)
SCAN = kernel(
    "var s = x[l];\nfor (var d = 1u; d < size; d *= 2u) {\nlet up = subgroupShuffleUp(s, d);\n"
    "if (lane >= d) { s += up; } }\n"
    "if (lane == min(size, 64u) - 1u) { atomicAdd(&y[0], s); }",
    "sum(x)",
    y=ATOMICS,
    n=64,
    inputs=zeroed(y=1),
)
SLOTS = kernel(
    "let s = subgroupAdd(x[l]);\nif (lane == 0u) { parts[l / size] = s; }\nworkgroupBarrier();\n"
    "var t = 0u;\nfor (var k = 0u; k < (64u + size - 1u) / size; k++) { t += parts[k]; }\nif (l == 0u) { y[0] = t; }",
    "sum(x)",
    "var<workgroup> parts: array<u32, 16>;",
    n=64,
)
PAIRS = kernel("y[l] = subgroupShuffleXor(x[l], 1u);", "x[arange(64) ^ 1]", n=64)
TAIL = kernel(
    "if (l >= n) { return; }\nvar s = x[l];\ns = subgroupAdd(s);\nif (lane == 0u) { atomicAdd(&y[0], s); }",
    "sum(x)",
    y=ATOMICS,
    n=37,
    inputs=zeroed(y=1),
)
TAIL = TAIL.edited("subgroups;", "subgroups; diagnostic(off, subgroup_uniformity);")
AS_FLOAT = kernel(
    "if (g.x < n) {\nlet held = bitcast<f32>(x[g.x]);\ny[g.x] = bitcast<u32>(held); }",
    "x",
    inputs={"x": {"shape": ["n"], "range": [0, 99]}},
)
SCALE = kernel(
    "if (g.x < n) {\ny[g.x] = unpack2x16float(pack2x16float(vec2f(x[g.x], 0.0))).x; }",
    "x",
    tolerance={"rel": 1e-3, "abs": 1e-4},
    inputs={"x": {"shape": ["n"], "range": [-4, 4]}},
    **FLOATS,
)
SQUARES = kernel("if (g.x < n) { y[g.x] = x[g.x] * x[g.x]; }", "x * x", x="array<f16>", y="array<f16>")

UNEVEN = kernel("_ = lane;\ny[l] = subgroupShuffleUp(x[l], l % 4u);", "x[arange(64) // 4 * 4]", n=64)
UNEVEN = UNEVEN.edited("enable subgroups;", "enable subgroups; diagnostic(off, subgroup_uniformity);")

ANSWERS = {
    "sum": right(SUM),
    "one in 8 leads": faulty(SUM.edited("lane == 0u", "l % 8u == 0u"), "portability", says="right at 8"),
    "one in 32 leads": faulty(SUM.edited("lane == 0u", "l % 32u == 0u"), "portability", says="right at 32"),
    "one in 8 leads, as the config says": right(SUM.edited("lane == 0u", "l % 8u == 0u").with_keys(subgroup_sizes=[8])),
    "last lane leads": faulty(
        SUM.edited("lane == 0u", "lane == size - 1u").edited("main(", "main(@builtin(subgroup_size) size: u32, "),
        "portability",
        says="128",
    ),
    "butterfly": right(BUTTERFLY),
    "butterfly past the workgroup": faulty(BUTTERFLY.edited("min(size, 64u)", "size"), "portability", "ShuffleXor"),
    "shuffle by each lane's own distance": faulty(UNEVEN, "portability", "ShuffleUp", says="another distance"),
    "shuffle by each lane's own mask": faulty(UNEVEN.edited("ShuffleUp", "ShuffleXor"), "portability", "ShuffleXor"),
    "shuffle from each lane's own source": right(UNEVEN.edited("Up(x[l], l % 4u)", "(x[l], lane - l % 4u)")),
    "shuffle by each subgroup's own mask": right(
        UNEVEN.edited("Up(x[l], l % 4u)", "Xor(x[l - l % 4u], subgroupBroadcastFirst(l / 4u) % 4u)")
    ),
    "ballot": right(BALLOT),
    "ballot of 32": faulty(BALLOT.edited(" + c.y + c.z + c.w", ""), "portability", says="64"),
    "scan by shuffles": right(SCAN, "passed"),
    "scan that counts on zero": faulty(SCAN.edited("lane >= d", "true"), "portability", "ShuffleUp"),
    "slots": right(SLOTS),
    "too few slots": faulty(SLOTS.edited("u32, 16", "u32, 8"), "portability", "parts[l / size]"),
    "no subgroup counted": faulty(SLOTS.edited("(64u + size - 1u) / size", "64u / size"), "portability", says="128"),
    "slots with no barrier": faulty(SLOTS.edited("workgroupBarrier();", ""), "race", "parts[l / size]", "t += parts"),
    "pairs": right(PAIRS),
    "pairs in two axes": faulty(PAIRS.edited("size(64)", "size(8, 8)"), "portability", says="filled"),
    "sum in three axes": right(SUM.edited("size(64)", "size(4, 4, 4)")),
    "tail": right(TAIL),
    "tail by shuffles": faulty(
        TAIL.edited(
            "s = subgroupAdd(s);", "for (var d = 1u; d < size; d *= 2u) { s += subgroupShuffleXor(s, d); }"
        ).edited("main(", "main(@builtin(subgroup_size) size: u32, "),
        "portability",
        "ShuffleXor",
    ),
    "integer kept as a float": faulty(AS_FLOAT, "portability", "let held"),
    "halves": right(SCALE),
    "halves by the default tolerance": right(SQUARES),
    "halves by a tolerance of the user's": right(SQUARES.with_keys(tolerance={"ulp": 2})),
    "decay": right(kernel("if (g.x < n) { y[g.x] = exp(-abs(x[g.x])); }", "exp(-abs(x))", **FLOATS)),
    "half scales": right(
        kernel("if (g.x < n) { y[g.x] = f32(x[g.x]) * 100.0; }", "x * 100", x="array<f16>", y="array<f32>")
    ),
    "subnormal epsilon": faulty(
        kernel("if (g.x < n) {\nlet d = x[g.x] * 0.0 + 1e-39;\ny[g.x] = x[g.x] + (x[g.x] * 0.0) / d; }", "x", **FLOATS),
        "portability",
        "let d",
    ),
}


@each_of(ANSWERS)
def test_portability(run_sample, answer):
    answer.check(run_sample(answer.sample))
