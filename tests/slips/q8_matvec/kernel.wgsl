struct Dims { rows: u32, blocks: u32 }

@group(0) @binding(0) var<storage, read> weights: array<u32>;
@group(0) @binding(1) var<storage, read> scales: array<f32>;
@group(0) @binding(2) var<storage, read> x: array<vec4f>;
@group(0) @binding(3) var<storage, read_write> y: array<f32>;
@group(0) @binding(4) var<uniform> d: Dims;

var<workgroup> partial: array<f32, 64>;

fn signed_bytes(word: u32) -> vec4f {
    let raised = vec4u(word) << vec4u(24u, 16u, 8u, 0u);
    return vec4f(bitcast<vec4i>(raised) >> vec4u(24u));
}

@compute @workgroup_size(64)
fn main(@builtin(workgroup_id) group: vec3u, @builtin(local_invocation_index) lane: u32) {
    let row = group.x;
    var sum = 0.0;
    for (var block = lane; block < d.blocks; block += 64u) {
        let at = row * d.blocks + block;
        var inner = 0.0;
        for (var j = 0u; j < 8u; j++) {
            inner += dot(signed_bytes(weights[at * 8u + j]), x[block * 8u + j]);
        }
        sum += inner * scales[at];
    }
    partial[lane] = sum;
    workgroupBarrier();
    for (var gap = 32u; gap > 0u; gap >>= 1u) {
        if (lane < gap) { partial[lane] += partial[lane + gap]; }
        workgroupBarrier();
    }
    if (lane == 0u) { y[row] = partial[0]; }
}
