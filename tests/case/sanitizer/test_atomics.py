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
    "lock": right(LOCK, "passed"),
    "lock never released": faulty(LOCK.edited("atomicStore(&z[0], 0u);", ""), "deadlock", "loop {"),
    "ticketed chain": right(CHAIN),
    "unticketed chain": faulty(UNTICKETED, "deadlock", "loop {", says="need not have started"),
    "bounded wait": right(FALLBACK),
    "last one sums up": right(LAST_ONE),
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
