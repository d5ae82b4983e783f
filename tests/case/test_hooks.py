import pytest
from twins import assert_all_pass, assert_twins, findings, one_check, write_project

HEAD = """
@group(0) @binding(0) var<storage> x: array<f32>;
@group(0) @binding(1) var<storage, read_write> y: array<f32>;
@compute @workgroup_size(1) fn main(@builtin(global_invocation_id) id: vec3u)
"""


def kernel(body):
    return HEAD + f"{{ let i = id.x; let n = arrayLength(&x); {body} }}"


DOUBLE = kernel("y[i] = 2 * x[i];")
SIX = "shapes: {n: 6}\ndispatch: n\n"


@pytest.fixture
def twins(run_config, tmp_path):
    def run(body, shader, hooks, *faults):
        files = one_check(body, shader, hooks=f"import numpy as np\n{hooks}")
        return assert_twins(run_config, tmp_path, files, *faults)

    return run


@pytest.fixture
def only_case(run_config, tmp_path):
    def run(body, hooks, **options):
        report = run_config(write_project(tmp_path, one_check(body, DOUBLE, hooks=hooks)), **options)
        return report.cases[0]

    return run


def test_source_hook_is_given_the_shape_and_is_preprocessed(twins):
    hooks = f"def source(n): return {kernel('y[i] = #{FACTOR} * x[i] + SHIFT;')!r}.replace('SHIFT', str(n))"
    config = SIX + "wgsl: {python: hooks.py:source}\ndefines: {FACTOR: 3}\ninputs: {x: [n]}\nexpect: {y: 3 * x + n}"
    twins(config, None, hooks, ("str(n)", "str(n + 1)", "mismatch"))


def test_input_hook_sees_earlier_inputs_and_a_generator(twins):
    hooks = "def ordered(base, rng, n): return np.sort(base + rng.random(n))"
    config = SIX + "inputs: {base: [n], x: {python: hooks.py:ordered}}\nexpect: {y: 2 * sort(x)}"
    twins(config, DOUBLE, hooks, ("np.sort(", "(", "mismatch"))


@pytest.mark.parametrize("ending", ["", ".tobytes()"])
def test_input_hook_may_give_records_or_bytes(twins, ending):
    hooks = f"""def blocks(scale, codes):
    packed = np.zeros(len(scale), [("scale", "<f2"), ("codes", "i1", 2)])
    packed["scale"], packed["codes"] = scale, codes
    return packed{ending}"""
    config = SIX + "inputs:\n  scale: {shape: [n], dtype: f16}\n  codes: {shape: [n, 2], dtype: i8}\n"
    config += "  x: {python: hooks.py:blocks}\nprecision: f32\nexpect:\n  y: scale * codes[:, 1]"
    shader = kernel("y[i] = unpack2x16float(x[i]).x * f32(i32(x[i]) >> 24);").replace("x: array<f32>", "x: array<u32>")
    twins(config, shader, hooks, ("i32(x[i])", "x[i]", "mismatch"))


def test_global_generators_follow_the_seed(run_config, tmp_path):
    hooks = "import numpy as np\ndef draw(n): return np.random.rand(n)"
    config = SIX + "inputs: {x: {python: hooks.py:draw}}\nexpect: {y: x}"
    path = write_project(tmp_path, one_check(config, DOUBLE, hooks=hooks))
    first, again, other = (findings(run_config(path, seed=seed))[0].worst for seed in (1, 1, 2))
    assert first == again != other


def test_passes_hook(twins):
    hooks = "def steps(n): return [{'dispatch': [n], 'bind': {'x': 'y'}} for _ in range(n // 2)]"
    shader = (
        "@group(0) @binding(0) var<storage, read_write> x: array<f32>;" + HEAD.splitlines()[-1] + "{ x[id.x] *= 2; }"
    )
    config = "shapes: {n: [2, 6]}\npasses: {python: hooks.py:steps}\ninputs: {y: [n]}\nexpect: {y: y * 2 ** (n // 2)}"
    twins(config, shader, hooks, ("range(n // 2)", "range(1)", "mismatch"))


@pytest.mark.parametrize(
    ("expect", "returned"), [("{python: hooks.py:twice}", "{'y': x}"), ("{y: {python: hooks.py:twice}}", "x")]
)
def test_reference_hook_says_how_its_tolerance_was_found(twins, expect, returned):
    hooks = f"def twice(x, **rest):\n    x *= 2\n    return {returned}"
    report = twins(
        SIX + f"inputs: {{x: [n]}}\nexpect: {expect}", DOUBLE, hooks, ("2 * x[i]", "2.0001 * x[i]", "mismatch")
    )
    assert report.cases[0].tolerance.startswith("estimated from how far the Python reference moves")


@pytest.mark.parametrize(
    "verdict", ["assert (y == 2 * x).all()", "return y == 2 * x", "return None if all(y == 2 * x) else 'not doubled'"]
)
def test_verify_hook(twins, verdict):
    config = SIX + "inputs: {x: [n]}\noutputs: {y: [n]}\nverify: {python: hooks.py:check}"
    twins(config, DOUBLE, f"def check(x, y):\n    {verdict}", ("2 * x[i]", "2 * x[0]", "mismatch"))


def test_verify_sees_a_buffer_before_and_after(twins):
    hooks = "def check(x, x_before): return x == -x_before"
    shader = DOUBLE.replace("<storage>", "<storage, read_write>").replace("y[i] = 2 * x[i]", "x[i] = -x[i]")
    config = SIX + "inputs: {x: [n]}\noutputs: {x: [n]}\nverify: {python: hooks.py:check}"
    twins(config, shader, hooks, ("= -x[i]", "= abs(x[i])", "mismatch"))


def test_verify_sees_a_counter_and_its_array_in_one_buffer(twins):
    shader = kernel("if x[i] > 0 { y.items[atomicAdd(&y.count, 1u)] = x[i]; }").replace("y: array<f32>", "y: List")
    shader += "struct List { count: atomic<u32>, items: array<f32> }"
    hooks = "def check(x, y): return sorted(y['items'][: y.count]) == sorted(x[x > 0])"
    config = SIX + "inputs: {x: [n], y.count: {fill: 0}}\noutputs: {y: [n]}\nverify: {python: hooks.py:check}"
    twins(config, shader, hooks, ("1u)] = x[i]", "1u)] = x[0]", "mismatch"))


def test_exception_shows_the_users_own_traceback(only_case, tmp_path):
    hooks = "def inner():\n    return 1 / 0\n\ndef wanted(x):\n    print('noise')\n    return inner()\n"
    case = only_case(SIX + "inputs: {x: [n]}\nexpect: {python: hooks.py:wanted}", hooks)
    assert (case.status, case.kind) == ("error", "setup")
    assert "hooks.py:2:1: wanted raised ZeroDivisionError" in case.message
    files = [line for line in case.finding.detail.splitlines() if line.lstrip().startswith("File ")]
    assert [line.rpartition("/")[2] for line in files] == [
        'hooks.py", line 6, in wanted',
        'hooks.py", line 2, in inner',
    ]
    assert not (tmp_path / "__pycache__").exists()


@pytest.mark.parametrize(
    ("hooks", "cause"),
    [
        ("def wanted(x):\n  return (", "hooks.py:2:1: wanted raised SyntaxError"),
        ("import no_such_package", "No module named 'no_such_package'"),
        ("def wantd(x): pass", "has no function 'wanted'; did you mean 'wantd'"),
        ("def wanted(xs): pass", "asks for 'xs', which is not known by then; did you mean 'x'"),
        ("def wanted(x): return x", "must return a mapping"),
        ("def wanted(x): return {'y': 'text'}", "must be an array of numbers"),
        ("def wanted(x): return {'yy': x}", "the shader has no buffer 'yy'"),
        ("def wanted(x): raise SystemExit(0)", "wanted raised SystemExit"),
    ],
)
def test_mistake_in_a_hook_is_an_error_that_names_it(only_case, hooks, cause):
    case = only_case(SIX + "inputs: {x: [n]}\nexpect: {python: hooks.py:wanted}", hooks)
    assert (case.status, case.kind) == ("error", "setup")
    assert cause in case.message


def test_hook_that_hangs_costs_only_its_own_case(run_config, tmp_path):
    hooks = (
        "import threading\ndef wanted(x, n):\n    if n == 1:\n        threading.Event().wait()\n    return {'y': 2 * x}"
    )
    config = "shapes: {n: [1, 2]}\ndispatch: n\ninputs: {x: [n]}\nexpect: {python: hooks.py:wanted}"
    report = run_config(write_project(tmp_path, one_check(config, DOUBLE, hooks=hooks)), timeout_s=4, quick=True)
    assert [(case.status, case.kind) for case in report.cases] == [("error", "timeout"), ("passed", None)]


def test_hook_imports_its_neighbours(run_config, tmp_path):
    files = one_check(
        SIX + "inputs: {x: [n]}\nexpect: {y: {python: hooks.py:twice}}",
        DOUBLE,
        hooks="from neighbour_of_hooks import twice",
        neighbour_of_hooks="def twice(x): return 2 * x",
    )
    assert_all_pass(run_config(write_project(tmp_path, files)))


SUM = "var s = 0.0; for (var j = 0u; j < n; j++) { s += x[j]; }"
MEAN_AND_SQUARES = (
    SUM + "let m = s / f32(n); var q = 0.0; for (var j = 0u; j < n; j++) { q += (x[j] - m) * (x[j] - m); }"
)
PEAK = "var m = x[0]; for (var j = 0u; j < n; j++) { m = max(m, x[j]); }"
SOFTMAX = PEAK + "var s = 0.0; for (var j = 0u; j < n; j++) { s += exp(x[j] - m); } y[i] = exp(x[i] - m) / s;"
# Sizes, workgroups, the kernel, its reference, and a fault.
REFERENCES = {
    "sum": ("[1, 7, 50257]", 1, SUM + "y[0] = s;", "x.sum(keepdims=True)", "j < n;", "j < min(n, 50256u);"),
    "softmax": ("[1, 5, 300]", "n", SOFTMAX, "(w := np.exp(x - x.max())) / w.sum()", "m = x[0]", "m = 0.0"),
    "variance": (
        "[2, 300]",
        1,
        MEAN_AND_SQUARES + "y[0] = q / f32(n);",
        "x.var(keepdims=True)",
        "(x[j] - m) * (x[j] - m)",
        "x[j] * x[j] - m * m",
    ),
    "cancellation": ("[1, 2, 99]", "n", "y[i] = exp(x[i]) - 1;", "np.exp(x) - 1", "exp(x[i])", "exp2(1.4425 * x[i])"),
    "sine": ("[1, 99]", "n", "y[i] = sin(clamp(x[i], -3.0, 3.0));", "np.sin(x.clip(-3, 3))", "-3.0", "-2.9"),
    "step": (
        "[99]",
        "n",
        "y[i] = f32(x[i] > 0) + floor(x[i] / 3);",
        "(x > 0) + np.floor(x / 3)",
        "+ floor(",
        "+ trunc(",
    ),
    "norm": (
        "[1, 99]",
        1,
        SUM.replace("x[j]", "x[j] * x[j]") + "y[0] = sqrt(s);",
        "np.linalg.norm(x)[None]",
        "j = 0u",
        "j = 1u",
    ),
}


@pytest.mark.parametrize(("sizes", "groups", "body", "reference", "old", "new"), REFERENCES.values(), ids=REFERENCES)
def test_default_tolerance_passes_right_kernels_and_catches_faults(twins, sizes, groups, body, reference, old, new):
    config = (
        f"shapes: {{n: {sizes}}}\ndispatch: {groups}\ninputs: {{x: [n]}}\nexpect: {{y: {{python: hooks.py:wanted}}}}"
    )
    twins(config, kernel(body), f"def wanted(x): return {reference}", (old, new, "mismatch"))


def test_infinite_mask_leaves_the_reference_judged(twins):
    config = SIX + "inputs:\n  base: {shape: [n], range: [-3, 3]}\n  x:\n    value: where(arange(n) % 2, -inf, base)\n"
    config += "expect: {y: {python: hooks.py:wanted}}"
    hooks = "def wanted(x): return np.exp(x) / np.exp(x).sum()"
    twins(config, kernel(SOFTMAX), hooks, ("/ s;", "/ (s + 0.001);", "mismatch"))


@pytest.mark.parametrize(
    "rest",
    [
        "def make(n): return np.arange(n)\nnp.seterr(all='raise')",
        "def make(n): np.seterr(all='raise'); return np.arange(n)",
    ],
    ids=["on import", "in the call"],
)
def test_a_hook_that_makes_numpy_raise_does_not_break_the_reference(only_case, rest):
    hooks = f"import numpy as np\n{rest}\n"
    inputs = "inputs: {x: {shape: [n], value: {python: hooks.py:make}}}\n"
    case = only_case(SIX + inputs + "expect:\n  y: where(x > 0, 2 * x * x / x, 0)", hooks)
    assert case.status == "passed", case.message


def test_verify_keeps_the_float_errors_that_its_file_asks_for(run_files):
    hooks = "import numpy as np\nnp.seterr(all='raise')\ndef check(y): assert not (abs((y - y) / (y - y)) > 1).any()"
    body = "shapes: {n: [5, 6]}\ndispatch: n\ninputs: {x: [n]}\noutputs: {y: [n]}\nverify: {python: hooks.py:check}"
    first, second = run_files(one_check(body, DOUBLE, hooks=hooks)).cases
    for case in first, second:
        assert case.is_red
        assert "FloatingPointError" in case.message


def test_a_hook_may_use_the_structs_of_wgpu(only_case):
    hooks = "import dataclasses, wgpu\nassert dataclasses.fields(wgpu.Color)\n"
    hooks += "def double(x): return wgpu.Extent3D(width=2).width * x"
    case = only_case(SIX + "inputs: {x: [n]}\nexpect: {y: {python: hooks.py:double}}", hooks)
    assert case.status == "passed", case.message
