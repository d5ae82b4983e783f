// c = a @ b, with one invocation for each element.
{% if T == "f16" %}enable f16;{% endif %}

struct Sizes { m: u32, k: u32, n: u32 }

@group(0) @binding(0) var<storage, read> a: array<{{ T }}>;
@group(0) @binding(1) var<storage, read> b: array<{{ T }}>;
@group(0) @binding(2) var<storage, read_write> c: array<{{ T }}>;
@group(0) @binding(3) var<uniform> sizes: Sizes;

@compute @workgroup_size(16, 16)
fn main(@builtin(global_invocation_id) id: vec3u) {
    if (id.y >= sizes.m || id.x >= sizes.n) {
        return;
    }
    var sum = {{ T }}();
    for (var k = 0u; k < sizes.k; k++) {
        sum += a[id.y * sizes.k + k] * b[k * sizes.n + id.x];
    }
    c[id.y * sizes.n + id.x] = sum;
}
