// c = a @ b, for n = 1 and k a multiple of 4. LANES invocations, a power of two, share each row of a.
{% if T == "f16" %}enable f16;{% endif %}

struct Sizes { m: u32, k: u32, n: u32 }

@group(0) @binding(0) var<storage, read> a: array<vec4<{{ T }}>>;
@group(0) @binding(1) var<storage, read> b: array<vec4<{{ T }}>>;
@group(0) @binding(2) var<storage, read_write> c: array<{{ T }}>;
@group(0) @binding(3) var<uniform> sizes: Sizes;

const LANES = {{ LANES }}u;
var<workgroup> partial: array<{{ T }}, 64>;

@compute @workgroup_size(64)
fn main(@builtin(global_invocation_id) id: vec3u, @builtin(local_invocation_index) index: u32) {
    let row = id.x / LANES;
    let k_quads = sizes.k / 4u;
    let start = min(row, sizes.m - 1u) * k_quads;
    var sums = vec4<{{ T }}>();
    for (var k = index % LANES; k < k_quads; k += LANES) {
        sums = fma(a[start + k], b[k], sums);
    }
    var sum = (sums.x + sums.y) + (sums.z + sums.w);
    {% if LANES > 1 %}
    partial[index] = sum;
    workgroupBarrier();
    {% endif %}
    if (row < sizes.m && index % LANES == 0u) {
        {% for lane in range(1, LANES) %}
        sum += partial[index + {{ lane }}u];
        {% endfor %}
        c[row] = sum;
    }
}
