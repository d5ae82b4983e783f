"""On seeded random kernels, nothing that the simulator finds at some size is ever proved absent."""

import random
import re
from collections import Counter

from proofs import first_trial, only_check, open_kinds, proof_of
from twins import one_check, write_project

from gpureport.engines.simulator.checkers.bounds import Bounds
from gpureport.engines.simulator.checkers.shadow import Shadow
from gpureport.engines.simulator.simulation import Conditions, simulate

KERNELS, MOST = 120, 11
CONFIG = f"""
shapes: {{n: {{max: {MOST}}}}}
inputs: {{x: {{shape: [n], range: [0, 3]}}, y: [2 * n + 2]}}
outputs: [y]
params: {{n: n}}
dispatch: cdiv(n, 4)
"""
KERNEL = """
@group(0) @binding(0) var<storage, read> x: array<u32>;
@group(0) @binding(1) var<storage, read_write> y: array<u32>;
@group(0) @binding(2) var<uniform> n: u32;
var<workgroup> tile: array<u32, 8>;
fn bump(at: ptr<function, u32>, by: u32) -> u32 { if by > 2u { return by; } *at += by; return *at; }
@compute @workgroup_size(4)
fn main(@builtin(global_invocation_id) id: vec3u, @builtin(local_invocation_index) t: u32) {
    let g = id.x; var v = t; var own = array(0u, t, 2u); _ = x[0] + y[2u * n + 1u];
    BODY
}"""
FORMS = (
    *(f"(A {operator} B)" for operator in "++-**/%&|^"),
    *("(A << (B % 3u))", "(A >> (B % 3u))", "min(A, B)", "max(A, B)", "select(A, B, A < n)", "x[A % n]", "own[A % 3u]"),
    *("u32(abs(i32(A) - i32(B)))", "u32((i32(A) - 3) / 2 + 1)", "u32((i32(A) - 3) % 2 + 1)", "(vec2(A, B) * 2u).y"),
    *(
        "u32(select(0.0, 1.0, A < B))",
        "bump(&v, A)",
        "(A * 2147483648u + B)",
        "extractBits(A, 1u, 2u)",
        "~(4294967295u - A)",
    ),
)


def number(rng, names, depth):
    if not depth or rng.random() < 0.35:
        return rng.choice([*names, *names, "(n - n + 1u)", "(n - n + 2u)"])
    return re.sub(r"\b[AB]\b", lambda _: number(rng, names, depth - 1), rng.choice(FORMS))


def block(rng, names, depth, is_uniform, jumps=()):
    return " ".join(statement(rng, names, depth, is_uniform, jumps) for _ in range(rng.randint(1, 3)))


def statement(rng, names, depth, is_uniform, jumps):
    a, b, counter = number(rng, names, 2), number(rng, names, 1), f"i{depth}"
    array, length, own = rng.choice([("tile", "8u", "t"), ("y", "n", "g")])
    index = rng.choice([a, f"{a} + {b}", f"{a} % {length}", own, own])
    guard = rng.choice(["true", f"{own} < {length}"])
    options = [f"if {guard} {{ {array}[{index}] = 1u; }}", f"if {guard} {{ _ = {array}[{index}]; }}"] * 2
    options += [f"v = {a};", f"own[{b} % 3u] = {a};", *(f"if {a} < {b} {{ {jump}; }}" for jump in jumps)]
    options += ["workgroupBarrier();", "storageBarrier();"] * is_uniform
    if depth:
        inner, first, step = [*names, counter], rng.choice(["n", "4u"]), rng.choice(["-= 1u", "/= 2u"])
        options += [
            f"if {a} < {b} {{ {block(rng, names, depth - 1, False, jumps)} }}",
            f"for (var {counter} = t; {counter} < n; {counter} += {rng.randint(3, 5)}u)"
            f" {{ {block(rng, inner, depth - 1, False, ('break', 'continue'))} }}",
            f"for (var {counter} = {first}; {counter} > 0u; {counter} {step})"
            f" {{ {block(rng, inner, depth - 1, is_uniform)} }}",
        ]
    return rng.choice(options)


def simulated_kinds(check):
    kinds = set()
    for n in range(1, MOST + 1):
        trial, _ = first_trial(check, {"n": n})
        bounds, shadow = Bounds(()), Shadow()
        simulate([trial.contents], trial.arrangement.commands, Conditions(), [bounds, shadow])
        kinds |= {kind for kind, found in (("out-of-bounds", bounds.hazards), ("race", shadow.suspects)) if found}
    return kinds


def test_what_the_simulator_finds_is_never_proved(tmp_path):
    tally = Counter()
    for seed in range(KERNELS):
        body = block(random.Random(seed), ["t", "g", "n", "v"], 2, True)
        check = only_check(write_project(tmp_path / str(seed), one_check(CONFIG, KERNEL.replace("BODY", body))))
        found, left_open = simulated_kinds(check), open_kinds(proof_of(check))
        assert found <= left_open, body
        tally.update((kind, kind in found, kind in left_open) for kind in ("race", "out-of-bounds"))
    for kind in ("race", "out-of-bounds"):  # or a prover that proves nothing would pass
        assert tally[kind, True, True] >= KERNELS // 10, tally
        assert tally[kind, False, False] >= 4 * tally[kind, False, True], tally
