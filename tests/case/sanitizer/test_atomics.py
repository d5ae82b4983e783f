import pytest
from sanitized_checks import ATOMICS, each_of, faulty, kernel, right, zeroed

BYTES = {"shape": ["n"], "range": [0, 255]}
COUNTER = "var<workgroup> count: atomic<u32>;"
SUM = kernel(
    """if (l == 0u) { atomicStore(&count, 7u); }
    workgroupBarrier(); // set
    if (g.x < n) { atomicAdd(&count, x[g.x]); }
    workgroupBarrier(); // added
    if (l == 0u) { atomicAdd(&y[0], atomicLoad(&count) - 7u); }""",
    "sum(x)",
    COUNTER,
    y=ATOMICS,
    inputs=zeroed(BYTES, y=1),
)
SLOTS = kernel(
    "let slot = atomicAdd(&count, 1u);\ntile[slot] = x[l];\nworkgroupBarrier();\n"
    "if (l == 0u) { var s = 0u; for (var k = 0; k < 64; k++) { s += tile[k]; } y[0] = s; }",
    "sum(x)",
    f"{COUNTER} var<workgroup> tile: array<u32, 64>;",
    n=64,
)
EXCHANGES = kernel(
    """if (g.x >= n) { return; }
    var old = atomicLoad(&y[0]);
    loop {
        let r = atomicCompareExchangeWeak(&y[0], old, old + x[g.x]);
        if (r.exchanged) { break; }
        old = r.old_value;
    }""",
    "sum(x)",
    y=ATOMICS,
    n=70,
    inputs=zeroed(BYTES, y=1),
)
FLOAT_MAX = kernel(
    """if (g.x >= n) { return; }
    var old = atomicLoad(&z[0]);
    while (bitcast<f32>(old) < x[g.x]) {
        old = atomicCompareExchangeWeak(&z[0], old, bitcast<u32>(x[g.x])).old_value;
    }""",
    "maximum(max(x), 0)",
    "ENTRY last { if (l == 0u) { y[0] = bitcast<f32>(atomicLoad(&z[0])); } }",
    "array<f32>",
    "array<f32>",
    ATOMICS,
    inputs=zeroed(z=1),
    scratch={"z": [1]},
    dispatch=None,
    passes=[{"entry": "main", "dispatch": "cdiv(n, 64)"}, {"entry": "last", "dispatch": 1}],
)
LOCK = kernel(
    """if (l != 0u) { return; }
    loop { if (atomicCompareExchangeWeak(&z[0], 0u, 1u).exchanged) { break; } }
    atomicStore(&y[0], atomicLoad(&y[0]) + x[w.x]);
    atomicStore(&z[0], 0u);""",
    "sum(x)",
    y=ATOMICS,
    z=ATOMICS,
    n=5,
    dispatch="n",
    inputs=zeroed(BYTES, y=1, z=1),
    scratch={"z": [1]},
)
CHAIN = kernel(
    """let me = atomicAdd(&z[n], 1u);
    var before = 1u;
    if (me > 0u) { loop { before = atomicLoad(&z[me - 1u]); if (before != 0u) { break; } } }
    atomicStore(&z[me], before + x[me]);
    y[me] = before + x[me] - 1u;""",
    "cumsum(x)",
    z=ATOMICS,
    threads="1",
    n=6,
    dispatch="n",
    inputs=zeroed(BYTES, z="n + 1"),
    scratch={"z": ["n + 1"]},
)
UNTICKETED = CHAIN.edited("atomicAdd(&z[n], 1u)", "w.x").edited("main(", "main(@builtin(workgroup_id) w: vec3u")
FALLBACK = UNTICKETED.edited(
    "loop { before = atomicLoad(&z[me - 1u]); if (before != 0u) { break; } }",
    """before = 0u;
    for (var spin = 0; spin < 4 && before == 0u; spin++) { before = atomicLoad(&z[me - 1u]); }
    if (before == 0u) { before = 1u; for (var k = 0u; k < me; k++) { before += x[k]; } }""",
)
TWO_WORDS = kernel(
    """let me = atomicAdd(&z[n], 1u);
    var before = 0u;
    if (me > 0u) {
        while (atomicLoad(&z[me - 1u]) == 0u) {}
        before = atomicLoad(&value[me - 1u]);
    }
    atomicStore(&value[me], before + x[me]);
    atomicStore(&z[me], 1u);
    y[me] = before + x[me];""",
    "cumsum(x)",
    f"@group(0) @binding(4) var<storage, read_write> value: {ATOMICS};",
    z=ATOMICS,
    threads="1",
    n=6,
    dispatch="n",
    limits="adapter",
    inputs=zeroed(BYTES, z="n + 1", value="n"),
    scratch={"z": ["n + 1"], "value": ["n"]},
)
LAST_ONE = kernel(
    """atomicAdd(&z[0], x[w.x]);
    if (atomicAdd(&z[1], 1u) == n - 1u) { y[0] = atomicLoad(&z[0]); }""",
    "sum(x)",
    z=ATOMICS,
    threads="1",
    n=6,
    dispatch="n",
    inputs=zeroed(BYTES, z=2),
    scratch={"z": [2]},
)
GRID_BARRIER = kernel(
    """atomicAdd(&z[0], x[w.x]);
    atomicAdd(&z[1], 1u);
    while (atomicLoad(&z[1]) < n) {}
    y[w.x] = atomicLoad(&z[0]);""",
    "x * 0 + sum(x)",
    z=ATOMICS,
    threads="1",
    n=6,
    dispatch="n",
    inputs=zeroed(BYTES, z=2),
    scratch={"z": [2]},
)
CLAIM = kernel(
    """if (g.x >= n) { return; }
    loop { let r = atomicCompareExchangeWeak(&y[g.x], 0u, x[g.x]);
    if (r.exchanged || r.old_value != 0u) { break; } }""",
    "x",
    y=ATOMICS,
    inputs=zeroed(y="n"),
)
COUNTDOWN = kernel(
    "if (g.x >= n) { return; }\nvar s = 0u;\nfor (var k = 3i; k >= 0; k--) { s += x[g.x]; }\ny[g.x] = s;", "4 * x"
)
HALVING = kernel(
    "if (g.x >= n) { return; }\nvar s = 0u;\nfor (var k = 8u; k > 0u; k = k / 2u) { s += x[g.x]; }\ny[g.x] = s;",
    "4 * x",
)
PACKED = kernel(
    "if (g.x < n) { atomicAnd(&y[g.x / 4u], ~(255u << (g.x % 4u * 8u)));\n"
    "atomicOr(&y[g.x / 4u], x[g.x] << (g.x % 4u * 8u)); }",
    "x[0::4] + x[1::4] * 256 + x[2::4] * 65536 + x[3::4] * 16777216",
    y=ATOMICS,
    n=128,
    inputs={"x": BYTES},
)
PROBING = kernel(
    """if (l >= n) { return; }
    var slot = x[l] % 12u;
    loop {
        let r = atomicCompareExchangeWeak(&z[slot], 0u, l + 1u);
        if (r.exchanged) { break; }
        if (r.old_value != 0u) { slot = (slot + 1u) % 12u; }
    }
    y[l] = x[atomicLoad(&z[slot]) - 1u];""",
    "x",
    z=ATOMICS,
    n=12,
    inputs=zeroed(z=12),
    scratch={"z": [12]},
)
FLOAT_ADD = (
    FLOAT_MAX.edited("while (bitcast<f32>(old) < x[g.x])", "loop")
    .edited(
        "old = atomicCompareExchangeWeak(&z[0], old, bitcast<u32>(x[g.x])).old_value;",
        """let r = atomicCompareExchangeWeak(&z[0], old, bitcast<u32>(bitcast<f32>(old) + x[g.x]));
    if (r.exchanged) { break; }
    old = r.old_value;""",
    )
    .with_keys(expect={"y": "sum(x)"})
)
STRIDES = kernel("var s = 0u;\nfor (var k = 0u; k != 1000u; k += 4u) { s += x[l]; }\ny[l] = s;", "250 * x", n=64)

ANSWERS = {
    "sum": right(SUM),
    "set late": faulty(SUM.edited("workgroupBarrier(); // set", ""), "race", "atomicStore", "&count, x"),
    "read early": faulty(SUM.edited("workgroupBarrier(); // added", ""), "race", "atomicLoad", "&count, x"),
    "read after the wrong barrier": faulty(
        SUM.edited("workgroupBarrier(); // added", "storageBarrier();"), "race", "atomicLoad", "&count, x"
    ),
    "set behind the wrong barrier": faulty(
        SUM.edited("workgroupBarrier(); // set", "storageBarrier();"), "race", "atomicStore", "&count, x"
    ),
    "cleared by one workgroup": faulty(
        SUM.edited(
            "atomicStore(&count, 7u); }",
            "atomicStore(&count, 7u); }\nif (g.x == 0u) { atomicStore(&y[0], 0u); }\nstorageBarrier();",
        ),
        "race",
        "&y[0], 0u",
        "atomicAdd(&y",
    ),
    "load, then store": faulty(
        SUM.edited("atomicAdd(&count, x[g.x]);", "atomicStore(&count, atomicLoad(&count) + x[g.x]);"),
        "race",
        "+ x[g.x]",
    ),
    "load, then store, between workgroups": faulty(
        SUM.edited("atomicAdd(&y[0], ", "atomicStore(&y[0], atomicLoad(&y[0]) + "), "race", "- 7u"
    ),
    "slots": right(SLOTS),
    "slots taken for ids": faulty(
        kernel("let slot = atomicAdd(&count, 1u);\ny[slot] = x[l];", "x", COUNTER, n=64), "race", "atomicAdd"
    ),
    "exchange loop": right(EXCHANGES),
    "weak taken as strong": faulty(EXCHANGES.edited("r.exchanged", "r.old_value == old"), "portability", "Weak"),
    "exchange with no loop": faulty(EXCHANGES.edited("r.exchanged", "true"), "race", "Weak"),
    "exchange that never reloads": faulty(EXCHANGES.edited("old = r.old_value;", ""), "deadlock", "loop {"),
    "maximum of floats": right(FLOAT_MAX),
    "claim": right(CLAIM),
    "claim once": faulty(CLAIM.edited("r.exchanged || r.old_value != 0u", "true"), "portability", "Weak"),
    "lock between workgroups": faulty(
        LOCK.edited("atomicStore(&y[0], atomicLoad(&y[0]) + x[w.x])", "atomicAdd(&y[0], x[w.x])"),
        "deadlock",
        "loop {",
        "&z[0], 0u);",
    ),
    "data under a lock": faulty(LOCK.with_keys(limits="adapter"), "race", "atomicLoad", "Weak", says="'z[0]'"),
    "lock within a subgroup": faulty(
        kernel(
            "while (atomicExchange(&count, 1u) == 1u) {}\natomicAdd(&y[0], x[l]); atomicStore(&count, 0u);",
            "sum(x)",
            COUNTER,
            y=ATOMICS,
            n=64,
            inputs=zeroed(BYTES, y=1),
        ),
        "deadlock",
        "while",
        says="its subgroup",
    ),
    "the first lane waits for the last": faulty(
        kernel(
            "if (l == 0u) {\nwhile (atomicLoad(&count) == 0u) {} }\nif (l == 63u) { atomicStore(&count, 1u); }\n"
            "y[l] = x[l];",
            "x",
            COUNTER,
            n=64,
        ),
        "deadlock",
        "while",
    ),
    "lock never released": faulty(LOCK.edited("atomicStore(&z[0], 0u);", ""), "deadlock", "loop {"),
    "ticketed chain": faulty(CHAIN, "deadlock", "loop {", "atomicStore", says="bounded number of times"),
    "ticketed chain, not for Apple": right(CHAIN.with_keys(limits="adapter"), "warned"),
    "ticketed chain with a bounded wait": right(FALLBACK.edited("= w.x;", "= atomicAdd(&z[n], 1u);")),
    "ticketed chain with a wrong fallback": faulty(
        FALLBACK.edited("= w.x;", "= atomicAdd(&z[n], 1u);")
        .edited("spin < 4", "spin < 500")
        .edited("k < me", "k + 1u < me"),
        "race",
        "spin < 500",
        says="runs out",
    ),
    "a flag that lockstep misses": faulty(
        TWO_WORDS.edited("while (atomicLoad(&z[me - 1u]) == 0u) {}", "if (atomicLoad(&z[me - 1u]) == 1u) {").edited(
            "&value[me - 1u]);", "&value[me - 1u]); }\nelse { for (var k = 0u; k < me; k++) { before += x[k]; } }"
        ),
        "race",
        "before = atomic",
    ),
    "a wait that counts its polls in memory": faulty(
        CHAIN.edited("loop { before", "loop { atomicAdd(&z[n + 1u], 1u); before").with_keys(
            inputs=zeroed(BYTES, z="n + 2"), scratch={"z": ["n + 2"]}, shapes={"n": 3}, values=["uniform"]
        ),
        "deadlock",
        "loop {",
    ),
    "a lane waits for one whose branch comes first": faulty(
        kernel(
            "if (l == 1u) { atomicStore(&count, 1u); }\nelse { while (atomicLoad(&count) == 0u) {} }\ny[l] = x[l];",
            "x",
            COUNTER,
            n=64,
            limits="adapter",
        ),
        "deadlock",
        "while",
    ),
    "a depth beside its colour": faulty(
        kernel(
            "if (x[l] > atomicMax(&z[0], x[l])) {\natomicStore(&y[0], x[l]); }",
            "max(x, keepdims=True)",
            y=ATOMICS,
            z=ATOMICS,
            n=64,
            inputs=zeroed({"shape": ["n"], "range": [1, 255]}, y=1, z=1),
            scratch={"z": [1]},
        ),
        "race",
        "atomicStore",
    ),
    "last one reads a count that hands out slots": faulty(
        LAST_ONE.edited("atomicAdd(&z[0], x[w.x]);", "let slot = atomicAdd(&z[0], x[w.x]);"), "race", "atomicLoad"
    ),
    "last one reads a maximum, with no reference": faulty(
        LAST_ONE.edited("atomicAdd(&z[0]", "atomicMax(&z[0]").with_keys(expect=None, outputs={"y": [1]}), "race"
    ),
    "flag after its value": faulty(TWO_WORDS, "race", "before = ", "(&value[me]", "while", says="one atomic word"),
    "flag before its value": faulty(
        TWO_WORDS.edited("atomicStore(&z[me], 1u);", "").edited(
            "atomicStore(&v", "atomicStore(&z[me], 1u); atomicStore(&v"
        ),
        "race",
        "before = ",
    ),
    "flag and value polled together": faulty(
        TWO_WORDS.edited(
            "while (atomicLoad(&z[me - 1u]) == 0u) {}", "loop { let is_set = atomicLoad(&z[me - 1u]) == 1u;"
        ).edited("&value[me - 1u]);", "&value[me - 1u]);\nif (is_set) { break; } }"),
        "race",
        "before = ",
    ),
    "value read by an update": faulty(
        TWO_WORDS.edited("atomicLoad(&value[me - 1u])", "atomicOr(&value[me - 1u], 0u)"), "race", "before = "
    ),
    "flag and value with no reference": faulty(TWO_WORDS.with_keys(expect=None, outputs={"y": ["n"]}), "race"),
    "each sees the other's store": faulty(
        kernel(
            "if (w.x == 0u) { atomicStore(&z[0], 1u);\nif (atomicLoad(&z[1]) == 1u) { atomicMax(&y[0], x[0]); } }\n"
            "workgroupBarrier();\nif (w.x == 1u) { atomicStore(&z[1], 1u);\n"
            "if (atomicLoad(&z[0]) == 1u) { atomicMax(&y[0], x[0]); } }",
            "x",
            y=ATOMICS,
            z=ATOMICS,
            threads="1",
            n=1,
            dispatch=2,
            inputs=zeroed({"shape": ["n"], "range": [1, 9]}, y=1, z=2),
            scratch={"z": [2]},
        ),
        "race",
    ),
    "unticketed chain": faulty(UNTICKETED, "deadlock", "loop {", says="need not have started"),
    "bounded wait": right(FALLBACK),
    "last one sums up": faulty(LAST_ONE, "race", "&z[0], x", "atomicLoad", says="'z[1]'"),
    "last one sums up after a barrier": faulty(
        LAST_ONE.edited("x[w.x]);", "x[w.x]); storageBarrier();"), "race", "atomicLoad", says="'z[1]'"
    ),
    "last one takes the sum by an exchange": faulty(
        LAST_ONE.edited("atomicLoad(&z[0])", "atomicExchange(&z[0], 0u)"), "race", "atomicExchange"
    ),
    "last one reads a sum made by exchanges": faulty(
        LAST_ONE.edited(
            "atomicAdd(&z[0], x[w.x]);",
            "var old = 0u; loop { let r = atomicCompareExchangeWeak(&z[0], old, old + x[w.x]);\n"
            "if (r.exchanged) { break; } old = r.old_value; }",
        ),
        "race",
        "atomicLoad",
    ),
    "count and sum in one word": right(
        LAST_ONE.edited("atomicAdd(&z[0], x[w.x]);", "let old = atomicAdd(&z[0], x[w.x] + 0x10000u);")
        .edited("atomicAdd(&z[1], 1u)", "old >> 16u")
        .edited("atomicLoad(&z[0])", "(old & 0xffffu) + x[w.x]")
    ),
    "last one polls for each part": right(
        LAST_ONE.edited("atomicAdd(&z[0], x[w.x]);", "atomicStore(&z[2u + w.x], x[w.x] + 1u);")
        .edited(
            "y[0] = atomicLoad(&z[0]);",
            "var s = 0u; for (var k = 0u; k < n; k++) { var v = 0u; while (v == 0u) { v = atomicLoad(&z[2u + k]); }"
            " s += v - 1u; } y[0] = s;",
        )
        .with_keys(inputs=zeroed(BYTES, z=8), scratch={"z": [8]})
    ),
    "a second dispatch sums up": right(
        LAST_ONE.edited("if (atomicAdd(&z[1], 1u) == n - 1u) { y[0] = atomicLoad(&z[0]); }", "")
        .edited("@compute", "@compute @workgroup_size(1) fn last() { y[0] = atomicLoad(&z[0]); }\n@compute")
        .with_keys(dispatch=None, passes=[{"entry": "main", "dispatch": "n"}, {"entry": "last", "dispatch": 1}])
    ),
    "last by id sums up": faulty(LAST_ONE.edited("atomicAdd(&z[1], 1u)", "w.x"), "race", "atomicAdd", "atomicLoad"),
    "grid barrier": faulty(GRID_BARRIER, "deadlock", "while"),
    "countdown": right(COUNTDOWN),
    "unsigned countdown": faulty(COUNTDOWN.edited("3i", "3u"), "deadlock", "for ("),
    "halving that stops at one": faulty(HALVING.edited("k / 2u", "(k + 1u) / 2u"), "deadlock", "for ("),
    "steps onto its end": right(STRIDES),
    "steps over its end": faulty(STRIDES.edited("!= 1000u", "!= 1001u"), "deadlock", "for ("),
    "steps over its end, and breaks": right(
        STRIDES.edited("!= 1000u", "!= 1001u").edited("{ s +=", "{ if (k == 1000u) { break; } s +=")
    ),
    "probing": right(PROBING),
    "probing a full table": faulty(PROBING.with_keys(shapes={"n": 13}), "deadlock", "loop {"),
    "ring that lacks its end": faulty(HALVING.edited("k = k / 2u", "k = k % 12u + 1u"), "deadlock", "for ("),
    "sum of floats": right(FLOAT_ADD),
    "bytes by and, then or": right(PACKED),
}


@each_of(ANSWERS)
def test_atomics(run_sample, answer):
    answer.check(run_sample(answer.sample))


COMPACTION = kernel(
    "if (g.x < n && x[g.x] % 2u == 1u) { y[atomicAdd(&z[0], 1u)] = x[g.x]; }",
    None,
    z=ATOMICS,
    inputs=zeroed(z=1),
    scratch={"z": [1]},
    outputs={"y": ["n"]},
    verify={"python": "hooks.py:kept"},
)
KEPT = "def kept(x, y, z):\n    return sorted(y[: int(z[0])]) == sorted(x[x % 2 == 1])\n"


@pytest.mark.parametrize(("hook", "kind"), [(KEPT, None), (KEPT.replace("sorted", "list"), "race")], ids=["any", "one"])
def test_compaction_may_come_in_any_order_unless_the_hook_wants_one(project, run_config, hook, kind):
    (case,) = run_config(project(COMPACTION.config, COMPACTION.kernel, {"hooks.py": hook})).cases
    assert (case.kind, case.warnings) == (kind, ())
