from sample_checks import TREE_SUM
from sanitized_checks import each_of, faulty, kernel, right, zeroed

TILE = "var<workgroup> tile: array<u32, 64>;"
MIRROR = kernel("tile[l] = x[l];\nworkgroupBarrier();\ny[l] = tile[63u - l];", "x[::-1]", TILE, n=64)
SCAN = kernel(
    """tile[l] = x[l];
    for (var d = 1u; d < 64u; d *= 2u) {
        workgroupBarrier(); // written
        var add = 0u;
        if (l >= d) { add = tile[l - d]; }
        workgroupBarrier(); // read
        tile[l] += add;
    }
    y[l] = tile[l];""",
    "cumsum(x)",
    TILE,
    n=64,
)
BROADCAST = kernel(
    """if (l == 0u) { shared_value = x[0]; }
    let first = workgroupUniformLoad(&shared_value);
    if (l == 1u) { shared_value = x[1]; }
    workgroupBarrier();
    y[l] = first + shared_value;""",
    "x * 0 + x[0] + x[1]",
    "var<workgroup> shared_value: u32;",
    n=64,
)
FIELDS = kernel(
    """if (l < 32u) { put(l, x[l]); } else { pairs[l - 32u].b = x[l]; }
    workgroupBarrier();
    let pair = pairs[l % 32u];
    y[l] = select(pair.a, pair.b, l < 32u);""",
    "append(x[32:], x[:32])",
    """struct Pair { a: u32, b: u32 }
    var<workgroup> pairs: array<Pair, 32>;
    fn put(i: u32, v: u32) { let to = &pairs[i]; (*to).a = v; }""",
    n=64,
)
HALVES = kernel("if (g.x < n) { y[g.x] = x[g.x]; }", "x", x="array<f16>", y="array<f16>")
COMPONENTS = kernel(
    "if (g.x < n / 4u) { for (var c = 0; c < 4; c++) { y[g.x][c] = x[g.x][c]; } }",
    "x",
    x="array<vec4u>",
    y="array<vec4u>",
    n=64,
)
COLUMNS = kernel(
    "if (l < 4u) { m[l] = vec4f(x[l]); }\nworkgroupBarrier();\nif (l < 4u) { y[l] = m[3u - l].y; }",
    "x[::-1]",
    "var<workgroup> m: mat4x4f;",
    "array<f32>",
    "array<f32>",
    n=4,
)
THROUGH_STORAGE = kernel(
    "z[l] = x[l];\nstorageBarrier();\ny[l] = z[63u - l];", "x[::-1]", z="array<u32>", n=64, scratch={"z": ["n"]}
)
IN_PLACE = kernel(
    "if (g.x + 1u < n) { y[g.x] = y[g.x] + x[g.x]; }", "append((y + x)[:-1], y[-1])", inputs={"x": ["n"], "y": ["n"]}
)
TOTAL = kernel("if (l == 0u) { y[w.x] += x[w.x]; }", "x", n=3, dispatch="n", inputs=zeroed(y="n"))
FLAG = kernel(
    "if (x[l] > 0u) { found = 1u; }\nworkgroupBarrier();\nif (l == 0u) { y[0] = found; }",
    "u32(any(x > 0, keepdims=True))",
    "var<workgroup> found: u32;",
    n=64,
)
ROUNDS = kernel(
    """var sum = 0u;
    for (var r = 0u; r < 2u; r++) {
        tile[l] = x[r * 64u + l];
        workgroupBarrier();
        for (var k = 0u; k < 64u; k++) { sum += tile[k]; }
        workgroupBarrier(); // used
    }
    if (l == 0u) { y[0] = sum; }""",
    "sum(x)",
    TILE,
    n=128,
    dispatch=1,
)
REUSED = kernel(
    """tile[l] = x[l];
    workgroupBarrier();
    for (var s = 32u; s > 0u; s /= 2u) { if (l < s) { tile[l] = max(tile[l], tile[l + s]); } workgroupBarrier(); }
    let top = tile[0];
    workgroupBarrier(); // taken
    tile[l] = x[l] + 1u;
    workgroupBarrier();
    y[l] = top + tile[63u - l];""",
    "max(x) + x[::-1] + 1",
    TILE,
    n=64,
)
CLEARED = kernel(
    "tile[l] = 0u;\nworkgroupBarrier();\nif (l == 5u) { tile[9] = x[0]; }\nworkgroupBarrier();\ny[l] = tile[9];",
    "x * 0 + x[0]",
    TILE,
    n=64,
)
LAST_STAYS = kernel("if (l == 63u) { y[0] = x[l]; }", "x[-1:]", n=64)

RUNNING_PEAK = kernel(
    "let old = peak;\nlet now = subgroupMax(max(old, x[l]));\nif (lane == 0u) { peak = now + 1u; }\ny[l] = old + now;",
    "0 * x + max(x)",
    top="var<workgroup> peak: u32;",
    threads="4",
    n=4,
)
_UPDATED_PEAK = RUNNING_PEAK.edited(
    "let now = subgroupMax(max(old, x[l]));",
    "var now = old;\nfor (var i = 0u; i < n; i += 2u) { now = subgroupMax(max(now, x[l])); }",
)
_WRITER_IGNORES = RUNNING_PEAK.edited("max(old,", "max(old * min(lane, 1u),").edited("old + now;", "now;")
# The sum may start anywhere, so the race only moves its rounding. That is large beside a result that cancels.
FROM_ANYWHERE = kernel(
    "if (l == 63u) { first = 101u; }\nlet start = first;\nvar s = 0h;\n"
    "for (var i = 0u; i < n; i++) { s += x[l * n + (start + i) % n] - x[l * n + (start + i + 90u) % n] * 0.999h; }\n"
    "if (l < arrayLength(&y)) { y[l] = s; }",
    "sum(x, axis=1) - sum(x * 0.9990234375, axis=1)",
    top="var<workgroup> first: u32;",
    x="array<f16>",
    y="array<f16>",
    n=256,
    inputs={"x": [64, "n"]},
    dispatch=1,
    values=["uniform", "integers"],
    precision="f16",
)
ANSWERS = {
    "a running maximum in a variable": right(_UPDATED_PEAK, "warned"),
    "a reduction in a function": right(
        RUNNING_PEAK.edited("subgroupMax(max", "greatest(max").edited(
            "peak: u32;", "peak: u32; fn greatest(v: u32) -> u32 { return subgroupMax(v); }"
        ),
        "warned",
    ),
    **{
        f"a reduction that {name}": faulty(sample.edited(old, new), "race", "let old")
        for name, sample, old, new in (
            ("only one reader feeds", RUNNING_PEAK, "max(old,", "max(select(0u, old, lane == 0u),"),
            ("gets one lane's read", RUNNING_PEAK, "max(old,", "max(subgroupBroadcastFirst(old),"),
            ("gets another component", RUNNING_PEAK, "max(old, x[l])", "vec2(old, x[l]).y"),
            ("a branch feeds", _UPDATED_PEAK, "var now = old;", "var now = 0u; if (lane == 0u) { now = old; }"),
            ("gets a new value of the variable", _UPDATED_PEAK, "var now = old;", "var now = old; now = 0u;"),
            ("is overwritten", _UPDATED_PEAK, "{ peak = now + 1u; }", "{ var to = now; to = 7u; peak = to; }"),
            (
                "another lane's write ignores",
                _WRITER_IGNORES,
                "y[l] =",
                "if (lane == 2u) { peak = 1u << 31u; }\ny[l] =",
            ),
        )
    },
    "a second subgroup's reduction": faulty(
        _WRITER_IGNORES.edited("size(4)", "size(256)")
        .edited("x[l]", "x[l % 4u]")
        .edited("y[l] = now;", "if (l < 4u) { y[l] = now; }"),
        "race",
        "let old",
    ),
    "a write that a reduction works out from the read": right(RUNNING_PEAK, "warned"),
    "a reduction that the read has no part in": faulty(
        RUNNING_PEAK.edited("max(old, x[l])", "x[l]"), "race", "let old"
    ),
    "a write that the reduction has no part in": faulty(RUNNING_PEAK.edited("now + 1u", "7u"), "race", "let old"),
    "a reduction in another subgroup": faulty(
        RUNNING_PEAK.edited("size(4)", "size(256)")
        .edited("x[l]", "x[l % 4u]")
        .edited("y[l]", "if (l > 251u) { y[l % 4u]")
        .edited("old + now;", "old + now; }"),
        "race",
        "let old",
    ),
    "harm that a loose bound for f16 would hide": faulty(
        kernel(
            "var s = 0h; for (var i = 0u; i < n; i++) { s += x[i]; }\nif (l == 0u) { gain = 0.5h; }\n"
            "if (l == 1u) { y[0] = s * (0.5h + gain); }",
            "sum(x)",
            top="var<workgroup> gain: f16;",
            x="array<f16>",
            y="array<f16>",
            n=1000,
            dispatch=1,
            values=["uniform"],
            precision="f16",
        ),
        "race",
        "gain = 0.5h",
    ),
    "other rounding of f16 results near zero": right(FROM_ANYWHERE, "warned"),
    "other rounding of two f16 results near zero": right(
        FROM_ANYWHERE.with_keys(expect={"y": f"({FROM_ANYWHERE.keys['expect']['y']})[:2]"}), "warned"
    ),
    "mirror": right(MIRROR),
    "no barrier": faulty(MIRROR.edited("workgroupBarrier();", ""), "race", "tile[l] =", "63u - l", says="tile["),
    "storage barrier": faulty(
        MIRROR.edited("workgroupB", "storageB"), "race", "tile[l] =", "63u - l", says="does not order"
    ),
    "scan": right(SCAN),
    "scan, write after read": faulty(SCAN.edited("workgroupBarrier(); // read", ""), "race", "l - d", "+= add"),
    "scan, read after write": faulty(SCAN.edited("workgroupBarrier(); // written", ""), "race", "l - d", "tile[l] = x"),
    "tree in lockstep": faulty(
        TREE_SUM.edited("workgroupBarrier(); // summed", "if (step > 4u) { workgroupBarrier(); }"), "race", "+= terms"
    ),
    "uniform load": right(BROADCAST),
    "plain load": faulty(BROADCAST.edited("workgroupUniformLoad(&shared_value)", "shared_value"), "race", "let first"),
    "fields": right(FIELDS),
    "fields, no barrier": faulty(FIELDS.edited("workgroupBarrier();", ""), "race", "let pair", "fn put"),
    "f16 neighbours": right(HALVES),
    "components of one's own": right(COMPONENTS),
    "a component each": faulty(kernel("y[l / 4u][l % 4u] = x[l];", "x", y="array<vec4u>", n=64), "race", "l % 4u"),
    "named components": faulty(
        kernel(
            "if (l < 32u) { y[l].x = x[2u * l]; }\nelse { y[l - 32u].y = x[2u * l - 63u]; }",
            "x",
            y="array<vec2u>",
            n=64,
        ),
        "race",
        "].x",
        "].y",
    ),
    "matrix columns": right(COLUMNS),
    "through storage": right(THROUGH_STORAGE),
    "workgroup barrier": faulty(THROUGH_STORAGE.edited("storageB", "workgroupB"), "race", "z[l] =", "63u - l"),
    "in place": right(IN_PLACE),
    "in place, a neighbour": faulty(
        IN_PLACE.edited("= y[g.x] +", "= y[g.x + 1u] +").with_keys(expect={"y": "append(y[1:] + x[:-1], y[-1])"}),
        "race",
        "+ x[g.x]",
    ),
    "total of each": right(TOTAL),
    "total of all": faulty(
        TOTAL.edited("y[w.x]", "y[0]").with_keys(inputs=zeroed(y=1), expect={"y": "sum(x)"}),
        "race",
        "+=",
        says="workgroups",
    ),
    "one value from many": right(FLAG, "warned"),
    "flag read early": faulty(FLAG.edited("workgroupBarrier();", ""), "race", "found = 1u", "= found"),
    "flag set only if clear": right(FLAG.edited("x[l] > 0u", "x[l] > 0u && found == 0u"), "warned"),
    "all write one value and read it": right(
        kernel("one = x[0];\ny[l] = x[l] + one;", "x + x[0]", "var<workgroup> one: u32;", n=64), "warned"
    ),
    "all write their own value and read it": faulty(
        kernel("one = x[l];\ny[l] = one;", "x", "var<workgroup> one: u32;", n=64), "race", "one = x"
    ),
    "swap with no barrier": faulty(
        kernel("let other = y[l ^ 1u];\ny[l] = other;", "y[arange(64) ^ 1]", n=64, inputs={"x": ["n"], "y": ["n"]}),
        "race",
        "let other",
        "= other",
    ),
    "rounds": right(ROUNDS),
    "refilled early": faulty(ROUNDS.edited("workgroupBarrier(); // used", ""), "race", "tile[l] =", "sum +="),
    "reused": right(REUSED),
    "reused early": faulty(REUSED.edited("workgroupBarrier(); // taken", ""), "race", "let top", "+ 1u;"),
    "cleared": right(CLEARED),
    "cleared late": faulty(CLEARED.edited("= 0u;\nworkgroupBarrier();", "= 0u;"), "race", "tile[l] = 0u", "tile[9] ="),
    "maximum with no atomic": faulty(
        kernel(
            "if (x[l] > top) {\ntop = x[l]; }\nworkgroupBarrier();\nif (l == 0u) { y[0] = top; }",
            "max(x)",
            "var<workgroup> top: u32;",
            n=64,
        ),
        "race",
        "top = x",
    ),
    "last writer": faulty(LAST_STAYS.edited("l == 63u", "true"), "race", "y[0] ="),
    "overlapping tiles agree": right(kernel("let i = min(g.x, n - 1u);\ny[i] = x[i];", "x"), "warned"),
    "clamped update in place": faulty(
        kernel("let i = min(g.x, n - 1u);\ny[i] += x[i];", "y + x", inputs={"x": ["n"], "y": ["n"]}), "race", "+="
    ),
    "clamped, cleared, then added to": faulty(
        kernel("let i = min(g.x, n - 1u);\ny[i] = 0u;\ny[i] += x[i];", "x"), "race", "+="
    ),
    "wait on plain memory": faulty(
        kernel(
            "if (w.x > 0u) { while (z[w.x - 1u] == 0u) {} }\nz[w.x] = 1u; y[w.x] = x[w.x];",
            "x",
            z="array<u32>",
            threads="1",
            n=4,
            dispatch="n",
            inputs=zeroed(z="n"),
            scratch={"z": ["n"]},
        ),
        "deadlock",
        "while",
    ),
    "all add the same": faulty(kernel("y[0] += x[0];", "x[:1]", n=64, inputs=zeroed(y=1)), "race", "+="),
    "racy read thrown away": right(
        kernel("tile[l] = x[l];\nlet other = tile[63u - l];\ny[l] = select(x[l], other, n == 0u);", "x", TILE, n=64),
        "warned",
    ),
    "value that an early write leaves": faulty(
        kernel(
            "if (l == 0u) { one = 0u;\none = x[0];\none = 0u; }\ny[l] = x[l] + one;",
            "x",
            "var<workgroup> one: u32;",
            n=64,
        ),
        "race",
        "+ one",
    ),
    "pipeline of two barriers": right(
        kernel(
            "tile[l] = x[l]; z[l] = x[l];\nstorageBarrier(); workgroupBarrier();\ny[l] = tile[63u - l] + z[63u - l];",
            "2 * x[::-1]",
            TILE,
            z="array<u32>",
            n=64,
            scratch={"z": ["n"]},
        )
    ),
    "workgroup memory starts at zero": right(
        kernel(
            "if (l < n) { tile[l] = x[l]; }\nworkgroupBarrier();\n"
            "if (l == 0u) { var s = 0u; for (var k = 0; k < 64; k++) { s += tile[k]; } y[0] = s; }",
            "sum(x)",
            TILE,
            n=9,
        )
    ),
}


@each_of(ANSWERS)
def test_races(run_sample, answer):
    answer.check(run_sample(answer.sample))
