"""Small kernels with their configs, for tests that vary one line of either."""

from dataclasses import dataclass

import yaml

from gpureport.records import replace

RED = ("failed", "error")


@dataclass(frozen=True)
class Sample:
    kernel: str
    keys: dict

    def with_keys(self, **keys):
        return replace(self, keys={key: value for key, value in (self.keys | keys).items() if value is not None})

    def edited(self, old, new):
        assert old in self.kernel
        return replace(self, kernel=self.kernel.replace(old, new))

    @property
    def config(self):
        return yaml.safe_dump({"checks": {"k": {"wgsl": "kernel.wgsl", **self.keys}}}, sort_keys=False)


def _bindings(x, y):
    return f"""{"enable f16;" if "f16" in x + y else ""}
@group(0) @binding(0) var<storage, read> x: array<{x}>;
@group(0) @binding(1) var<storage, read_write> y: array<{y}>;
@group(0) @binding(2) var<uniform> n: u32;
"""


def elementwise(formula, expect, x="f32", y="f32", extra=""):
    """y[i] = formula, in which v is x[i]."""
    kernel = f"""{_bindings(x, y)}{extra}
@compute @workgroup_size(64)
fn main(@builtin(global_invocation_id) id: vec3u) {{
    let i = id.x;
    if (i >= n) {{ return; }}
    let v = x[i];
    y[i] = {formula};
}}
"""
    keys = {"shapes": {"n": [5, 200]}, "inputs": {"x": ["n"]}, "params": {"n": "n"}, "dispatch": "cdiv(n, 64)"}
    return Sample(kernel, keys | {"expect": {"y": expect}})


def serial(statements, expect, x="f32", y="f32", sizes=(1, 7, 300)):
    """One invocation runs `statements` over all of x."""
    kernel = f"{_bindings(x, y)}@compute @workgroup_size(1)\nfn main() {{\n{statements}\n}}\n"
    keys = {"shapes": {"n": list(sizes)}, "inputs": {"x": ["n"]}, "params": {"n": "n"}, "dispatch": 1}
    return Sample(kernel, keys | {"expect": {"y": expect}})


TREE_SUM = Sample(
    _bindings("f32", "f32")
    + """
var<workgroup> terms: array<f32, 64>;

@compute @workgroup_size(64)
fn main(@builtin(local_invocation_index) lane: u32) {
    var sum = 0.0;
    for (var i = lane; i < n; i += 64u) { sum += x[i]; }
    terms[lane] = sum;
    workgroupBarrier(); // loaded
    for (var step = 32u; step > 0u; step /= 2u) {
        if (lane < step) { terms[lane] += terms[lane + step]; }
        workgroupBarrier(); // summed
    }
    if (lane == 0u) { y[0] = terms[0]; }
}
""",
    {"shapes": {"n": [3, 200]}, "inputs": {"x": ["n"]}, "params": {"n": "n"}, "dispatch": 1, "expect": {"y": "sum(x)"}},
)

# Chrome takes a pointer to an element of a buffer as an argument, and wgpu does not.
BEYOND_WGPU = (
    elementwise("v", "x", "u32", "u32", "fn put(to: ptr<storage, u32, read_write>, v: u32) { *to = v; }")
    .edited("y[i] = v;", "put(&y[i], v);")
    .with_keys(shapes={"n": 70})
)


def red_cases(report):
    return [case for case in report.cases if case.status in RED]


def outcomes(report):
    return {(case.status, case.kind) for case in report.cases}
