"""How the simulator takes its work: slices, batches, the budget, and loops that wait or never end."""

import tracemalloc

import numpy as np
import pytest
from engines.running import job_of, kernel_of, outcome_of, run, simulated

from gpureport.engines.opening import open_engine
from gpureport.engines.simulator import simulation
from gpureport.engines.simulator.halts import HaltError, OverBudgetError

in_and_out_of_step = pytest.mark.parametrize(
    "order", [{}, {"invocation_cut": 8, "is_reversed": True}], ids=["in step", "out of step"]
)


def kernel_with(body, invocations=16, declarations=""):
    return kernel_of(f"""enable subgroups;
    @group(0) @binding(0) var<storage, read_write> out: array<u32>;
    @group(0) @binding(1) var<storage, read_write> flags: array<atomic<u32>>;
    var<workgroup> tile: array<u32, {invocations}>;
    var<workgroup> signal: atomic<u32>;
    var<private> own: u32;
    {declarations}
    @compute @workgroup_size({invocations})
    fn main(@builtin(local_invocation_index) i: u32, @builtin(global_invocation_id) id: vec3<u32>) {{
        _ = &out; _ = &flags;
        {body}
    }}""")


def zeros(count):
    return {"out": np.zeros(count, np.uint32), "flags": np.zeros(64, np.uint32)}


MIXED = """
    var list: array<u32, 4>;
    for (var k = 0u; k < out[id.x] % 5u; k++) { list[k] += k + id.x; own++; }
    tile[i] += list[1] + own;
    workgroupBarrier();
    out[id.x] = tile[15u - i] + subgroupExclusiveAdd(list[2]);
    atomicAdd(&flags[own], id.x);"""


def random_buffers(seed, count):
    return {**zeros(count), "out": np.random.default_rng(seed).integers(0, 99, count, np.uint32)}


@pytest.mark.parametrize("lanes", [1, 48, 100])
def test_results_do_not_depend_on_the_slices(monkeypatch, lanes):
    kernel, buffers = kernel_with(MIXED), random_buffers(0, 160)
    whole = run("simulator", kernel, buffers, (10, 1, 1))
    monkeypatch.setattr(simulation, "_SLICE_LANES", lanes)
    np.testing.assert_equal(run("simulator", kernel, buffers, (10, 1, 1)), whole)


def test_memory_does_not_grow_with_the_dispatch():
    kernel = kernel_with("var big: array<u32, 1024>; big[i] = 1u; atomicAdd(&flags[0], big[i]);", 256)
    tracemalloc.start()
    try:
        flags = run("simulator", kernel, zeros(1), (16, 8, 8))["flags"]
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert flags[0] == 1 << 18
    assert peak < 100 << 20  # all at once, the arrays would take 1 GiB


@pytest.mark.parametrize("lanes", [32, 112, 1 << 14])
def test_jobs_in_a_batch_give_what_each_gives_alone(monkeypatch, lanes):
    monkeypatch.setattr(simulation, "_SLICE_LANES", lanes)
    kernel, engine = kernel_with(f"while out[id.x] == 100u {{}} {MIXED}"), open_engine("simulator")
    jobs = [job_of(kernel, random_buffers(seed, 48 + seed // 5), (3, 1, 1)) for seed in range(8)]
    jobs[6].contents["out"].view(np.uint32)[20] = 100
    together = list(engine.execute(jobs))
    assert [bool(outcome.halt) for outcome in together] == [number == 6 for number in range(8)]
    for job, outcome in zip(jobs, together, strict=True):
        np.testing.assert_equal(outcome.buffers, outcome_of("simulator", job).buffers)


@in_and_out_of_step
def test_a_racy_kernel_gives_the_same_each_time(order):
    body = "out[i % 3u] += id.x; out[3u + atomicAdd(&flags[0], 1u)] = id.x + out[0];"
    first, second = (simulated(kernel_with(body), zeros(67), (4, 1, 1), **order) for _ in "12")
    assert first["out"][3:].all()
    np.testing.assert_equal(first, second)


def test_out_of_step_a_missing_barrier_shows():
    kernel = kernel_with("tile[i] = 1u; out[i] = tile[15u - i];")
    assert run("simulator", kernel, zeros(16))["out"].all()
    assert not simulated(kernel, zeros(16), invocation_cut=8)["out"].all()


def test_the_budget_ends_a_run_that_needs_more():
    kernel = kernel_with("for (var k = 0u; k < 500u; k++) { out[i] += 1u; }")
    with pytest.raises(OverBudgetError) as raised:
        simulated(kernel, zeros(16), max_steps=1000)
    assert (raised.value.halt.of, raised.value.halt.amount) == ("run", 1000)
    assert set(simulated(kernel, zeros(16), max_steps=100_000)["out"]) == {500}


TICKETED_SCAN = """
    if i == 0u { tile[0] = atomicAdd(&flags[0], 1u); }
    let ticket = workgroupUniformLoad(&tile[0]);
    if i == 15u {
        var before = 0u;
        while ticket > 0u && before == 0u { before = atomicLoad(&flags[ticket]); }
        atomicStore(&flags[ticket + 1u], before + ticket + 1u);
        tile[1] = before;
    }
    workgroupBarrier();
    out[ticket * 16u + i] = tile[1];"""
POLLING_TOGETHER = """
    let group = id.x / 16u;
    loop {
        if i == 0u { tile[0] = select(atomicLoad(&flags[group]), 1u, group == 0u); }
        if workgroupUniformLoad(&tile[0]) != 0u { break; }
    }
    out[id.x] = tile[0];
    if i == 9u { atomicStore(&flags[group + 1u], tile[0] + 1u); }"""
LOCK = "while !atomicCompareExchangeWeak(&flags[0], 0u, 1u).exchanged {} out[0] += 1u; atomicStore(&flags[0], 0u);"
LOCK_WITHIN_THE_LOOP = """
    loop { if atomicExchange(&flags[0], 1u) == 0u { out[0] += 1u; atomicStore(&flags[0], 0u); break; } }"""
OTHER_SUBGROUP = """
    if i < 8u { WAIT } else { tile[i] = i; atomicStore(&signal, 1u); }
    out[id.x] = tile[i | 8u];"""
WAITS = {
    "ticketed scan": (TICKETED_SCAN, np.repeat([0, 1, 3, 6], 16)),
    "polling with barriers": (POLLING_TOGETHER, np.repeat([1, 2, 3, 4], 16)),
    "lock": (f"if i % 8u == 0u {{ {LOCK} }}", [8] + [0] * 63),
    "lock within the loop": (LOCK_WITHIN_THE_LOOP, [64] + [0] * 63),
    **{
        f"another subgroup, {name}": (OTHER_SUBGROUP.replace("WAIT", wait), np.tile(range(8, 16), 8))
        for name, wait in {
            "plainly": "while atomicLoad(&signal) == 0u {}",
            "counting": "var spins = 0u; while atomicOr(&signal, 0u) == 0u { spins++; }",
            "in a call": "wait();",
            "with a call": "while !is_set() {}",
            "counting in memory": "var spins: vec2<u32>; while atomicLoad(&signal) == 0u { spins.x++; }",
            "counting in a private variable": "while !is_set() { own++; }",
            "backing off": "while !is_set() { for (var k = 0; k < 4; k++) {} }",
        }.items()
    },
}


@in_and_out_of_step
@pytest.mark.parametrize("name", WAITS)
def test_a_loop_that_waits_lets_the_others_run(name, order):
    helpers = "fn is_set() -> bool { return atomicLoad(&signal) != 0u; } fn wait() { while !is_set() {} }"
    buffers = simulated(kernel_with(WAITS[name][0], declarations=helpers), zeros(64), (4, 1, 1), **order)
    np.testing.assert_array_equal(buffers["out"], WAITS[name][1])


@pytest.mark.parametrize(
    ("body", "is_freed"),
    [
        (LOCK, True),
        ("if i == 1u { while atomicLoad(&signal) == 0u {} } if i == 2u { atomicStore(&signal, 1u); }", True),
        ("if i == 1u { while atomicLoad(&signal) == 0u {} } if i == 2u { atomicStore(&signal, 0u); }", False),
    ],
)
def test_a_lane_cannot_wait_for_its_own_subgroup(body, is_freed):
    with pytest.raises(HaltError) as raised:
        simulated(kernel_with(body), zeros(32), (2, 1, 1))
    assert (raised.value.halt.kind, raised.value.halt.waits_for_own_subgroup) == ("deadlock", is_freed)


@in_and_out_of_step
@pytest.mark.parametrize(
    "body",
    [
        "loop {}",
        "var k = i; while k < 9u { out[i] += 1u; }",
        "for (var s = 8u; s >= 0u; s >>= 1u) { out[i] = s; }",
        "for (var s = 0u; s < 8u; s *= 2u) { tile[i] += 1u; workgroupBarrier(); }",
        "while atomicLoad(&flags[0]) == 0u {}",
        "if i == 3u { while atomicLoad(&signal) == 0u {} } workgroupBarrier(); atomicStore(&signal, 1u);",
        "var k = 0u; while k < 4u { if i == 5u { continue; } k++; }",
        "var k = 0u; while k < 4u { for (var j = 0u; j < 3u; j++) { own += j; } }",
    ],
)
def test_an_endless_loop_ends_as_stuck(body, order):
    with pytest.raises(HaltError) as halt:
        simulated(kernel_with(body), zeros(32), (2, 1, 1), **order)
    assert (halt.value.halt.kind, [place.line for place in halt.value.halt.places]) == ("deadlock", [11])


@in_and_out_of_step
@pytest.mark.parametrize(
    "body",
    [
        "for (var k = 0u; k < 300u; k++) {}",
        "var a = 0u; var b = 0u; var c = 0u; while c < 300u { c = b; b = a; a++; }",
        "var a = 0u; var done = false; while !done { a++; if a == 300u { done = true; } }",
        "var v: vec2<u32>; while v.y < 300u { v.y++; }",
        "var k = 0u; let p = &k; while *p < 300u { *p += 1u; }",
        "var k = 0u; while k < 300u { bump(&k); }",
        "while own < 300u { count(); }",
        "while !is_late() { own++; }",
        "var k = 0u; loop { k++; note(k); if tile[0] != 0u { break; } }",
        "while atomicAdd(&flags[i], 1u) < 300u {}",
        "for (var k = 0u; k < 300u && atomicLoad(&flags[0]) == 0u; k++) {}",
        "var k = 0u; loop { k++; switch k { case 300u { break; } default { continue; } } break; }",
        "var k = 0u; loop { if i > 14u { k++; tile[0] = k; } if workgroupUniformLoad(&tile[0]) > 299u { break; } }",
        "var k = 0u; while !subgroupAny(k == 300u) { k += u32(i % 8u == 7u); }",
    ],
)
def test_a_long_loop_is_not_taken_for_an_endless_one(body, order):
    helpers = """fn bump(p: ptr<function, u32>) { *p += 1u; } fn count() { own++; }
    fn is_late() -> bool { return own >= 300u; } fn note(k: u32) { if k == 300u { tile[0] = 1u; } }"""
    kernel = kernel_with(f"{body} out[i] = 1u;", declarations=helpers)
    assert simulated(kernel, zeros(16), **order)["out"].all()


@pytest.mark.parametrize("loop", ["while own < 999u { own++; }", "while own < 999u { step(); }", "while below() {}"])
def test_a_loop_that_counts_in_a_private_variable_is_not_endless(loop):
    functions = "fn step() { own++; } fn below() -> bool { own++; return own < 999u; }"
    kernel = kernel_with(f"{loop} out[i] = own;", declarations=functions)
    assert run("simulator", kernel, zeros(16))["out"].tolist() == [999] * 16
