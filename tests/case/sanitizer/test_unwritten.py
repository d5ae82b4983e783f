from sanitized_checks import ATOMICS, each_of, faulty, kernel, right, zeroed

FLOATS = {"x": "array<f32>", "y": "array<f32>"}
TWO_PASSES = {"dispatch": None, "passes": [{"entry": "main", "dispatch": 1}, {"entry": "last", "dispatch": 1}]}
PARTIALS = kernel(
    "z[l] = 0.0;\nif (l < n) { z[l] = x[l]; }",
    "sum(x)",
    "ENTRY last { var s = 0.0;\nfor (var k = 0u; k < 64u; k++) { s += z[k]; }\nif (l == 0u) { y[0] = s; } }",
    z="array<f32>",
    n=9,
    scratch={"z": [64]},
    **FLOATS,
    **TWO_PASSES,
)
IDLE = PARTIALS.edited("z[l] = 0.0;", "")
VECTORS = kernel(
    "if (l < n) { z[l].x = x[l]; z[l].y = x[l]; }",
    "2 * x",
    "ENTRY last { if (l < n) {\nlet v = z[l];\ny[l] = v.x + v.y; } }",
    z="array<vec4f>",
    n=9,
    scratch={"z": ["n", 4]},
    **FLOATS,
    **TWO_PASSES,
)
ADDED = kernel("if (g.x >= n) { return; }\ny[g.x] = 0.0;\ny[g.x] += x[g.x];", "x", **FLOATS)
COUNT = kernel("if (g.x < n) {\natomicAdd(&y[0], x[g.x]); }", "sum(x)", y=ATOMICS)
BLEND = kernel("if (g.x < n) {\ny[g.x] = x[g.x] + f32(n / 1000u) * y[g.x]; }", "x", **FLOATS)


def _maximum(dtype):
    return kernel(
        "if (l < n) { z[l] = x[l]; }",
        "max(x)",
        "ENTRY last { var s = z[0];\nfor (var k = 0u; k < 64u; k++) { s = max(s, z[k]); }\n"
        "if (l == 0u) { y[0] = s; } }",
        *[f"array<{dtype}>"] * 3,
        n=9,
        scratch={"z": [64]},
        inputs={"x": {"shape": ["n"], "range": [1, 100]}},
        **TWO_PASSES,
    )


ANSWERS = {
    "partial sums": right(PARTIALS),
    "idle slots": faulty(IDLE, "uninitialised", "s += z", says="'z'"),
    "idle slots passed over": right(IDLE.edited("s += z[k]", "s += select(0.0, z[k], k < n)")),
    "idle slots in a maximum": faulty(_maximum("f32"), "uninitialised", "max(s"),
    "idle slots in a maximum of integers": faulty(_maximum("i32"), "uninitialised", "max(s"),
    "idle slots in a minimum": faulty(
        _maximum("u32").edited("max(s", "min(s").with_keys(expect={"y": "min(x)"}), "uninitialised", "min(s"
    ),
    "part of a vector": right(VECTORS),
    "the other part": faulty(VECTORS.edited("v.x + v.y", "v.x + v.y + v.z"), "uninitialised", "let v"),
    "set, then added to": right(ADDED),
    "only added to": faulty(ADDED.edited("y[g.x] = 0.0;", ""), "uninitialised", "+="),
    "counter": right(COUNT.with_keys(inputs=zeroed(y=1))),
    "counter never cleared": faulty(COUNT, "uninitialised", "atomicAdd"),
    "maximum never cleared": faulty(
        COUNT.edited("atomicAdd", "atomicMax").with_keys(expect={"y": "max(x)"}), "uninitialised", "atomicMax"
    ),
    "minimum never set": faulty(
        COUNT.edited("atomicAdd", "atomicMin").with_keys(expect={"y": "min(x)"}), "uninitialised", "atomicMin"
    ),
    "beta of zero": faulty(BLEND, "uninitialised", "* y[g.x]"),
    "passes in the wrong order": faulty(
        PARTIALS.with_keys(passes=TWO_PASSES["passes"][::-1]), "uninitialised", "s += z"
    ),
    "flags never cleared": faulty(
        kernel(
            "if (l < n && x[l] > 5u) { z[l] = 1u; }",
            "u32(x > 5)",
            "ENTRY last { if (l < n) {\ny[l] = u32(z[l] == 1u); } }",
            z="array<u32>",
            n=60,
            scratch={"z": ["n"]},
            inputs={"x": {"shape": ["n"], "range": [0, 9]}},
            **TWO_PASSES,
        ),
        "uninitialised",
        "== 1u",
    ),
    "never stored": faulty(ADDED.edited("g.x >= n", "g.x >= n - 1u"), "unwritten"),
}


@each_of(ANSWERS)
def test_unwritten(run_sample, answer):
    answer.check(run_sample(answer.sample))
