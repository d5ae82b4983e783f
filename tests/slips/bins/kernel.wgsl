@group(0) @binding(0) var<storage, read> x: array<f32>;
@group(0) @binding(1) var<storage, read_write> counts: array<atomic<u32>>;
@group(0) @binding(2) var<uniform> n: u32;

@compute @workgroup_size(64)
fn main(@builtin(global_invocation_id) id: vec3u) {
    if (id.x >= n) { return; }
    let cell = i32(floor(x[id.x] * 4.0));
    let bin = clamp(cell + 4, 0, 7);
    atomicAdd(&counts[bin], 1u);
}
