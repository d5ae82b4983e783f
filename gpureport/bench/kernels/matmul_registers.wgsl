// c = a @ b, for k a multiple of 4 and n a multiple of 8.
//
// An invocation keeps 8 x 8 sums in registers and leaves all sharing to the caches. With no barrier, it suits a CPU.
{% if T == "f16" %}enable f16;{% endif %}

alias Quad = vec4<{{ T }}>;
struct Sizes { m: u32, k: u32, n: u32 }

@group(0) @binding(0) var<storage, read> a: array<Quad>;
@group(0) @binding(1) var<storage, read> b: array<Quad>;
@group(0) @binding(2) var<storage, read_write> c: array<Quad>;
@group(0) @binding(3) var<uniform> sizes: Sizes;

@compute @workgroup_size(8, 8)
fn main(@builtin(global_invocation_id) id: vec3u) {
    let k_quads = sizes.k / 4u;
    let n_quads = sizes.n / 4u;
    let row = 8u * id.y;
    let quad = 2u * id.x;
    if (row >= sizes.m || quad >= n_quads) {
        return;
    }
    {% for i in range(8) %}
    let a_start{{ i }} = min(row + {{ i }}u, sizes.m - 1u) * k_quads;
    var left{{ i }} = Quad();
    var right{{ i }} = Quad();
    {% endfor %}
    for (var k = 0u; k < k_quads; k++) {
        {% for i in range(8) %}
        let a{{ i }} = a[a_start{{ i }} + k];
        {% endfor %}
        {% for term in range(4) %}
        {
            let at = (4u * k + {{ term }}u) * n_quads + quad;
            let b_left = b[at];
            let b_right = b[at + 1u];
            {% for i in range(8) %}
            left{{ i }} = fma(Quad(a{{ i }}[{{ term }}]), b_left, left{{ i }});
            right{{ i }} = fma(Quad(a{{ i }}[{{ term }}]), b_right, right{{ i }});
            {% endfor %}
        }
        {% endfor %}
    }
    {% for i in range(8) %}
    if (row + {{ i }}u < sizes.m) {
        c[(row + {{ i }}u) * n_quads + quad] = left{{ i }};
        c[(row + {{ i }}u) * n_quads + quad + 1u] = right{{ i }};
    }
    {% endfor %}
}
